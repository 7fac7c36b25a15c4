package pipeline

import "github.com/kubewake/kubewake/event"

// This file is the core's decisions about single objects.

// recordOverhead is about what the envelope, the headers and the store add to an object.
const recordOverhead = 900

// advance notes a watch event's version. Events can share one, so a version
// becomes the position only once a different one has followed it.
func (c *core) advance(version string) {
	if c.Resync.Pending() || version == c.Newest {
		return
	}
	if c.wantsBaseline {
		c.baseline, c.wantsBaseline = baseline{c.Newest, c.index.digest}, false
	}
	c.Position, c.Newest, c.unsaved, c.advanced, c.followed = c.Newest, version, true, c.now, c.now
	if c.Reuses { // a replay would bring back a version's earlier content
		c.Position = version
	}
}

func (c *core) put(change Change) {
	key, listing := keyOf(change.Ref), c.Resync.Pending()
	c.noteChange(key)
	old, known := c.index.entries.get(key)
	uid, version := old.split()
	repeated := known && uid == change.Ref.UID && version == change.Ref.ResourceVersion
	if !repeated {
		c.advance(change.Ref.ResourceVersion)
	}
	if known && uid != change.Ref.UID {
		c.remove(key, event.ObjectData{Ref: refOf(key, old), Inferred: true})
		known, version = false, ""
	}
	if change.Filtered {
		if known {
			c.remove(key, event.ObjectData{Ref: change.Ref, Inferred: listing, Reason: event.ReleasedByFilter, User: c.userOf(change, version)})
		}
		return
	}

	sum := checksum(change.Object)
	altered := repeated && old.sum != 0 && old.sum != sum && !change.Replayed
	same := !altered && (repeated || known && change.Hash != [16]byte{} && change.Hash == old.hash)
	if altered && !listing {
		c.Reuses, c.Position = true, c.Newest
	}
	d := decision{key: key, data: event.ObjectData{Ref: change.Ref, Object: change.Object}}
	switch {
	case same && c.Resync.Mode != event.ModeFull:
		old.list = c.list
		c.index.entries.set(key, old)
		return
	case same, listing && !c.Resync.Compares():
		d.typ = event.TypeSnapshot
	case altered && !c.Reuses && uid != "":
		// Nobody wrote to the object. The server reads it differently, as when its schema gains a default.
		d.typ = event.TypeSnapshot
	case known:
		d.typ, d.data.Inferred = event.TypeModified, listing
	default:
		d.typ, d.data.Inferred = event.TypeAdded, listing
	}
	if d.typ != event.TypeSnapshot {
		d.data.User = c.userOf(change, version)
	}
	d.entry = entry{
		version: change.Ref.UID + "/" + change.Ref.ResourceVersion,
		hash:    change.Hash,
		at:      c.now.UnixMilli(),
		size:    uint32(len(change.Object) + 3*len(key) + recordOverhead),
		list:    c.list,
		sum:     sum,
	}
	c.index.set(key, d.entry)
	c.publishNext(d)
}

// leave handles a watch's DELETED. One for an object that is not in the index is a repeat, or was filtered.
func (c *core) leave(change Change) {
	c.advance(change.Ref.ResourceVersion)
	key := keyOf(change.Ref)
	c.noteChange(key)
	old, known := c.index.entries.get(key)
	uid, version := old.split()
	if !known || uid != change.Ref.UID {
		return
	}
	if change.Kind == Left {
		c.remove(key, event.ObjectData{Ref: change.Ref, Reason: event.ReleasedBySelector, User: c.userOf(change, version)})
	} else {
		c.remove(key, event.ObjectData{Ref: change.Ref, Object: change.Object, User: c.userOf(change, version)})
	}
}

func (c *core) remove(key string, data event.ObjectData) {
	if reason := releaseReason(c.Resync); reason != "" {
		data.Reason = reason
	}
	d := decision{typ: event.TypeDeleted, key: key, data: data}
	if data.Reason != "" {
		d.typ = event.TypeReleased
	}
	c.index.remove(key)
	c.publishNext(d)
}

// userOf names nobody for what a list shows, which may be the sum of many changes.
func (c *core) userOf(change Change, previous string) *event.User {
	if change.User == nil || c.Resync.Pending() {
		return nil
	}
	return change.User(previous)
}
