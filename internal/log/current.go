package log

import (
	"context"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/internal/wire"
)

// The current state is the last message of each subject, but that includes every dead name that the stream retains.
// A feed with many of those is read from its floor instead, as a video is from a key frame. A feed that is quiet,
// or only modified, gains nothing there.
const (
	// floorCost is how many messages a read from a floor must save, to pay for its consumers.
	floorCost = 500
	// maxFilters keeps a consumer's config small.
	maxFilters = 128
)

// Churned returns the feeds that are cheaper to read from their floors.
func (r Reader) Churned(found Markers) (feeds []wire.Key) {
	if r.Tenant || r.Name != "" || r.NoObjects {
		return nil
	}
	// A feed for all namespaces has the same subjects as its source's other feeds, so no filter parts them.
	shared := map[wire.Key]bool{}
	for feed := range found {
		if all := feed.OfSource(); feed != all && found[all] != nil {
			shared[all] = true
		}
	}
	for feed, fd := range found {
		if fd.end == nil || fd.removed < floorCost || shared[feed.OfSource()] {
			continue
		}
		if sinceFloor := fd.counter - min(fd.counter, wire.Counter(fd.end.Marker.Floor)); sinceFloor+floorCost <= fd.removed+fd.live {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

// StateSpans returns spans that together hold the last message of every subject that matters to a feed's state.
// Each feed is in one of them, and each has the heartbeats.
func (r Reader) StateSpans(ctx context.Context, found Markers) (spans []Span, _ error) {
	// split holds the sources of which a feed has a span of its own.
	own, split := map[wire.Key]bool{}, map[wire.Key]bool{}
	for _, feed := range r.Churned(found) {
		fd := found[feed]
		err := SearchBack(ctx, r.Log, []string{fd.end.Address}, fd.end.Offset, found.Add, func() bool { return fd.floor() != 0 })
		if err != nil {
			return nil, err
		}
		if fd.floor() != 0 {
			spans = append(spans, Span{Filters: append(r.FeedFilters(feed), r.Heartbeats()), Start: Start{Offset: fd.floor()}})
			own[feed], split[feed.OfSource()] = true, true
		}
	}
	if len(spans) == 0 {
		return []Span{{Filters: r.Filters(), Start: Start{LastOfEach: true}}}, nil
	}
	rest := map[wire.Key]bool{}
	for feed := range found {
		if all := feed.OfSource(); !split[all] {
			rest[all] = true
		} else if !own[feed] {
			rest[feed] = true
		}
	}
	var filters []string
	for _, feed := range slices.SortedFunc(maps.Keys(rest), wire.Key.Compare) {
		filters = append(filters, r.FeedFilters(feed)...)
	}
	for filters := range slices.Chunk(filters, maxFilters) {
		spans = append(spans, Span{Filters: append(filters, r.Heartbeats()), Start: Start{LastOfEach: true}})
	}
	if len(filters) == 0 { // The last heartbeat may be older than every floor.
		spans = append(spans, Span{Filters: []string{r.Heartbeats()}, Start: Start{LastOfEach: true}})
	}
	return spans, nil
}

// ScanLast passes each the last message of each subject in the spans. One from a floor is read twice,
// first for its headers, so that a copy is never shown an object's older forms on the way to its newest.
func (r Reader) ScanLast(ctx context.Context, spans []Span, headersOnly bool, each func(wire.Message) error) error {
	for _, span := range spans {
		last := map[string]uint64{}
		if !span.Start.LastOfEach {
			span.HeadersOnly = true
			err := Scan(ctx, r.Log, span, func(msg wire.Message) error {
				last[msg.Subject], span.Until = msg.Offset, msg.Offset
				return nil
			})
			if err != nil {
				return err
			}
		}
		span.HeadersOnly = headersOnly
		err := Scan(ctx, r.Log, span, func(msg wire.Message) error {
			if msg.Offset < last[msg.Subject] {
				return nil
			}
			return each(msg)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
