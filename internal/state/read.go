package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// ErrTooEarly means that a time is before the log's oldest message.
var ErrTooEarly = errors.New("no messages")

// State is a selection at one moment.
type State[T any] struct {
	// Outline may lack the heartbeats at a past moment.
	Outline
	// Objects is sorted by key.
	Objects []T
	// Problems says why the objects may differ from the cluster's at that moment.
	Problems []Problem
	// Offset is one up to which the state has all. That of now may have a little more.
	// In a log with disorder, a past state is at no single offset, and has nothing from after this one.
	Offset uint64
}

// Read returns the state at a time, or with the zero time that of now. Of each object it holds only what keep makes of its last event.
func Read[T any](ctx context.Context, v *View, at time.Time, keep func(*wire.Event) T) (State[T], error) {
	state, err := log.Try(ctx, v.Reader, func() (State[T], error) {
		m, err := findMoment(ctx, v.Reader, at)
		if err != nil {
			return State[T]{}, err
		}
		f, kept, seen := m.newFold(), map[wire.Key]T{}, false
		err = m.scan(ctx, false, v.Decoder().Each(ctx, func(e *wire.Event) error {
			seen = seen || e.IsObject()
			return f.step(e, func(_ *wire.Event, updates []Update) error {
				for _, update := range updates {
					if update.Version == "" {
						delete(kept, update.Key)
					} else {
						kept[update.Key] = keep(update.Event)
					}
				}
				return nil
			})
		}))
		if err != nil {
			return State[T]{}, err
		}
		state := State[T]{Outline: f.outline(), Objects: sorted(kept), Offset: m.offset}
		// An object that is named in full needs no proof that others are there, if the log has any word of it.
		state.Problems, err = m.problems(ctx, f, seen && v.Name != "" && len(v.Namespaces) > 0)
		return state, err
	})
	if err != nil {
		return state, err
	}
	lag, err := v.Lag(ctx, at)
	state.Problems = append(lag, state.Problems...)
	return state, err
}

// OutlineAt is [ReadOutline] for a past time, with no descriptions. A feed of which retention has left nothing is Unlisted.
func OutlineAt(ctx context.Context, r log.Reader, at time.Time) (Outline, error) {
	return log.Try(ctx, r, func() (Outline, error) {
		m, err := findMoment(ctx, r, at)
		if err != nil {
			return Outline{}, err
		}
		m.NoObjects = true
		f := m.newFold()
		err = m.scan(ctx, false, r.Decoder().Each(ctx, f.apply))
		for _, feed := range m.vanished {
			f.feeds[feed] = cmp.Or(f.feeds[feed], &Feed{Key: feed, Phase: Unlisted})
		}
		return f.outline(), err
	})
}

// Floor returns an offset before which nothing matters to a selection's state at a time.
// In the middle of a full resync it is still that of the one before.
func Floor(ctx context.Context, r log.Reader, at time.Time) (uint64, error) {
	m, err := findMoment(ctx, r, at)
	return m.from, err
}

// moment is a point in a log, with what is needed to read a selection's state there.
type moment struct {
	log.Reader
	// at is zero for now, which moves on while the state is read.
	at time.Time
	// offset is the last one that can be before the moment. With disorder, some messages up to it are from after.
	offset   uint64
	disorder bool
	// from is an offset before which nothing matters to a past state. spans hold the state of now.
	from    uint64
	spans   []log.Span
	markers log.Markers
	// vanished holds the feeds that were there by then, and of which retention has left nothing.
	vanished []wire.Key
}

func findMoment(ctx context.Context, r log.Reader, at time.Time) (moment, error) {
	info, err := r.Log.Info(ctx, r.Selection)
	m := moment{Reader: r, at: at, offset: info.End, disorder: info.Disorder > 0, markers: log.Markers{}}
	switch {
	case err != nil:
		return m, err
	case at.IsZero():
		err = m.findSpans(ctx)
		return m, err
	case info.First.IsZero() || at.Before(info.First):
		return m, tooEarly(r.Log.Name(), at, info)
	}
	if m.offset, err = r.Log.After(ctx, r.Selection, at); err != nil {
		return m, err
	}
	now, err := lastOutline(ctx, r)
	if err != nil {
		return m, err
	}
	err = log.SearchBack(ctx, r.Log, r.Subjects(event.TokenResync), m.offset+1, m.upTo(m.markers.Add), func() bool {
		return !slices.ContainsFunc(now.Feeds, func(fd *Feed) bool {
			floor, _ := m.markers.Floor(fd.Key)
			return floor == 0
		})
	})
	m.from = m.offset
	for _, fd := range now.Feeds {
		switch floor, closed := m.markers.Floor(fd.Key); {
		case m.markers[fd.Key] == nil && info.Dropped:
			m.vanished = append(m.vanished, fd.Key)
		case m.markers[fd.Key] != nil && !closed:
			m.from = min(m.from, floor)
		}
	}
	if err == nil && len(m.vanished) > 0 {
		err = m.checkVanished(ctx)
	}
	return m, err
}

func (m *moment) findSpans(ctx context.Context) (err error) {
	if m.markers, err = m.Markers(ctx, 0); err == nil {
		m.spans, err = m.StateSpans(ctx, m.markers)
	}
	return err
}

// checkVanished drops the feeds whose next marker begins their first list: they did not exist yet. Any other may have left objects anywhere.
func (m *moment) checkVanished(ctx context.Context) error {
	opensLater, later := map[wire.Key]bool{}, log.Span{Filters: m.Subjects(event.TokenResync)}
	if !m.disorder { // Otherwise the markers that those feeds still have are all later, wherever they lie.
		later.Start.Offset = m.offset + 1
	}
	err := m.Events(ctx, later, func(e *wire.Event) error {
		if _, known := opensLater[e.Feed]; !known {
			opensLater[e.Feed] = e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonInitial
		}
		return nil
	})
	if m.vanished = slices.DeleteFunc(m.vanished, func(feed wire.Key) bool { return opensLater[feed] }); len(m.vanished) > 0 {
		m.from = 0
	}
	return err
}

func tooEarly(stream string, at time.Time, info log.Info) error {
	why := "it began later"
	if info.Dropped {
		why = "retention has removed them"
	}
	if info.First.After(at) {
		why += "; its oldest message is from " + info.First.Local().Format(time.RFC3339Nano)
	}
	return fmt.Errorf("stream %s has %w from %s or before: %s", stream, ErrTooEarly, at.Local().Format(time.RFC3339), why)
}

// upTo keeps from each the messages that lie before the moment's offset, but happened after the moment.
func (m moment) upTo(each func(wire.Message) error) func(wire.Message) error {
	return func(msg wire.Message) error {
		if m.disorder && msg.At.After(m.at) {
			return nil
		}
		return each(msg)
	}
}

// scan passes each the messages that make up the state.
func (m moment) scan(ctx context.Context, headersOnly bool, each func(wire.Message) error) error {
	if m.at.IsZero() {
		return m.ScanLast(ctx, m.spans, headersOnly, each)
	}
	// Objects need no heartbeats, and NATS reads a single filter many times faster than two.
	filters := slices.DeleteFunc(m.Filters(), func(filter string) bool { return !m.NoObjects && filter == m.Heartbeats() })
	// With disorder, a message's time is in its body.
	return log.Scan(ctx, m.Log, log.Span{Filters: filters, Start: log.Start{Offset: m.from}, Until: m.offset, HeadersOnly: headersOnly && !m.disorder}, m.upTo(each))
}

func (m moment) newFold() *fold {
	f := newFold(m.Selection, nil)
	f.build(m.markers.Floors())
	return f
}

// problems says why the state in a fold may lack objects. With bodiesOnly, it does not count them.
func (m moment) problems(ctx context.Context, f *fold, bodiesOnly bool) (problems []Problem, err error) {
	feeds := f.outline().Feeds
	if len(feeds) == 0 && len(m.vanished) == 0 && len(m.Namespaces) == 0 {
		return []Problem{{Cause: NoFeed, Feed: wire.Key{Cluster: m.Cluster}, Detail: fmt.Sprintf("the stream has no message of %s up to that time", cmp.Or(strings.Join(m.Sources, ", "), "any source"))}}, nil
	}
	// Only a whole feed can be held against its count and digest.
	whole := f
	if !bodiesOnly && slices.ContainsFunc(feeds, func(fd *Feed) bool { return !m.SeesAll(fd.Key) }) {
		if whole, err = m.count(ctx); err != nil {
			return nil, err
		}
	}
	for _, fd := range feeds {
		counted := *cmp.Or(whole.feeds[fd.Key], fd)
		if bodiesOnly {
			counted.Count, counted.stated = len(counted.objects), counted.digest
		} else if lacks := fd.lacks(); fd.Phase == Resyncing || fd.Phase == Unlisted && fd.State == event.StateListing && counted.Count == 0 {
			if problems = append(problems, lacks...); lacks[0].Severity() == Incomplete {
				continue
			}
		}
		// Markers can age out before the rest, so here the count and the digest decide, whatever the phase.
		if counted.Phase, counted.bodiless = Lacking, fd.bodiless; fd.Phase != Closed && (!counted.matches() || fd.bodiless > 0) {
			problems = append(problems, counted.lacks()...)
		}
	}
	for _, feed := range m.vanished {
		if f.feeds[feed] == nil && !bodiesOnly {
			problems = append(problems, Problem{Cause: Removed, Feed: feed, Detail: fmt.Sprintf("retention has removed all that %s had published by then", feed.FeedName())})
		}
	}
	return problems, nil
}

// count folds the headers of the whole sources that the selection has a part of.
func (m moment) count(ctx context.Context) (*fold, error) {
	if m.Namespaces, m.Name = nil, ""; m.at.IsZero() {
		if err := m.findSpans(ctx); err != nil {
			return nil, err
		}
	}
	f := m.newFold()
	return f, m.scan(ctx, true, func(msg wire.Message) error {
		if e := wire.ParseHeaders(msg); e != nil {
			defer f.take()
			return f.apply(e)
		}
		return nil
	})
}

// ReadDeleted is [Read] for the objects whose last event, now or at a time, was their deletion.
func ReadDeleted[T any](ctx context.Context, v *View, at time.Time, keep func(*wire.Event) T) (state State[T], err error) {
	gone := map[wire.Key]T{}
	see := func(e *wire.Event) error {
		if delete(gone, e.Key); e.Type == event.TypeDeleted {
			gone[e.Key] = keep(e)
		}
		return nil
	}
	if at.IsZero() {
		err = v.Read(ctx, log.Start{LastOfEach: true}, log.ToEnd, see)
	} else {
		err = v.Objects(ctx, Window{Until: at}, see)
	}
	if state.Objects = sorted(gone); err == nil {
		state.Problems, err = v.Lag(ctx, at)
	}
	return state, err
}

func sorted[T any](objects map[wire.Key]T) []T {
	list := make([]T, 0, len(objects))
	for _, key := range slices.SortedFunc(maps.Keys(objects), wire.Key.Compare) {
		list = append(list, objects[key])
	}
	return list
}
