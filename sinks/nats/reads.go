package nats

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
	"github.com/kubewake/kubewake/pipeline"
)

// A restart reads the last message of each subject, dead names included. For a feed with many of those it reads
// everything from the feed's floor instead, if that is less. A feed that is quiet, or only modified, gains nothing there.
const (
	// readCost is how many records a read from a floor must save, to pay for its consumer.
	readCost = 500
	// maxFilters keeps a consumer's config small.
	maxFilters = 128
	// heartbeatEvery is how often a read from a floor meets a heartbeat.
	heartbeatEvery = 30 * time.Second
)

// read is one consumer's share of a restart. Its filters cover the claim.
type read struct {
	filters []string
	// floor is the stream sequence of a begin marker, which has the subject marker. With none, the last of each subject is read.
	floor  uint64
	marker string
}

func (r read) span() stream.Span {
	span := stream.Span{Filters: r.filters, Start: stream.FromLastOfEach(), HeadersOnly: true}
	if r.floor != 0 {
		span.Start = stream.FromPlace(r.floor)
	}
	return span
}

func (s *Sink) wholeRead() read { return read{filters: []string{s.options.subjects()}} }

// outline is what a feed's last marker and checkpoint say of it.
type outline struct {
	floor, removed, live uint64
	// since is about how many messages the feed and the heartbeat have after the floor.
	since uint64
	// floorCounter is the counter of the floor's marker, or zero if a later full resync has begun.
	floorCounter uint64
	marked       time.Time
}

// planReads returns reads that together have what each feed needs, and nothing twice but heartbeats.
func (s *Sink) planReads(ctx context.Context) ([]read, error) {
	if s.claimed.NumSubjects < 2*readCost {
		return []read{s.wholeRead()}, nil
	}
	o, feeds := &s.options, map[pipeline.FeedID]outline{}
	survey := read{filters: []string{o.subject("*", "*", event.TokenResync), o.subject("*", "*", event.TokenCheckpoint), o.bridgeSubject()}}
	err := s.readToClaim(ctx, survey, func(m *record) {
		if state := m.header.Get(headerFeed); epochOf(m.header) != 0 && state != "" {
			id := feedOf(m.subject, state)
			feeds[id] = s.outlined(feeds[id], m)
		}
	})
	return s.readsFor(feeds), err
}

func (s *Sink) outlined(feed outline, m *record) outline {
	state, _ := url.ParseQuery(m.header.Get(headerFeed)) // what cannot be read only makes the choice worse
	if typ := event.Type(m.header.Get(event.HeaderType)); isMarker(typ) {
		feed = outline{floor: number(m.header, headerFloor), removed: number(m.header, headerRemoved), marked: m.stored}
		if typ == event.TypeResyncEnd || state.Get("mode") != string(event.ModeFull) {
			_, feed.floorCounter, _ = event.Sequence(state.Get("floor")).Split()
		}
	}
	feed.live, feed.since = number(m.header, event.HeaderCount), s.last.Load()-min(feed.floor, s.last.Load())
	if counter, _ := strconv.ParseUint(state.Get("counter"), 10, 64); feed.floorCounter != 0 && counter >= feed.floorCounter {
		heartbeats := uint64(max(s.claimed.LastTime.Sub(feed.marked)/heartbeatEvery, 0))
		feed.since = min(feed.since, counter-feed.floorCounter+heartbeats)
	}
	return feed
}

func (s *Sink) readsFor(feeds map[pipeline.FeedID]outline) (reads []read) {
	o, scopes := &s.options, map[string][]string{}
	for id := range feeds {
		scopes[id.Source] = append(scopes[id.Source], id.Scope)
	}
	var rest []string
	for _, source := range slices.Sorted(maps.Keys(scopes)) {
		// A feed for all namespaces has the same subjects as the source's other feeds, so no filter parts them.
		shared := len(scopes[source]) > 1 && slices.Contains(scopes[source], event.TokenAll)
		var others []string
		for _, scope := range scopes[source] {
			feed, filter := feeds[pipeline.FeedID{Source: source, Scope: scope}], o.subject(source, scope, "*")
			if scope == event.TokenAll {
				filter = o.subject(source, "*", "*")
			}
			if shared || feed.floor < max(s.claimed.FirstSeq, 1) || feed.since+readCost > min(feed.removed+feed.live, s.claimed.NumSubjects) {
				others = append(others, filter)
				continue
			}
			reads = append(reads, read{filters: []string{filter, o.bridgeSubject()}, floor: feed.floor, marker: o.subject(source, scope, event.TokenResync)})
		}
		if len(others) == len(scopes[source]) {
			others = []string{o.subject(source, "*", "*")}
		}
		rest = append(rest, others...)
	}
	if len(reads) == 0 {
		return []read{s.wholeRead()}
	}
	for filters := range slices.Chunk(rest, maxFilters) {
		reads = append(reads, read{filters: append(filters, o.bridgeSubject())})
	}
	return reads
}
