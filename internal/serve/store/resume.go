package store

import (
	"errors"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/internal/state"
)

// The reasons why a watch cannot resume from a version.
var (
	ErrUnknown   = errors.New("the stream retains no offset at which a feed stood there")
	ErrAmbiguous = errors.New("the stream has it at several offsets, with changes between them")
	ErrRewound   = errors.New("the cluster's etcd was restored since")
)

// History is a stretch of a log, from some entry up to the present.
type History struct {
	store *Store
	head  *Entry
	// settled is a version that names the state at head, or empty.
	settled string
}

// History returns the log that the store keeps, and whether that has every offset of a version.
// If not, look the version up in the stream, as far as the history's Start.
func (s *Store) History(version string) (_ History, complete bool) {
	s.mu.Lock()
	h, alone := History{store: s, head: s.head}, len(s.feeds) == 1 && len(s.atHead) <= 1
	mayRecur := s.allMayRecur || s.mayRecur[version] || slices.Contains(slices.Collect(maps.Values(s.atHead)), version)
	s.mu.Unlock()
	mark := h.firstMark(version)
	return h, !mayRecur && mark != nil && (mark.watched || alone)
}

func (h History) firstMark(version string) *Entry {
	e := h.head.following()
	for e != nil && (!e.marks || e.version != version) {
		e = e.following()
	}
	return e
}

// Start returns the offset in the stream after which the history begins.
func (h History) Start() uint64 { return h.head.offset }

// Reaches reports whether a feed stood at a version in the history.
func (h History) Reaches(version string) bool { return h.firstMark(version) != nil }

// Settled returns the history with the knowledge that a version names the state at its start.
func (h History) Settled(version string) History {
	h.settled = version
	return h
}

// Resume returns a watcher that stands at a version. A client may have got that version from any
// entry that has it, so it must name one state: no change that the query sees may lie between those.
func (h History) Resume(q Query, version string) (*Watcher, error) {
	var at *Entry
	if h.settled == version {
		at = h.head
	}
	met, changed := at != nil, false
	for e := h.head.following(); e != nil; e = e.following() {
		if !q.reads(e.feed) || !met && e.version != version {
			continue
		}
		seen := q.sees(e) != ""
		changed = changed || met && seen
		switch {
		case e.rewound:
			return nil, ErrRewound
		case e.version != version || !e.marks && !seen:
		case changed:
			return nil, ErrAmbiguous
		case e.marks:
			met, at = true, e
		default:
			met = true
		}
	}
	if at == nil {
		return nil, ErrUnknown
	}
	return h.store.watcher(q, at, version), nil
}

// At returns a watcher that stands where a [Snapshot] was taken, or nil if the log no longer has that.
func (s *Store) At(q Query, position int64, version string) *Watcher {
	s.mu.Lock()
	e := s.head
	s.mu.Unlock()
	for e != nil && e.bytes < position {
		e = e.following()
	}
	if e == nil || e.bytes != position {
		return nil
	}
	return s.watcher(q, e, version)
}

// Extend returns a history that goes back to an offset in the stream.
// replay must pass on the steps up to until, from early enough to give the state at that offset.
func (s *Store) Extend(first uint64, replay func(until uint64, step state.Step) error) (History, error) {
	var sources []string
	if s.overlap != nil {
		sources = s.overlap.sources
	}
	s.mu.Lock()
	until, anchor, want := s.offset, s.tail, s.objects.Clone()
	s.mu.Unlock()

	past := New(sources, nil)
	past.following, past.keepFrom = true, first
	// Byte counts go on from the live log's, so that a watcher is not counted as behind by what it asked for.
	past.head.bytes = anchor.bytes
	if err := replay(until, past.Step); err != nil {
		return History{}, err
	}
	equal := past.objects.Len() == want.Len()
	want.Ascend(func(o *Object) bool {
		replayed, _ := past.objects.Get(o)
		equal = equal && same(o, replayed)
		return equal
	})
	if !equal {
		return History{}, state.ErrNotWhole
	}
	past.tail.rejoins = anchor
	return History{store: s, head: past.head}, nil
}
