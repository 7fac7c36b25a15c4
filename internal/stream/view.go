package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Outline is what a selection says of itself, apart from its objects.
type Outline struct {
	// Feeds is sorted, and has the closed ones too.
	Feeds []*Feed
	// Bridges has an entry for each cluster of which a message was read.
	Bridges map[string]*Bridge
}

// State is a selection at one moment.
type State[T any] struct {
	Outline
	// Objects is sorted by key.
	Objects []T
	// Doubts says why objects may be missing. It is empty if none can be.
	Doubts []string
	// Place is one up to which the state has all. That of now may have a little more.
	Place uint64
}

// Read returns the state at a time on the NATS server's clock, or with the zero time that of now.
// Of each object it holds only what keep makes of its last event. It needs the right to ask for the stream's info.
func Read[T any](ctx context.Context, r *Reader, at time.Time, keep func(*Event) T) (State[T], error) {
	return attempt(ctx, r, func() (State[T], error) {
		m, err := r.moment(ctx, at)
		if err != nil {
			return State[T]{}, err
		}
		f, kept, seen := m.newFold(r.Selection), map[Key]T{}, false
		err = m.scan(ctx, r, false, r.decoder().each(ctx, func(e *Event) error {
			err := f.apply(e)
			seen = seen || e.IsObject()
			for _, update := range f.take() {
				if update.Version == "" {
					delete(kept, update.Key)
				} else {
					kept[update.Key] = keep(update.Event)
				}
			}
			return err
		}))
		if err != nil {
			return State[T]{}, err
		}
		state := State[T]{Outline: f.outline(), Objects: make([]T, 0, len(kept)), Place: m.place}
		for _, key := range slices.SortedFunc(maps.Keys(kept), Key.Compare) {
			state.Objects = append(state.Objects, kept[key])
		}
		state.Doubts = lostBodies(state.Feeds)
		// An object that is named in full needs no proof that others are there, if the stream has any word of it.
		if seen && r.Name != "" && len(r.Namespaces) > 0 {
			return state, nil
		}
		doubts, err := m.doubts(ctx, r, f)
		state.Doubts = append(state.Doubts, doubts...)
		return state, err
	})
}

func (f *fold) outline() Outline { return Outline{Feeds: f.sortedFeeds(), Bridges: f.bridges} }

// moment is a point in the stream, with what is needed to read the state there.
type moment struct {
	// past is false for now, which moves on while the state is read.
	past bool
	// place is the last one before the moment.
	place uint64
	// from is a place before which nothing matters to a past state. spans hold the state of now.
	from    uint64
	spans   []Span
	markers survey
	// vanished holds the feeds that were there by then, and of which retention has left nothing.
	vanished []Key
}

func (r *Reader) moment(ctx context.Context, at time.Time) (m moment, _ error) {
	info, err := r.Stream.Info(ctx)
	if err != nil {
		return m, err
	}
	if at.IsZero() {
		m.place = info.State.LastSeq
		if m.markers, err = r.survey(ctx, 0); err == nil {
			m.spans, err = r.stateSpans(ctx, m.markers)
		}
		return m, err
	}
	dropped := info.State.FirstSeq > 1
	if info.State.Msgs == 0 || at.Before(info.State.FirstTime) {
		return m, tooEarly(r.Stream.Name, at, info.State.FirstTime, dropped)
	}
	m.past, m.markers = true, survey{}
	if _, m.place, err = r.Stream.measure(ctx, Span{Start: FromTime(at.Add(time.Nanosecond))}); err != nil {
		return m, err
	}
	now, err := r.outline(ctx)
	if err != nil {
		return m, err
	}
	filters := r.subjects(event.TokenResync)
	err = r.Stream.searchBack(ctx, filters, m.place+1, m.markers.add, func() bool {
		return !slices.ContainsFunc(now.Feeds, func(fd *Feed) bool { return m.markers[fd.Key].floorPlace() == 0 })
	})
	if err != nil {
		return m, err
	}
	m.from = m.place
	for _, fd := range now.Feeds {
		switch marked := m.markers[fd.Key]; {
		case marked == nil && dropped:
			m.vanished = append(m.vanished, fd.Key)
		case marked != nil && (marked.end == nil || marked.end.Marker.Reason != event.ReasonClosed || marked.place > marked.end.Place):
			m.from = min(m.from, marked.floorPlace())
		}
	}
	if len(m.vanished) == 0 {
		return m, nil
	}
	// A feed whose next marker begins its first list did not exist yet. Any other may have left objects anywhere.
	opensLater := map[Key]bool{}
	err = r.Stream.Scan(ctx, Span{Filters: filters, Start: FromPlace(m.place + 1)}, r.decoder().each(ctx, func(e *Event) error {
		if _, known := opensLater[e.Feed]; !known {
			opensLater[e.Feed] = e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonInitial
		}
		return nil
	}))
	m.vanished = slices.DeleteFunc(m.vanished, func(feed Key) bool { return opensLater[feed] })
	if len(m.vanished) > 0 {
		m.from = 0
	}
	return m, err
}

func tooEarly(stream string, at, first time.Time, dropped bool) error {
	why := "it began later"
	if dropped {
		why = "retention has removed them"
	}
	if first.After(at) {
		why += "; its oldest message is from " + first.Local().Format(time.RFC3339Nano)
	}
	return fmt.Errorf("stream %s has no messages from %s or before: %s", stream, at.Local().Format(time.RFC3339), why)
}

// scan passes each the messages that make up the state.
func (m moment) scan(ctx context.Context, r *Reader, headersOnly bool, each func(Message) error) error {
	if m.past {
		return r.Stream.Scan(ctx, Span{Filters: r.filters(), Start: FromPlace(m.from), Until: m.place, HeadersOnly: headersOnly}, each)
	}
	return r.Stream.scanLast(ctx, m.spans, headersOnly, each)
}

// newFold returns a fold that is ready for the moment's messages.
func (m moment) newFold(selection Selection) *fold {
	f := newFold(selection, nil)
	f.build(m.markers.floors())
	return f
}
