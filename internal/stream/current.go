package stream

import (
	"context"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/event"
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

// StateSpans returns spans that together hold the last message of every subject that matters to a feed's state.
// Each feed is in one of them, and each has the heartbeats. It waits for the heartbeat at a place, if that is set.
func (r *Reader) StateSpans(ctx context.Context, heartbeat uint64) ([]Span, error) {
	found, err := r.survey(ctx, heartbeat)
	if err != nil {
		return nil, err
	}
	return r.stateSpans(ctx, found)
}

// churned returns the feeds that are cheaper to read from their floors.
func (r *Reader) churned(found survey) (feeds []Key) {
	if r.Stream.Confined || r.Name != "" {
		return nil
	}
	// A feed for all namespaces has the same subjects as its source's other feeds, so no filter parts them.
	shared := map[Key]bool{}
	for feed := range found {
		if all := feed.feeds()[1]; feed != all && found[all] != nil {
			shared[all] = true
		}
	}
	for feed, fd := range found {
		if fd.end == nil || fd.removed < floorCost || shared[feed.feeds()[1]] {
			continue
		}
		if sinceFloor := fd.counter - min(fd.counter, counterOf(fd.end.Marker.Floor)); sinceFloor+floorCost <= fd.removed+fd.live {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

func (r *Reader) stateSpans(ctx context.Context, found survey) (spans []Span, _ error) {
	// split holds the sources of which a feed has a span of its own.
	own, split := map[Key]bool{}, map[Key]bool{}
	for _, feed := range r.churned(found) {
		fd := found[feed]
		err := r.Stream.searchBack(ctx, []string{fd.end.Address}, fd.end.Place, found.add, func() bool { return fd.floorPlace() != 0 })
		if err != nil {
			return nil, err
		}
		if fd.floorPlace() != 0 {
			spans = append(spans, Span{Filters: append(r.filtersOf(feed), r.heartbeats()), Start: FromPlace(fd.floorPlace())})
			own[feed], split[feed.feeds()[1]] = true, true
		}
	}
	if len(spans) == 0 {
		return []Span{{Filters: r.filters(), Start: FromLastOfEach()}}, nil
	}
	rest := map[Key]bool{}
	for feed := range found {
		if all := feed.feeds()[1]; !split[all] {
			rest[all] = true
		} else if !own[feed] {
			rest[feed] = true
		}
	}
	var filters []string
	for _, feed := range slices.SortedFunc(maps.Keys(rest), Key.Compare) {
		filters = append(filters, r.filtersOf(feed)...)
	}
	for filters := range slices.Chunk(filters, maxFilters) {
		spans = append(spans, Span{Filters: append(filters, r.heartbeats()), Start: FromLastOfEach()})
	}
	if len(filters) == 0 { // The last heartbeat may be older than every floor.
		spans = append(spans, Span{Filters: []string{r.heartbeats()}, Start: FromLastOfEach()})
	}
	return spans, nil
}

// filtersOf covers what the selection has of a feed, or with no namespace of all the source's feeds.
func (r *Reader) filtersOf(feed Key) []string {
	narrow := r.Select(feed.Source, "")
	narrow.Cluster = feed.Cluster
	if feed.Namespace != "" {
		return []string{narrow.Subject(event.Escape(feed.Source), event.Escape(feed.Namespace), "*")}
	}
	return narrow.subjects("*")
}

// scanLast passes each the last message of each subject in the spans. One from a floor is read twice,
// first for its headers, so that a copy is never shown an object's older forms on the way to its newest.
func (s *Stream) scanLast(ctx context.Context, spans []Span, headersOnly bool, each func(Message) error) error {
	for _, span := range spans {
		last := map[string]uint64{}
		if span.Start != FromLastOfEach() {
			span.HeadersOnly = true
			err := s.Scan(ctx, span, func(msg Message) error {
				last[msg.Subject], span.Until = msg.Place, msg.Place
				return nil
			})
			if err != nil {
				return err
			}
		}
		span.HeadersOnly = headersOnly
		err := s.Scan(ctx, span, func(msg Message) error {
			if msg.Place < last[msg.Subject] {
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
