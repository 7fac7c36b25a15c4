package store

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/third_party/forked/golang/btree"
)

// Snapshot is a store's objects at one moment. Taking one copies nothing, and it is safe for concurrent use.
type Snapshot struct {
	// Version is empty if no feed of the query's namespace has listed yet.
	Version string
	// Position is that of the state in the store's log. See [Store.At].
	Position int64
	objects  *btree.BTree[*Object]
}

// Snapshot returns the current state, and a watcher of what comes after it.
func (s *Store) Snapshot(q Query) (Snapshot, *Watcher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var newest feed
	for key, fd := range s.feeds {
		if q.reads(key) && fd.version != "" && fd.offset >= newest.offset {
			newest = *fd
		}
	}
	return Snapshot{newest.version, s.tail.bytes, s.objects.Clone()}, s.watcher(q, s.tail, newest.version)
}

// Rewind returns the state that a watcher stands at, by undoing what has changed since.
func (w *Watcher) Rewind() Snapshot {
	now, end := w.store.Snapshot(w.query)
	var undo []*Entry
	for e := w.at; e != end.at && e.rejoins != end.at; {
		e = e.following()
		undo = append(undo, e)
	}
	for _, e := range slices.Backward(undo) {
		if e.before != nil {
			now.objects.ReplaceOrInsert(e.before)
		} else if e.after != nil {
			now.objects.Delete(e.after)
		}
	}
	return Snapshot{Version: w.version, Position: -1, objects: now.objects}
}

// Reached reports whether every feed that a query reads stands at a version or has passed it. This is the one
// place where versions are ordered, as Kubernetes allows within a resource. No watch depends on it.
func (s *Store) Reached(q Query, version string) (reached bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, fd := range s.feeds {
		if !q.reads(key) {
			continue
		}
		order, err := resourceversion.CompareResourceVersion(fd.newest, version)
		if reached = fd.newest == version || err == nil && order > 0; !reached {
			return false
		}
	}
	return reached
}

// Get returns an object, or nil.
func (s Snapshot) Get(key string) *Object {
	o, _ := s.objects.Get(&Object{Key: key})
	return o
}

// Select yields the objects of a query in order, from a key on.
func (s Snapshot) Select(q Query, from string) iter.Seq[*Object] {
	return func(yield func(*Object) bool) {
		if q.Namespace != "" {
			from = max(from, KeyOf(q.Namespace, ""))
		}
		s.objects.AscendGreaterOrEqual(&Object{Key: from}, func(o *Object) bool {
			return q.inNamespace(o.Key) && (!q.Matches(o) || yield(o))
		})
	}
}
