// Package store holds one resource as the Kubernetes API shows it: its objects, and a log of their latest changes.
// It is fed by the steps of package state and does no I/O.
//
// The same steps always give the same log, so a version means the same to a process that
// did not hand it out. Objects are the bytes that were published, compressed, and are never decoded.
package store

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Store is safe for concurrent use, with one goroutine that feeds it.
type Store struct {
	mu      sync.Mutex
	objects *btree.BTree[*Object]
	// overlap is nil if the resource has one source.
	overlap *overlap
	// feeds holds the open ones.
	feeds map[wire.Key]*feed
	// following is false while steps bring only each subject's last message. Nothing is logged or held back then.
	following bool
	// listed is set once any feed has a version. Until then nothing is served, so changes need no entries.
	listed bool
	// offset is that of the last step.
	offset uint64
	changeLog
}

type feed struct {
	// version is the last one that it gave the log as a mark, at offset. It is empty until the feed has listed.
	version string
	offset  uint64
	// newest is the last version that it had received outside a resync, also from a bookmark.
	newest string
	// held has the changes of a resync under way, by object key.
	held map[string]heldChange
}

// heldChange waits for its resync's end, so that no list shows a state that has no version.
type heldChange struct {
	change
	order int
}

// change is what one source says of one object.
type change struct {
	key string
	// form is nil for a removal.
	form *Object
	// version is empty for a sweep, which has no event.
	version string
	// deleted is the UID that has gone from the cluster, and not only from the source.
	deleted string
}

// New returns an empty store for a resource's sources, of which earlier ones win where they overlap.
// markers are those that the stream had before the first step.
func New(sources []string, markers []event.Marker) *Store {
	s := &Store{objects: btree.New(32, func(a, b *Object) bool { return a.Key < b.Key }), feeds: map[wire.Key]*feed{}}
	s.start(markers)
	if len(sources) > 1 {
		s.overlap, s.allMayRecur = newOverlap(sources), true
	}
	return s
}

// Step takes one message, as a [state.Step].
func (s *Store) Step(e *wire.Event, updates []state.Update) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offset = max(s.offset, e.Offset)
	fd := s.feeds[e.Feed]
	if fd == nil {
		fd = new(feed)
		s.feeds[e.Feed] = fd
	}
	header := e.State()
	newest := header.Version()
	fd.newest = cmp.Or(newest, fd.newest)
	inResync := header.Resync.Pending() || e.Marker != nil
	for _, update := range updates {
		c, ok := changeOf(update)
		switch {
		case !ok:
		case inResync && s.following:
			s.hold(fd, e.Feed.Source, c)
		default:
			s.apply(e.Feed, c, newest)
		}
	}
	switch {
	case e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonRewound:
		s.add(&Entry{feed: e.Feed, rewound: true})
	case e.Type == event.TypeResyncEnd:
		s.endResync(fd, e)
	case e.Checkpoint != nil && e.Checkpoint.State == event.StateClosed:
		delete(s.feeds, e.Feed)
	case e.Checkpoint != nil && s.following && len(s.feeds) == 1 && newest != "" && newest != fd.version:
		// Siblings get the same bookmarks at different times, so only a lone feed's can name an offset.
		s.mark(fd, &Entry{feed: e.Feed, version: newest})
	case e.IsObject() && e.Ref.ResourceVersion == newest:
		s.mark(fd, &Entry{feed: e.Feed, version: newest, watched: true})
	}
	return s.trim()
}

func changeOf(update state.Update) (_ change, ok bool) {
	c := change{key: KeyOf(update.Key.Namespace, update.Key.Name)}
	if update.Event == nil {
		return c, true
	}
	c.version = update.Event.Ref.ResourceVersion
	switch update.Action {
	case state.Added, state.Modified:
		c.form = NewObject(update.Event)
		return c, c.form != nil
	case state.Deleted:
		c.deleted = update.Event.Ref.UID
	case state.Released, state.Swept:
	}
	return c, true
}

func (s *Store) hold(fd *feed, source string, c change) {
	earlier, isHeld := fd.held[c.key]
	if !isHeld && c.form != nil && same(c.form, s.formIn(source, c.key)) {
		return // a snapshot that says nothing new
	}
	if fd.held == nil {
		fd.held = map[string]heldChange{}
	}
	if !isHeld {
		earlier.order = len(fd.held)
	}
	fd.held[c.key] = heldChange{c, earlier.order}
}

func (s *Store) formIn(source, key string) *Object {
	if s.overlap != nil {
		return s.overlap.formIn(source, key)
	}
	o, _ := s.objects.Get(&Object{Key: key})
	return o
}

func (s *Store) endResync(fd *feed, e *wire.Event) {
	version := e.Marker.ResourceVersion
	held := slices.SortedFunc(maps.Values(fd.held), func(a, b heldChange) int { return a.order - b.order })
	fd.held = nil
	// The list's version is often that of its newest object. With that change last, the version still names one state.
	for _, last := range []bool{false, true} {
		for _, c := range held {
			if (c.version == version) == last {
				s.apply(e.Feed, c.change, "")
			}
		}
	}
	// A resync with no gap may repeat a version from long before its siblings' changes.
	repeats := s.following && len(s.feeds) > 1 && !e.Marker.Gap && len(held) == 0 && (fd.version == version || fd.version == "")
	end := &Entry{feed: e.Feed, endsResync: true}
	if version == "" || repeats {
		s.add(end)
		return
	}
	end.version = version
	s.mark(fd, end)
}

// apply changes the objects, and logs what a client would see of that.
func (s *Store) apply(from wire.Key, c change, newest string) {
	after := c.form
	if s.overlap != nil {
		after = s.overlap.apply(from.Source, c)
	}
	var before *Object
	if after == nil {
		before, _ = s.objects.Delete(&Object{Key: c.key})
	} else {
		before, _ = s.objects.ReplaceOrInsert(after)
	}
	if same(before, after) || !s.listed || !s.following {
		return
	}
	if before != nil && after != nil && before.UID != after.UID {
		s.add(&Entry{feed: from, version: before.Version, before: before})
		before = nil
	}
	e := &Entry{feed: from, version: c.version, before: before, after: after}
	switch {
	case after != nil:
		e.version = after.Version
	case c.version == "":
		e.version = before.Version
	}
	e.marks = e.version == newest
	e.watched = e.marks
	s.add(e)
}

// mark notes that a feed has reached an entry's version.
func (s *Store) mark(fd *feed, e *Entry) {
	fd.version, fd.offset, s.listed, e.marks = e.version, s.offset, true, true
	if e.endsResync || !s.tail.marks || s.tail.offset != s.offset {
		s.add(e)
	}
}

func (s *Store) add(e *Entry) {
	if s.following {
		e.offset = s.offset
		s.append(e)
	}
}

// Follow ends the first reading of the state. From here on, every message must come as a step.
func (s *Store) Follow(feeds []*state.Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range feeds {
		if known.Phase == state.Closed {
			delete(s.feeds, known.Key)
		}
	}
	if s.following {
		return
	}
	for _, known := range feeds {
		fd := s.feeds[known.Key]
		if fd == nil {
			continue
		}
		if newest := known.Header().Version(); newest != "" && (len(s.feeds) == 1 || fd.version == "") {
			fd.version, fd.offset, s.listed = newest, known.Offset, true
		}
		s.atHead[known.Key] = fd.version
		s.mayRecur[known.Header().Version()] = true
	}
	s.following, s.head.offset = true, s.offset
}

// Frozen returns a store that never changes, with the objects of each source.
func Frozen(sources []string, objects map[string][]*Object, feeds []*state.Feed) *Store {
	s := New(sources, nil)
	for _, source := range sources {
		for _, o := range objects[source] {
			s.apply(wire.Key{Source: source}, change{key: o.Key, form: o}, "")
		}
	}
	for _, known := range feeds {
		if known.Phase != state.Closed && slices.Contains(sources, known.Key.Source) {
			s.feeds[known.Key] = &feed{version: known.Header().Version(), newest: known.Header().Version(), offset: known.Offset}
		}
	}
	return s
}
