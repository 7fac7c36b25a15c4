package state

import (
	"maps"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// This file has how objects enter a fold's copy, and each way in which they leave it.

// Action is what happened to an object in a copy.
type Action string

// The actions. Swept means that a resync or a build did not find the object, for a reason that is not known.
const (
	Added    Action = "added"
	Modified Action = "modified"
	Deleted  Action = "deleted"
	Released Action = "released"
	Swept    Action = "swept"
)

// Update tells a copy to put an object or to remove it.
type Update struct {
	Action Action
	Key    wire.Key
	// Version is set on a put. It changes whenever the object is published again.
	Version string
	// Event caused the update. It is nil for a sweep.
	Event *wire.Event
}

func (f *fold) put(fd *Feed, e *wire.Event) {
	if e.Sequence < f.floors[fd.Key] {
		return
	}
	r := record{sequence: e.Sequence, digest: event.Digest(0).Toggle(e.Ref.UID, e.Ref.ResourceVersion), bodiless: e.Parts != nil}
	update := Update{Action: Added, Key: e.Key, Version: fd.version(r), Event: e}
	stored := f.unseen[e.Key]
	if f.forget(e.Key) {
		update.Action = Modified
	}
	fd.objects[objectName{e.Key.Namespace, e.Key.Name}] = r
	fd.digest ^= r.digest
	if r.bodiless {
		fd.bodiless++
	}
	if stored != update.Version {
		f.updates = append(f.updates, update)
	}
}

func (f *fold) remove(update Update) {
	if f.forget(update.Key) {
		f.updates = append(f.updates, update)
	}
}

// forget reports whether the copy had the object.
func (f *fold) forget(key wire.Key) bool {
	name := objectName{key.Namespace, key.Name}
	for _, feed := range key.Feeds() {
		fd := f.feeds[feed]
		if fd == nil {
			continue
		}
		if r, ok := fd.objects[name]; ok {
			delete(fd.objects, name)
			fd.digest ^= r.digest
			if r.bodiless {
				fd.bodiless--
			}
			return true
		}
	}
	_, ok := f.unseen[key]
	delete(f.unseen, key)
	return ok
}

func (f *fold) mark(fd *Feed, e *wire.Event) {
	fd.Resync = &Resync{Marker: *e.Marker, Finished: e.Type == event.TypeResyncEnd, Stored: e.At, Offset: e.Offset}
	if !fd.Resync.Finished {
		return
	}
	for name, r := range fd.objects {
		if r.sequence < e.Marker.Floor {
			f.remove(Update{Action: Swept, Key: fd.keyOf(name)})
		}
	}
	if e.Marker.Reason == event.ReasonClosed {
		return
	}
	// Feeds that share subjects never run together. One that did not close was lost with a hub's origin stream.
	if all := fd.Key.Feeds()[1]; fd.Key != all {
		f.retire(f.feeds[all])
		return
	}
	for key, other := range f.feeds {
		if other != fd && key.Feeds()[1] == fd.Key {
			f.retire(other)
		}
	}
}

func (f *fold) retire(fd *Feed) {
	if fd == nil {
		return
	}
	fd.Phase = Closed
	for name := range fd.objects {
		f.remove(Update{Action: Swept, Key: fd.keyOf(name)})
	}
}

// sweep removes the unseen objects that are known to be gone, and if overdue also those of which the stream knows no feed.
func (f *fold) sweep(overdue bool) {
	for key := range f.unseen {
		if f.isGone(key, overdue) {
			f.remove(Update{Action: Swept, Key: key})
		}
	}
}

// forgetClosed drops the closed feeds once no sweep needs them.
func (f *fold) forgetClosed() {
	if len(f.unseen) == 0 {
		maps.DeleteFunc(f.feeds, func(_ wire.Key, fd *Feed) bool { return fd.Phase == Closed && len(fd.objects) == 0 })
	}
}

func (f *fold) isGone(key wire.Key, overdue bool) bool {
	closed := false
	for _, feed := range key.Feeds() {
		fd := f.feeds[feed]
		if fd != nil && fd.Phase != Closed {
			return fd.Phase == Whole && !fd.starting()
		}
		closed = closed || fd != nil
	}
	return closed || overdue
}

// take returns the updates made since the last call.
func (f *fold) take() []Update {
	updates := f.updates
	f.updates = nil
	return updates
}
