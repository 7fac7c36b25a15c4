package pipeline

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"github.com/kubewake/kubewake/event"
)

// A feed with previous or changes needs each modified object's earlier form, which only the stream has. Read
// one by one, those would hold it to one event for each round trip. So its source runs a little ahead of it, and
// the forms are read concurrently meanwhile. A change that waits has not been accepted: the feed's position is
// still before it, so if it is dropped the source brings it again.

const (
	// aheadChanges is how far a source may run ahead of its feed.
	aheadChanges = 64
	// aheadBytes bounds what waits in all feeds together. A change counts as at least aheadMinCost, which bounds the reads in flight too.
	aheadBytes, aheadMinCost = 4 << 20, 16 << 10
)

// waiting is a change that its feed has yet to accept.
type waiting struct {
	change Change
	key    string
	cost   int64
	// read is done once found is complete.
	read  sync.WaitGroup
	found prefetched
}

// window holds the changes by which one source is ahead of its feed.
type window struct {
	feed    *Feed
	accept  func(Change, prefetched) error
	changes chan *waiting
	// accepting is a lock, held while a change is being accepted.
	accepting chan struct{}
	// open counts the changes that have entered, and have been neither accepted nor dropped.
	open sync.WaitGroup

	mu sync.Mutex
	// newest has each object's last change, while that is open. Bookmarks have a key that no object has.
	newest map[string]*waiting
}

// follow runs the source until run ends, or until a change that waited cannot be accepted.
func (f *Feed) follow(ctx, run context.Context, source Source) {
	if !f.options.Previous && f.options.Changes == nil {
		source.Run(run, f.start, func(change Change) error { return f.accept(ctx, run, source, change) })
		return
	}
	run, abandon := context.WithCancel(run)
	defer abandon()
	w := &window{feed: f, changes: make(chan *waiting, aheadChanges), accepting: make(chan struct{}, 1), newest: map[string]*waiting{}}
	w.accept = func(change Change, found prefetched) error {
		w.accepting <- struct{}{}
		defer func() { <-w.accepting }()
		f.withCore(func(c *core) { found.entry, _ = c.index.entries.get(keyOf(change.Ref)) })
		found.managedFields = change.ManagedFields
		f.current = found
		defer func() { f.current = prefetched{} }()
		return f.accept(ctx, run, source, change)
	}
	var worker sync.WaitGroup
	worker.Go(func() { w.work(abandon) })
	start := func() Start {
		w.open.Wait()
		return f.start()
	}
	source.Run(run, start, func(change Change) error { return w.emit(run, change) })
	close(w.changes)
	worker.Wait()
}

// emit lets a change wait if it needs a read, or if others wait before it. Any other is accepted as soon as those before it are.
func (w *window) emit(run context.Context, change Change) error {
	ordinary := change.Kind == Put || change.Kind == Deleted || change.Kind == Left || change.Kind == Bookmark
	// A large change may be refused, and its source must get that error.
	if !ordinary || len(change.Object)+len(change.Ref.Name) > w.feed.encoder.limit || run.Err() != nil {
		w.open.Wait()
		return w.accept(change, prefetched{})
	}
	key := keyOf(change.Ref)
	w.mu.Lock()
	before, idle := w.newest[key], len(w.newest) == 0
	w.mu.Unlock()
	// If no other change of this object waits, its last published form cannot change before this one is accepted.
	readBytes := 0
	if before == nil {
		readBytes = w.earlierBytes(key, change)
	}
	cost := int64(max(len(change.Object)+len(change.ManagedFields)+2*readBytes, aheadMinCost))
	if idle && readBytes == 0 || !w.feed.writer.ahead.TryAcquire(cost) {
		w.open.Wait()
		return w.accept(change, prefetched{})
	}

	next := &waiting{change: cloneChange(change), key: key, cost: cost}
	if before != nil {
		next.found.object = before.change.Object
	}
	if readBytes > 0 {
		next.read.Go(func() {
			next.found.body, _ = w.feed.lastBody(run, w.feed.encoder.subjects+key) // after a failure, the feed reads it itself
		})
	}
	w.open.Add(1)
	w.feed.waiting.Add(1)
	w.mu.Lock()
	w.newest[key] = next
	w.mu.Unlock()
	w.changes <- next
	return nil
}

// work hands the waiting changes to the feed, in order. If one fails, abandon makes all later ones fail too.
func (w *window) work(abandon context.CancelFunc) {
	for next := range w.changes {
		next.read.Wait()
		if w.accept(next.change, next.found) != nil {
			abandon()
		}
		w.feed.writer.ahead.Release(next.cost)
		w.mu.Lock()
		if w.newest[next.key] == next {
			delete(w.newest, next.key)
		}
		w.mu.Unlock()
		w.feed.waiting.Add(-1)
		w.open.Done()
	}
}

// earlierBytes returns about the size of the form that a change would modify, or zero if it would
// modify none. A wrong answer costs only time: the feed reads what it lacks, and ignores what it does not need.
func (w *window) earlierBytes(key string, change Change) int {
	if change.Kind != Put || change.Filtered {
		return 0
	}
	w.accepting <- struct{}{}
	defer func() { <-w.accepting }()
	var old entry
	var known, compares bool
	w.feed.withCore(func(c *core) {
		old, known = c.index.entries.get(key)
		compares = c.Resync.Compares()
	})
	uid, version := old.split()
	unchanged := version == change.Ref.ResourceVersion || change.Hash != [16]byte{} && change.Hash == old.hash
	if !known || uid != change.Ref.UID || unchanged || !compares {
		return 0
	}
	return int(old.size)
}

// cloneChange returns a change that shares no memory with its source's buffers.
func cloneChange(change Change) Change {
	ref := change.Ref
	change.Ref = event.Ref{
		APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: strings.Clone(ref.Namespace),
		Name: strings.Clone(ref.Name), UID: strings.Clone(ref.UID), ResourceVersion: strings.Clone(ref.ResourceVersion),
	}
	change.Object, change.ManagedFields = bytes.Clone(change.Object), bytes.Clone(change.ManagedFields)
	return change
}
