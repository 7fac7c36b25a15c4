package pipeline

import (
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
)

const (
	// recordOverhead is about what the envelope, the headers and the store add to an object.
	recordOverhead = 900
	maxErrorText   = 1024
)

// core is one feed's decisions. It does no I/O and reads no clock: its owner sets
// now, calls a method, and is handed each message through out. During that call
// the core is in the state that the message must store.
type core struct {
	stored
	index index
	epoch uint64
	mode  event.Mode // the source's, for resyncs that leave a choice
	now   time.Time
	out   func(decision)

	health  event.Checkpoint
	begin   event.Sequence // of the resync under way, or empty
	list    uint32         // counts lists, to tell which entries one had
	unsaved bool           // the position or the error changed since the last message
}

// decision is a message before it is encoded.
type decision struct {
	typ    event.Type
	key    string
	data   event.ObjectData
	entry  entry
	marker event.Marker
}

// open readies the feed for a source with the given fingerprint, in the given cluster.
func (c *core) open(config, cluster string, lost bool) {
	fresh := c.config == "" || c.closed
	switch {
	case !fresh && (c.config != config || c.cluster != cluster && c.cluster != "" && cluster != ""):
		c.schedule(newResync(event.ReasonConfig, c.mode))
	case lost:
		c.schedule(newResync(event.ReasonStreamLoss, c.mode))
	case fresh:
		c.schedule(newResync(event.ReasonInitial, c.mode))
	}
	c.config, c.closed, c.begin = config, false, ""
	if cluster != "" {
		c.cluster = cluster
	}
	c.health = event.Checkpoint{State: event.StateResuming}
	if c.resync.pending() {
		c.health.State = event.StateListing
	}
	c.checkpoint()
}

// apply takes any change but ListEnd, which needs more: see endList.
func (c *core) apply(change Change) {
	switch change.Kind {
	case Put:
		c.advance(change.Ref.ResourceVersion)
		c.put(change)
	case Deleted, Left:
		c.advance(change.Ref.ResourceVersion)
		c.leave(change)
	case Bookmark:
		if version := change.Ref.ResourceVersion; version != c.position {
			c.position, c.newest, c.unsaved = version, version, true
		}
	case ListBegin:
		c.report(event.StateListing, nil)
		c.beginList()
	case Expired:
		c.due(newResync(event.ReasonExpired, c.mode))
	case Rewound:
		c.due(newResync(event.ReasonRewound, c.mode))
	case Watching:
		c.report(event.StateWatching, nil)
	case Failing:
		c.report(event.StateFailing, change.Err)
	case ListEnd:
	}
}

// advance notes a watch event's version. Events can share one, so a version
// becomes the position only once a different one has followed it.
func (c *core) advance(version string) {
	if !c.resync.pending() && version != c.newest {
		c.position, c.newest, c.unsaved = c.newest, version, true
	}
}

func (c *core) put(change Change) {
	key, listing := keyOf(change.Ref), c.resync.pending()
	old, known := c.index.entries[key]
	uid, version := old.split()
	if known && uid != change.Ref.UID {
		c.remove(key, event.ObjectData{Ref: refOf(key, old), Inferred: true})
		known = false
	}
	if change.Filtered {
		if known {
			c.remove(key, event.ObjectData{Ref: change.Ref, Inferred: listing, Reason: event.ReleasedByFilter})
		}
		return
	}

	same := known && (version == change.Ref.ResourceVersion || change.Hash != [16]byte{} && change.Hash == old.hash)
	d := decision{key: key, data: event.ObjectData{Ref: change.Ref, Object: change.Object}}
	switch {
	case same && c.resync.mode != event.ModeFull:
		old.list = c.list
		c.index.entries[key] = old
		return
	case same || listing && !c.resync.compares():
		d.typ = event.TypeSnapshot
	case known:
		d.typ, d.data.Inferred = event.TypeModified, listing
	default:
		d.typ, d.data.Inferred = event.TypeAdded, listing
	}
	d.entry = entry{
		version: change.Ref.UID + "/" + change.Ref.ResourceVersion,
		hash:    change.Hash,
		at:      c.now.UnixMilli(),
		size:    uint32(len(change.Object) + 3*len(key) + recordOverhead),
		list:    c.list,
	}
	c.index.set(key, d.entry)
	c.number(d)
}

// leave handles a watch's DELETED. One for an object that is not in the index is a repeat, or was filtered.
func (c *core) leave(change Change) {
	key := keyOf(change.Ref)
	old, known := c.index.entries[key]
	if uid, _ := old.split(); !known || uid != change.Ref.UID {
		return
	}
	if change.Kind == Left {
		c.remove(key, event.ObjectData{Ref: change.Ref, Reason: event.ReleasedBySelector})
	} else {
		c.remove(key, event.ObjectData{Ref: change.Ref, Object: change.Object})
	}
}

func (c *core) remove(key string, data event.ObjectData) {
	if reason := c.resync.release(); reason != "" {
		data.Reason = reason
	}
	d := decision{typ: event.TypeDeleted, key: key, data: data}
	if data.Reason != "" {
		d.typ = event.TypeReleased
	}
	c.index.remove(key)
	c.number(d)
}

// number publishes an object event or a marker.
func (c *core) number(d decision) {
	if d.data.Inferred && c.resync.pending() {
		// A list that differs from what was published proves that something was skipped.
		c.schedule(resync{gap: true})
	}
	c.counter++
	c.unsaved = false
	c.out(d)
}

// schedule makes a resync due. From here to its end marker the feed has no position.
func (c *core) schedule(r resync) {
	c.resync = c.resync.replacedBy(r)
	c.position = ""
	if c.resync.gap {
		c.newest = ""
	}
}

// due schedules a resync and stores that, so that a crash cannot forget it.
func (c *core) due(r resync) {
	before := c.stored
	c.schedule(r)
	if c.health.State != event.StateFailing {
		c.health.State = event.StateListing
	}
	if c.stored != before {
		c.checkpoint()
	}
}

func (c *core) beginList() {
	c.list++
	c.begin = event.NewSequence(c.epoch, c.counter+1)
	if c.resync.mode == event.ModeFull {
		c.floor = c.begin
	}
	c.number(decision{typ: event.TypeResyncBegin, marker: event.Marker{Resync: c.begin, Reason: c.resync.reason, Mode: c.resync.mode}})
}

// doubtful returns the published objects that the list lacked, and whose fate decides their event.
func (c *core) doubtful() []event.Ref {
	if c.resync.release() != "" {
		return nil
	}
	var refs []event.Ref
	for _, key := range c.index.unlisted(c.list) {
		refs = append(refs, refOf(key, c.index.entries[key]))
	}
	return refs
}

// endList removes what the list lacked, and ends the resync at the list's version.
func (c *core) endList(version string, surviving map[string]bool) {
	for _, key := range c.index.unlisted(c.list) {
		data := event.ObjectData{Ref: refOf(key, c.index.entries[key]), Inferred: c.resync.reason != event.ReasonClosed}
		if surviving[data.Ref.UID] {
			data.Reason = event.ReleasedBySelector
		}
		c.remove(key, data)
	}
	end := event.Marker{
		Resync: c.begin, Reason: c.resync.reason, Mode: c.resync.mode, Gap: c.resync.gap,
		ResourceVersion: version, Floor: c.floor, Count: len(c.index.entries), Digest: c.index.digest,
	}
	if end.Reason != event.ReasonClosed { // which is finished only by its checkpoint
		c.resync = resync{}
	}
	c.position, c.newest, c.begin, c.resynced = version, version, "", c.now.UnixMilli()
	c.number(decision{typ: event.TypeResyncEnd, marker: end})
}

// close releases every object and ends the feed. Only the counter still matters, in case it reopens.
func (c *core) close() {
	c.schedule(newResync(event.ReasonClosed, c.mode))
	c.beginList()
	c.endList("", nil)
	c.stored = stored{counter: c.counter, floor: c.floor, closed: true}
	c.index = index{}
	c.report(event.StateClosed, nil)
}

// report sets the feed's health. A new state is published at once, a new error text with the next checkpoint.
func (c *core) report(state event.State, err error) {
	before := c.health
	c.health = event.Checkpoint{State: state}
	if err != nil {
		text := err.Error()
		c.health.Error = strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "")
	}
	if state != before.State {
		c.checkpoint()
	} else if c.health != before {
		c.unsaved = true
	}
}

func (c *core) checkpoint() {
	c.unsaved = false
	c.out(decision{typ: event.TypeCheckpoint})
}
