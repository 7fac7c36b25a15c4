package pipeline

import (
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	maxErrorText = 1024
	// drainedAfter is a pause that a watch does not make while it is catching up.
	drainedAfter = 25 * time.Millisecond
)

// core is one feed's decisions. It does no I/O and reads no clock: its owner sets
// now, calls a method, and is handed each message through out. During that call
// the core is in the state that the message must store.
type core struct {
	wire.FeedState
	index index
	epoch uint64
	mode  event.Mode // the source's, for resyncs that leave a choice
	now   time.Time
	out   func(decision)

	health event.Checkpoint
	// begin is the sequence of the begin marker of the resync under way, or empty.
	begin event.Sequence
	// list numbers the lists. Each index entry carries the number of the last list
	// that held it, so after a list an entry with another number is gone.
	list uint32
	// unsaved says that the position or the error has changed since the last message.
	unsaved bool
	// advanced is when a watch last brought a new version, or zero if none has in this term.
	advanced time.Time
	// followed is when the feed last had a new version, or began to fail or to run. A gap is taken to begin there.
	followed time.Time
	// listedPresent is when the resync under way began, in Unix milliseconds, if it lists the present. That is as good as a check.
	listedPresent int64

	// resumed says that the feed has had a break since it was last compared with the present.
	resumed bool
	// wantsBaseline holds from a resume until the next change, or the next check.
	wantsBaseline bool
	baseline      baseline
	// check is the self-check under way, or nil.
	check *comparison
	// differs holds from a check that found a difference until a resync is due.
	differs bool
}

// decision is a message before it is encoded.
type decision struct {
	typ    event.Type
	key    string
	data   event.ObjectData
	entry  entry
	marker event.Marker
}

// open readies the feed to run with the given options, in the given cluster.
func (c *core) open(options FeedOptions, cluster string) {
	config, fresh := options.Fingerprint, c.Config == "" || c.Closed
	c.followed = c.now
	switch {
	case !fresh && (c.Config != config || c.Cluster != cluster && c.Cluster != "" && cluster != ""):
		c.schedule(newResync(event.ReasonConfig, c.mode))
		c.Reuses = false // it may be another resource, or another server
	case options.Lost:
		c.schedule(newResync(event.ReasonStreamLoss, c.mode))
	case fresh:
		first := newResync(event.ReasonInitial, c.mode)
		first.News = options.Created
		c.schedule(first)
	case c.Reuses:
		c.schedule(c.gap(event.ReasonExpired))
	}
	// The stored schema hash is replaced only if a full resync is about to read every object under the new one.
	if options.Schema != "" && (c.Schema == "" || c.Resync.Mode == event.ModeFull) {
		c.Schema = options.Schema
	}
	c.Config, c.Closed, c.begin = config, false, ""
	if cluster != "" {
		c.Cluster = cluster
	}
	c.health = event.Checkpoint{State: event.StateResuming}
	if c.Resync.Pending() {
		c.health.State = event.StateListing
	}
	c.checkpoint()
}

// apply takes any change but ListEnd, which needs more: see endList.
func (c *core) apply(change Change) {
	switch change.Kind {
	case Put:
		if c.Resync.Pending() && c.health.State == event.StateFailing { // a list has got past a failing page
			c.report(event.StateListing, nil)
		}
		c.put(change)
	case Deleted, Left:
		c.leave(change)
	case Bookmark:
		// A bookmark comes after all that the watch had to catch up with.
		if version := change.Ref.ResourceVersion; version != c.Position || c.Unclean {
			c.Position, c.Newest, c.Unclean, c.unsaved, c.followed = version, version, false, true, c.now
		}
	case ListBegin:
		c.report(event.StateListing, nil)
		c.beginList()
	case Expired:
		c.due(c.gap(event.ReasonExpired))
	case Rewound:
		c.due(c.gap(event.ReasonRewound))
	case Resumed:
		c.resumed, c.wantsBaseline = true, true
	case Watching:
		c.report(event.StateWatching, nil)
	case Failing:
		if c.health.State != event.StateFailing {
			c.followed = c.now
		}
		c.report(event.StateFailing, change.Err)
		if c.Reuses {
			c.due(c.gap(event.ReasonExpired))
		}
	case ListEnd:
	}
}

// gap returns the resync for a position that is lost. It also does the work that a check has called for.
func (c *core) gap(reason event.Reason) wire.Resync {
	if c.differs {
		c.differs = false
		return c.missed(newResync(event.ReasonRewound, c.mode))
	}
	r := newResync(reason, c.mode)
	r.Since, r.Unchanged = c.followed.UnixMilli(), reason == event.ReasonExpired
	return r
}

// noteSchema takes the hash of the resource's schema. Under another one than before, objects
// may read differently at the versions that were published, which no watch would tell.
func (c *core) noteSchema(hash string) {
	before := c.Schema
	c.Schema = hash
	if before != "" && before != hash {
		c.schedule(newResync(event.ReasonRequested, event.ModeFull))
		c.health = event.Checkpoint{State: event.StateListing}
	}
	c.checkpoint()
}

// publishNext gives an object event or a marker the next counter, and publishes it.
func (c *core) publishNext(d decision) {
	if d.data.Inferred && c.Resync.Pending() {
		// A list that differs from what was published proves that something was skipped.
		found := wire.Resync{Gap: true}
		if !c.Resync.Gap {
			found = c.missed(found)
		}
		c.schedule(found)
	}
	c.Counter++
	c.unsaved = false
	c.out(d)
}

// schedule makes a resync due. From here to its end marker the feed has no position.
func (c *core) schedule(r wire.Resync) {
	c.Resync = merge(c.Resync, r)
	c.Position, c.check = "", nil
	if c.Resync.Gap {
		c.Newest = ""
	}
}

// due schedules a resync and stores that, so that a crash cannot forget it.
func (c *core) due(r wire.Resync) {
	before := c.FeedState
	c.schedule(r)
	if c.health.State != event.StateFailing {
		c.health.State = event.StateListing
	}
	if c.FeedState != before {
		c.checkpoint()
	}
}

func (c *core) beginList() {
	if c.Unclean && c.Resync.Gap {
		// Subscribers may hold objects whose only message the stream has lost. Only a new floor sweeps those.
		c.Resync.Mode, c.Resync.Unchanged = event.ModeFull, false
	}
	c.list++
	if c.listedPresent = 0; c.Newest == "" {
		c.listedPresent = c.now.UnixMilli()
	}
	c.begin = event.NewSequence(c.epoch, c.Counter+1)
	if c.Resync.Mode == event.ModeFull {
		c.Floor, c.Unclean = c.begin, false
	}
	c.publishNext(decision{typ: event.TypeResyncBegin, marker: event.Marker{Resync: c.begin, Reason: c.Resync.Reason, Mode: c.Resync.Mode}})
}

// missingRefs returns the published objects that the list lacked. Whether each still exists decides between released and deleted.
func (c *core) missingRefs() []event.Ref {
	if releaseReason(c.Resync) != "" {
		return nil
	}
	var refs []event.Ref
	for _, key := range c.index.unlisted(c.list) {
		refs = append(refs, c.index.ref(key))
	}
	return refs
}

// endList removes what the list lacked, and ends the resync at the list's version.
func (c *core) endList(version string, surviving map[string]bool) {
	for _, key := range c.index.unlisted(c.list) {
		data := event.ObjectData{Ref: c.index.ref(key), Inferred: c.Resync.Reason != event.ReasonClosed}
		if surviving[data.Ref.UID] {
			data.Reason = event.ReleasedBySelector
		}
		c.remove(key, data)
	}
	end := event.Marker{
		Resync: c.begin, Reason: c.Resync.Reason, Mode: c.Resync.Mode, Gap: c.Resync.Gap,
		ResourceVersion: version, Floor: c.Floor, Count: c.index.entries.count, Digest: c.index.digest,
		Since: timeOf(c.Resync.Since), Unchanged: c.Resync.Unchanged,
	}
	if c.followed = c.now; c.listedPresent != 0 {
		c.Checked, c.resumed, c.wantsBaseline, c.baseline = c.listedPresent, false, false, baseline{}
	}
	if end.Reason != event.ReasonClosed { // which is finished only by its checkpoint
		c.Resync = wire.Resync{}
	}
	c.Position, c.Newest, c.begin, c.Resynced = version, version, "", c.now.UnixMilli()
	c.publishNext(decision{typ: event.TypeResyncEnd, marker: end})
}

// close releases every object and ends the feed. Only the counter still matters, in case it reopens.
func (c *core) close() {
	c.schedule(newResync(event.ReasonClosed, c.mode))
	c.beginList()
	c.endList("", nil)
	c.FeedState = wire.FeedState{Counter: c.Counter, Floor: c.Floor, Closed: true}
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

// pause stores the feed's state when it stops running. A watch that
// has delivered changes and then gone quiet has caught up, as with a bookmark.
func (c *core) pause() {
	if c.health.State == event.StateWatching && !c.advanced.IsZero() && c.now.Sub(c.advanced) >= drainedAfter {
		c.Unclean = false
	}
	c.checkpoint()
}

// timeOf returns the time of Unix milliseconds, of which zero means none.
func timeOf(unixMilli int64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(unixMilli).UTC()
}

func (c *core) checkpoint() {
	c.unsaved = false
	c.out(decision{typ: event.TypeCheckpoint})
}
