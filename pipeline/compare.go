package pipeline

import (
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// This file is the core's part of a self-check: it compares the index with a list, while the watch goes on.
//
// The list is read after the check begins, so it can only be ahead of the index. An object that differs is therefore
// a suspect, and not yet a fault. The watch clears it by bringing any change of it. What is left once the watch has
// passed the list's version was missed.

// comparison is one check of the index.
type comparison struct {
	// began is when, in Unix milliseconds, and position where the feed stood then.
	began    int64
	position string
	// list is the number that marks the index entries that the list has.
	list uint32
	// changed holds the keys of which the watch has brought a change since, and changes counts those.
	changed map[string]bool
	changes int
	// suspects holds the keys of the objects that differ.
	suspects map[string]bool
}

// baseline is the index as it stood at one version. It is taken before the first change after a resume. A restore of
// etcd shows in it even if later changes overwrite every difference, which would hide it from a list of the present.
type baseline struct {
	version string
	digest  event.Digest
}

// beginCheck starts a comparison, unless the feed is failing or a resync is about to make one pointless.
func (c *core) beginCheck() *comparison {
	if c.Resync.Pending() || c.differs || c.health.State == event.StateFailing {
		return nil
	}
	c.list++
	c.check = &comparison{began: c.now.UnixMilli(), position: c.Position, list: c.list, changed: map[string]bool{}, suspects: map[string]bool{}}
	return c.check
}

// noteChange tells a check of a watch event.
func (c *core) noteChange(key string) {
	if k := c.check; k != nil {
		k.changes++
		k.changed[key] = true
		delete(k.suspects, key)
	}
}

// compare takes a listed object, which has a body if its content decides what is published. It reports whether that is a suspect.
func (c *core) compare(listed Change) bool {
	k, key := c.check, keyOf(listed.Ref)
	e, known := c.index.entries.get(key)
	if known {
		e.list = k.list
		c.index.entries.set(key, e)
	}
	uid, version := e.split()
	same := known && uid == listed.Ref.UID && (version == listed.Ref.ResourceVersion || listed.Hash != [16]byte{} && listed.Hash == e.hash)
	if c.Reuses && listed.Object != nil && listed.Hash == [16]byte{} {
		same = same && e.sum == checksum(listed.Object)
	}
	if listed.Filtered {
		same = !known
	}
	if same || k.changed[key] {
		return false
	}
	k.suspects[key] = true
	return true
}

// compareUnlisted ends the list. An entry that the watch has written since the check began has the list's number too.
func (c *core) compareUnlisted() {
	for _, key := range c.index.unlisted(c.check.list) {
		c.check.suspects[key] = true
	}
}

// agree notes that the index has passed a check. That is stored at once, since it bounds the hole that a later check may find.
func (c *core) agree() {
	c.Checked = c.check.began
	c.checkpoint()
}

// missed returns the resync for changes that a feed has missed at some time since it was last known to be right.
func (c *core) missed(r wire.Resync) wire.Resync {
	r.Gap, r.Since = true, c.Checked
	if r.Since == 0 { // the stored state has no check
		r.Since = c.Resynced
	}
	return r
}
