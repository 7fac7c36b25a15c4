package store

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/watch"
)

// Watcher reads a store's log as one query sees it. It is for one goroutine.
type Watcher struct {
	store *Store
	query Query
	// at is the last entry that was read.
	at *Entry
	// read is its bytes, for the goroutine that feeds the store.
	read atomic.Int64
	// version names the state that the client has. It is empty from a change inside a resync until the resync's end.
	version string
}

// Event is a change as a watcher sees it, or with the type Bookmark the end of a resync.
type Event struct {
	Type  watch.EventType
	entry *Entry
}

func (s *Store) watcher(q Query, at *Entry, version string) *Watcher {
	return &Watcher{store: s, query: q, at: at, version: version}
}

// Version returns the version for a bookmark, or "" if there is none.
func (w *Watcher) Version() string { return w.version }

// Next returns the next event, or false if there is none yet.
func (w *Watcher) Next() (Event, bool) {
	for e := w.at.following(); e != nil; e = e.following() {
		w.at = e
		w.read.Store(e.bytes)
		if !w.query.reads(e.feed) {
			continue
		}
		kind := w.query.sees(e)
		switch {
		case e.marks:
			w.version = e.version
		case kind != "":
			w.version = ""
		}
		if e.endsResync {
			kind = watch.Bookmark
		}
		if kind != "" {
			return Event{kind, e}, true
		}
	}
	return Event{}, false
}

// sees returns what an entry is to a client of the query, or "" if it is nothing.
func (q Query) sees(e *Entry) watch.EventType {
	switch before, after := q.Matches(e.before), q.Matches(e.after); {
	case before && after:
		return watch.Modified
	case after:
		return watch.Added
	case before:
		return watch.Deleted
	}
	return ""
}

// Ready returns a channel that is closed once the log has more than was read.
func (w *Watcher) Ready() <-chan struct{} {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.at.following() != nil {
		ready := make(chan struct{})
		close(ready)
		return ready
	}
	if s.wake == nil {
		s.wake = make(chan struct{})
	}
	return s.wake
}

// OnSlow has drop called while the watcher is more than [MaxBehind] behind, until stop is. drop must not block.
func (w *Watcher) OnSlow(drop func()) (stop func()) {
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	w.read.Store(w.at.bytes)
	s.slow[w] = drop
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.slow, w)
	}
}

// Object returns the object to send. For a deletion that is its last form in the query, at the version that removed it.
func (e Event) Object() *Object {
	if e.Type == watch.Deleted {
		return e.entry.before.at(e.entry.version)
	}
	return e.entry.after
}

type frame struct {
	kind   watch.EventType
	format string
	data   []byte
}

// Encoded returns what encode makes of the event's object. That is called once for all watchers that name the same format.
func (e Event) Encoded(format string, encode func(*Object) []byte) []byte {
	e.entry.mu.Lock()
	defer e.entry.mu.Unlock()
	for _, f := range e.entry.frames {
		if f.kind == e.Type && f.format == format {
			return f.data
		}
	}
	data := encode(e.Object())
	e.entry.frames = append(e.entry.frames, frame{e.Type, format, data})
	return data
}
