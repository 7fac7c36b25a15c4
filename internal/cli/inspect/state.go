package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/event"
)

// Query selects objects of one source. Source is a token; the rest is optional.
type Query struct {
	Source, Namespace, Name string
	// At is a past time on the NATS server's clock. Zero is now.
	At time.Time
}

// Object is an object as it was last published.
type Object struct {
	Ref event.Ref `json:"ref"`
	// Time and Sequence are those of its last event.
	Time     time.Time      `json:"time"`
	Sequence event.Sequence `json:"sequence"`
	// Body is empty if the object came in parts, and the stream has dropped one.
	Body json.RawMessage `json:"object,omitempty"`
}

// State is the answer to a [Query].
type State[T any] struct {
	// Objects is sorted by namespace and name.
	Objects []T
	// Incomplete says why objects may be missing. It is empty if none can be.
	Incomplete []string
	// Place is where the state stands in the stream, if it is that of now.
	Place uint64
}

// record is the last message on an object's subject.
type record[T any] struct {
	place uint64
	// loaded is set once the body has been read, and value kept of it.
	loaded   bool
	value    T
	ref      event.Ref
	scope    string
	sequence event.Sequence
	bodyLost bool
}

// fold is a source's state up to a place.
type fold[T any] struct {
	stream  *Stream
	keep    func(Object) T
	records map[event.Subject]*record[T]
	// newest is the last message with a count for each namespace token. Every feed's last one is among them.
	newest map[string]*message
	place  uint64
}

// Read folds a source's messages. It holds only what keep makes of each object. keep is called concurrently.
func Read[T any](ctx context.Context, s *Stream, q Query, keep func(Object) T) (State[T], error) {
	info, err := s.info(ctx)
	if err != nil {
		return State[T]{}, err
	}
	dropped := info.State.FirstSeq > 1
	if !q.At.IsZero() && (info.State.Msgs == 0 || q.At.Before(info.State.FirstTime)) {
		return State[T]{}, tooEarly(s.name, q.At, info.State.FirstTime, dropped)
	}
	f, whole, err := foldFor(ctx, s, q, keep)
	if err != nil {
		return State[T]{}, err
	}
	live := len(f.records)
	maps.DeleteFunc(f.records, func(subject event.Subject, _ *record[T]) bool { return !q.selects(subject) })
	selected := len(f.records)
	if err := f.loadAll(ctx); err != nil {
		return State[T]{}, err
	}
	place := max(f.place, info.State.LastSeq)
	markers, err := s.markers(ctx, q, place)
	if err != nil {
		return State[T]{}, err
	}
	state := f.state(markers)
	state.Place = place
	if whole {
		counts, err := s.counts(ctx, f.newest)
		if err != nil {
			return State[T]{}, err
		}
		state.Incomplete = append(state.Incomplete, doubts(q, live-selected+len(state.Objects), counts, markers, dropped)...)
	}
	return state, nil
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

func (q Query) selects(subject event.Subject) bool {
	return (q.Namespace == "" || subject.Namespace == event.Escape(q.Namespace) || subject.Namespace == event.TokenNone) &&
		(q.Name == "" || subject.Name == event.Escape(q.Name))
}

// foldFor folds the whole source, because only the counts of whole feeds show what retention
// has taken. An object that is named in full and found needs no such proof.
func foldFor[T any](ctx context.Context, s *Stream, q Query, keep func(Object) T) (f *fold[T], whole bool, err error) {
	if q.Namespace != "" && q.Name != "" {
		f, err := newFold(ctx, s, q, s.subject(q.Source, event.Escape(q.Namespace), event.Escape(q.Name)), keep)
		if err != nil || len(f.newest) > 0 {
			return f, false, err
		}
	}
	f, err = newFold(ctx, s, q, s.subject(q.Source, "*", "*"), keep)
	return f, true, err
}

func newFold[T any](ctx context.Context, s *Stream, q Query, filter string, keep func(Object) T) (*fold[T], error) {
	f := &fold[T]{stream: s, keep: keep, records: map[event.Subject]*record[T]{}, newest: map[string]*message{}}
	// Bodies come along only when nearly all of them are wanted.
	sp := span{filters: []string{filter}, lastOnly: q.At.IsZero(), headersOnly: q != Query{Source: q.Source}}
	err := s.scan(ctx, sp, func(m *message) error {
		if !q.At.IsZero() && m.stored.After(q.At) {
			return errEnough
		}
		return f.apply(ctx, m)
	})
	return f, err
}

func (f *fold[T]) apply(ctx context.Context, m *message) error {
	f.place = m.place
	if _, ok := m.count(); ok {
		f.newest[m.subject.Namespace] = m
	}
	if m.kind().Removes() {
		delete(f.records, m.subject)
	} else if m.kind().Puts() {
		r := &record[T]{place: m.place}
		f.records[m.subject] = r
		if len(m.body) > 0 {
			return f.load(ctx, r, m)
		}
	}
	return nil
}

func (f *fold[T]) load(ctx context.Context, r *record[T], m *message) error {
	envelope, data, err := decode[event.ObjectData](m)
	if err != nil {
		return nil //nolint:nilerr // The object is left out, and the answer is called incomplete.
	}
	if data, err = f.stream.join(ctx, data); err != nil {
		return err
	}
	r.loaded, r.ref, r.scope, r.sequence, r.bodyLost = true, data.Ref, scopeOf(envelope), envelope.Sequence, data.Parts != nil
	r.value = f.keep(Object{data.Ref, envelope.Time, envelope.Sequence, data.Object})
	return nil
}

func (f *fold[T]) loadAll(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, r := range f.records {
		if r.loaded {
			continue
		}
		group.Go(func() error {
			m, err := f.stream.at(ctx, r.place)
			if m == nil {
				return err
			}
			return f.load(ctx, r, m)
		})
	}
	return group.Wait()
}

// state sorts the objects, and sweeps those below their feed's floor.
func (f *fold[T]) state(markers map[string]*markerHistory) State[T] {
	state := State[T]{Objects: make([]T, 0, len(f.records))}
	unread := 0
	for _, r := range slices.SortedFunc(maps.Values(f.records), func(a, b *record[T]) int {
		return cmp.Or(cmp.Compare(a.ref.Namespace, b.ref.Namespace), cmp.Compare(a.ref.Name, b.ref.Name))
	}) {
		if history := markers[r.scope]; r.loaded && history != nil && r.sequence < history.floor {
			continue
		}
		if r.loaded {
			state.Objects = append(state.Objects, r.value)
		}
		if !r.loaded || r.bodyLost {
			unread++
		}
	}
	if unread > 0 {
		state.Incomplete = append(state.Incomplete, fmt.Sprintf("the content of %d of the objects is no longer in the stream", unread))
	}
	return state
}
