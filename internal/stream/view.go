package stream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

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
	// A past state of a hub is at no single place, and has nothing from after this one.
	Place uint64
}

// Read returns the state at a time, as [Event.At] tells it, or with the zero time that of now.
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
	// own is set for a past moment of a hub. Of the messages up to place, those with a later time of their own do not count.
	own time.Time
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
	m.past, m.markers = true, survey{}
	locate := r.locate
	if IsHub(info) {
		locate, m.own = r.locateInHub, at
	}
	var dropped bool
	if m.place, dropped, err = locate(ctx, info, at); err != nil {
		return m, err
	}
	now, err := r.outline(ctx)
	if err != nil {
		return m, err
	}
	filters := r.subjects(event.TokenResync)
	err = r.Stream.searchBack(ctx, filters, m.place+1, m.upTo(m.markers.add), func() bool {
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
	later := Span{Filters: filters, Start: FromPlace(m.place + 1)}
	if IsHub(info) {
		later.Start = Start{} // The markers that those feeds still have are all later, wherever they lie.
	}
	err = r.Stream.Scan(ctx, later, r.decoder().each(ctx, func(e *Event) error {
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

// locate returns the last place that was stored by a time, and whether retention has removed any message.
func (r *Reader) locate(ctx context.Context, info *jetstream.StreamInfo, at time.Time) (place uint64, dropped bool, err error) {
	dropped = info.State.FirstSeq > 1
	if info.State.Msgs == 0 || at.Before(info.State.FirstTime) {
		return 0, dropped, tooEarly(r.Stream.Name, at, info.State.FirstTime, dropped)
	}
	_, place, err = r.Stream.measure(ctx, Span{Start: FromTime(at.Add(time.Nanosecond))})
	return place, dropped, err
}

// locateInHub is locate for a hub, where the place is one after which the selection has nothing from that time or before.
func (r *Reader) locateInHub(ctx context.Context, info *jetstream.StreamInfo, at time.Time) (place uint64, dropped bool, _ error) {
	if r.Cluster == "" {
		// Any of the clusters may have been copied last, and may have lost its start.
		return info.State.LastSeq, true, nil
	}
	oldest, err := r.Oldest(ctx)
	if err != nil {
		return 0, false, err
	}
	dropped = oldest.Origin > 1
	if oldest.At.IsZero() || at.Before(oldest.At) {
		return 0, dropped, tooEarly(r.Stream.Name, at, oldest.At, dropped)
	}
	place, err = r.beatAfter(ctx, at.Add(Disorder))
	return cmp.Or(place, info.State.LastSeq), dropped, err
}

// upTo keeps from each the messages that a hub has before the moment's place, but that happened after the moment.
func (m moment) upTo(each func(Message) error) func(Message) error {
	if m.own.IsZero() {
		return each
	}
	return func(msg Message) error {
		if msg.at().After(m.own) {
			return nil
		}
		return each(msg)
	}
}

func tooEarly(stream string, at, first time.Time, dropped bool) error {
	why := "it began later"
	if dropped {
		why = "retention has removed them"
	}
	if first.After(at) {
		why += "; its oldest message is from " + first.Local().Format(time.RFC3339Nano)
	}
	return fmt.Errorf("stream %s has %w from %s or before: %s", stream, ErrTooEarly, at.Local().Format(time.RFC3339), why)
}

// scan passes each the messages that make up the state.
func (m moment) scan(ctx context.Context, r *Reader, headersOnly bool, each func(Message) error) error {
	if m.past {
		// An event's own time is in its body.
		return r.Stream.Scan(ctx, Span{Filters: r.filters(), Start: FromPlace(m.from), Until: m.place, HeadersOnly: headersOnly && m.own.IsZero()}, m.upTo(each))
	}
	return r.Stream.scanLast(ctx, m.spans, headersOnly, each)
}

// newFold returns a fold that is ready for the moment's messages.
func (m moment) newFold(selection Selection) *fold {
	f := newFold(selection, nil)
	f.build(m.markers.floors())
	return f
}
