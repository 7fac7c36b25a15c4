package consumer

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/event"
)

// fold turns messages into updates, and checks the result against what each feed says of itself. It does no I/O.
//
// A build reads the last message of each subject, and then follows the stream. Objects from before
// the build are unseen until a message names them, and are swept only once their feed is known to be whole.
// So a stream that was just purged or recreated does not empty the copy while its bridge fills it again.
type fold struct {
	seesAll func(feed Key) bool

	records  map[Key]record
	unseen   map[Key]string // versions
	feeds    map[Key]*feed
	bridges  map[string]*bridge // by cluster
	floors   map[Key]event.Sequence
	caughtUp bool
	stirred  bool // a feed's state may have changed, not just its objects
	updates  []Update
}

// record is what is remembered of an object. Its body is in the store.
type record struct {
	feed     *feed
	sequence event.Sequence
	digest   event.Digest
}

type feed struct {
	key     Key
	source  string // as in an event
	objects map[Key]struct{}
	digest  event.Digest
	last    event.Sequence
	heard   time.Time
	event.Checkpoint

	listed    bool // it has finished a list
	resyncing bool // a begin marker has no end yet
	starting  bool // its bridge may be about to find that the stream lost something
	closed    bool
	whole     bool // it is listed and outside a resync, and the copy matches it
}

type bridge struct {
	heard time.Time
	event.Heartbeat
}

func newFold(versions map[Key]string, seesAll func(Key) bool) *fold {
	f := &fold{seesAll: seesAll, unseen: make(map[Key]string, len(versions))}
	maps.Copy(f.unseen, versions)
	f.rebuild(nil)
	return f
}

// rebuild starts a build. floors keeps out the objects that a hub still has from an origin's earlier life.
func (f *fold) rebuild(floors map[Key]event.Sequence) {
	for key, r := range f.records {
		f.unseen[key] = r.version()
	}
	f.records, f.feeds, f.bridges = map[Key]record{}, map[Key]*feed{}, map[string]*bridge{}
	f.floors, f.caughtUp = floors, false
}

// A sequence alone is not enough, since two feeds can have the same object one after the other.
func (r record) version() string { return r.feed.source + "/" + string(r.sequence) }

// apply folds one message. An error means that the copy must be rebuilt.
func (f *fold) apply(m *message) error {
	f.noteBridge(m)
	if m.Heartbeat != nil {
		return nil
	}
	known := isObject(m.Type) || m.Marker != nil || m.Checkpoint != nil
	fd := f.feeds[m.feed]
	if fd == nil {
		if !known {
			return nil
		}
		fd = &feed{key: m.feed, source: m.Source, objects: map[Key]struct{}{}}
		f.feeds[m.feed], f.stirred = fd, true
	}
	if m.Sequence != "" {
		if f.caughtUp && fd.last != "" {
			if m.Sequence <= fd.last {
				return nil
			}
			if f.seesAll(fd.key) && !follows(fd.last, m.Sequence) {
				return fmt.Errorf("feed %s has a hole: %s came after %s", fd.source, m.Sequence, fd.last)
			}
		}
		fd.last = m.Sequence
	}
	if !known {
		return nil
	}
	fd.heard = m.Time
	switch {
	case m.Type.Puts():
		f.put(fd, m)
	case m.Type == event.TypeDeleted:
		f.remove(Deleted, Object{Key: m.Key, Ref: m.Ref, JSON: m.Object})
	case m.Type == event.TypeReleased:
		f.remove(Released, Object{Key: m.Key, Ref: m.Ref, JSON: m.Object})
	case m.Type == event.TypeResyncBegin:
		fd.resyncing, fd.closed = true, false
	case m.Type == event.TypeResyncEnd:
		f.endResync(fd, m.Marker)
	default:
		fd.Checkpoint = *m.Checkpoint
		fd.closed = fd.State == event.StateClosed
		fd.starting = fd.State == event.StateResuming || fd.State == event.StateListing
		// Markers can age out before the rest. Then only a reader that can check the digest knows that it has all.
		fd.listed = fd.listed || fd.State == event.StateWatching && f.seesAll(fd.key)
	}
	wasWhole := fd.whole
	err := f.check(fd, m)
	f.stirred = f.stirred || !isObject(m.Type) || fd.whole != wasWhole
	return err
}

func (f *fold) noteBridge(m *message) {
	b := f.bridges[m.feed.Cluster]
	if b == nil {
		b = new(bridge)
		f.bridges[m.feed.Cluster] = b
	}
	if m.Time.After(b.heard) {
		b.heard = m.Time
	}
	if m.Heartbeat != nil {
		b.Heartbeat = *m.Heartbeat
	}
}

// check compares the copy with a message's count and digest. A difference that a build has just found is
// the stream's own, so another build would not help: the feed then waits for its next resync.
func (f *fold) check(fd *feed, m *message) error {
	expected := fd.whole || m.Type == event.TypeResyncEnd
	if fd.whole = fd.listed && !fd.resyncing; !fd.whole || !f.seesAll(fd.key) {
		return nil
	}
	count, digest := m.header.Get(event.HeaderCount), m.header.Get(event.HeaderDigest)
	if fd.whole = count == strconv.Itoa(len(fd.objects)) && digest == fd.digest.String(); fd.whole || !expected || !f.caughtUp {
		return nil
	}
	return fmt.Errorf("feed %s has count %q and digest %q, but the copy has %d and %s", fd.source, count, digest, len(fd.objects), fd.digest)
}

func (f *fold) put(fd *feed, m *message) {
	if m.Parts != nil || m.Sequence < f.floors[fd.key] {
		return
	}
	next := record{feed: fd, sequence: m.Sequence, digest: event.Digest(0).Toggle(m.Ref.UID, m.Ref.ResourceVersion)}
	update := Update{Action: Added, Object: Object{Key: m.Key, Ref: m.Ref, Version: next.version(), JSON: m.Object}}
	stored := f.unseen[m.Key]
	if f.forget(m.Key) {
		update.Action = Modified
	}
	f.records[m.Key], fd.objects[m.Key] = next, struct{}{}
	fd.digest ^= next.digest
	if stored != update.Version {
		f.updates = append(f.updates, update)
	}
}

func (f *fold) remove(action Action, object Object) {
	if f.forget(object.Key) {
		f.updates = append(f.updates, Update{Action: action, Object: object})
	}
}

// forget reports whether the copy had the object.
func (f *fold) forget(key Key) bool {
	if r, ok := f.records[key]; ok {
		r.feed.digest ^= r.digest
		delete(r.feed.objects, key)
		delete(f.records, key)
		return true
	}
	_, ok := f.unseen[key]
	delete(f.unseen, key)
	return ok
}

func (f *fold) endResync(fd *feed, marker *event.Marker) {
	fd.listed, fd.resyncing, fd.starting, fd.closed = true, false, false, marker.Reason == event.ReasonClosed
	for key := range fd.objects {
		if f.records[key].sequence < marker.Floor {
			f.remove(Swept, Object{Key: key})
		}
	}
	if fd.closed {
		return
	}
	// Feeds that share subjects never run together. One that did not close was lost with a hub's origin stream.
	all := Key{Cluster: fd.key.Cluster, Source: fd.key.Source}
	if fd.key != all {
		f.retire(f.feeds[all])
		return
	}
	for key, other := range f.feeds {
		if other != fd && key.Cluster == all.Cluster && key.Source == all.Source {
			f.retire(other)
		}
	}
}

func (f *fold) retire(fd *feed) {
	if fd == nil {
		return
	}
	fd.closed = true
	for key := range fd.objects {
		f.remove(Swept, Object{Key: key})
	}
}

// sweep removes the unseen objects that are known to be gone, and if overdue also those of which the stream knows no feed.
func (f *fold) sweep(overdue bool) {
	for key := range f.unseen {
		gone := overdue
		for _, namespace := range [...]string{key.Namespace, ""} {
			fd := f.feeds[Key{Cluster: key.Cluster, Source: key.Source, Namespace: namespace}]
			if fd == nil {
				continue
			}
			if gone = fd.closed || fd.whole && !fd.starting; !fd.closed {
				break
			}
		}
		if gone {
			f.remove(Swept, Object{Key: key})
		}
	}
}

// take returns the updates made since the last call.
func (f *fold) take() []Update {
	updates := f.updates
	f.updates = nil
	return updates
}
