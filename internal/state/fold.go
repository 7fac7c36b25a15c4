// Package state is the reader's middle layer: a log's objects, now or at a time, and whether that answer is complete.
//
// A fold turns events into updates of objects. A [Follower] keeps one running on the log's end, and a [View] reads one
// moment. A [Timeline] reads a window, and finds the outages in it. Each says what is wrong as a list of [Problem].
package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// fold turns events into updates, and checks the result against what each feed says of itself. It does no I/O.
//
// A build reads what the stream has, and then follows it. Objects from before the build are unseen until
// an event names them, and are swept only once their feed is known to be whole. So a stream that was
// just purged or recreated does not empty the copy while its bridge fills it again.
type fold struct {
	selection log.Selection

	feeds   map[wire.Key]*Feed
	bridges map[string]*Bridge // by cluster
	// descriptions holds each source's newest.
	descriptions wire.Descriptions
	// sources holds each source that has had a feed in this build, even if that has closed and been forgotten.
	sources map[metSource]bool
	// unseen holds the version of each object that the copy has and this build has not met.
	unseen map[wire.Key]string
	// floors keeps out the objects that a hub still has from an origin's earlier life.
	floors map[wire.Key]event.Sequence
	// reached holds each feed's newest sequence in earlier builds, until this one has caught up.
	reached map[wire.Key]event.Sequence
	// following is set once the build has caught up. Before that, messages are missing by design, so nothing is an error.
	following bool
	// changed is set when more may have changed than objects. The fold's user clears it.
	changed bool
	updates []Update
}

type metSource struct {
	name         string
	perNamespace bool
}

// newFold starts from a copy that holds objects in the given versions.
func newFold(selection log.Selection, versions map[wire.Key]string) *fold {
	f := &fold{selection: selection, unseen: make(map[wire.Key]string, len(versions)), reached: map[wire.Key]event.Sequence{}}
	maps.Copy(f.unseen, versions)
	f.build(nil)
	return f
}

// build starts a build.
func (f *fold) build(floors map[wire.Key]event.Sequence) {
	for key, fd := range f.feeds {
		f.reached[key] = max(f.reached[key], fd.last, fd.lostUpTo)
		for name, r := range fd.objects {
			f.unseen[fd.keyOf(name)] = fd.version(r)
		}
	}
	f.feeds, f.bridges, f.sources = map[wire.Key]*Feed{}, map[string]*Bridge{}, map[metSource]bool{}
	f.descriptions, f.floors, f.following = wire.Descriptions{}, floors, false
}

// catchUp ends a build's first part: from here on, every message is expected.
func (f *fold) catchUp() {
	for key, reached := range f.reached {
		if fd := f.feeds[key]; fd != nil && fd.last != "" && fd.last < reached && !fd.resumedAfter(reached) {
			fd.lostUpTo = reached
		}
	}
	clear(f.reached)
	f.following = true
}

// apply folds one event. An error means that the copy must be built again.
func (f *fold) apply(e *wire.Event) error {
	f.noteBridge(e)
	if e.Description != nil {
		f.descriptions[e.Feed], f.changed = []wire.Described{{Description: *e.Description, Stored: e.At}}, true
	}
	known := e.IsObject() || e.Marker != nil || e.Checkpoint != nil
	fd := f.feeds[e.Feed]
	if fd == nil && !known {
		return nil
	}
	if fd == nil {
		fd = &Feed{Key: e.Feed, Source: e.Source, Phase: Unlisted, objects: map[objectName]record{}}
		f.feeds[e.Feed], f.changed = fd, true
		f.sources[metSource{e.Feed.Source, e.Feed.Namespace != ""}] = true
	}
	if e.Offset <= fd.Offset {
		return nil // A build that read this feed by itself has been here.
	}
	if e.Sequence != "" && f.following && fd.last != "" {
		if e.Sequence <= fd.last {
			return nil
		}
		if f.selection.SeesAll(fd.Key) && !follows(fd.last, e.Sequence) {
			return fmt.Errorf("feed %s has a hole: %s came after %s", fd.Source, e.Sequence, fd.last)
		}
	}
	if f.following && fd.repeats(e) {
		return nil
	}
	if e.Sequence != "" {
		fd.last = e.Sequence
	}
	if !known {
		return nil
	}
	fd.Count, fd.stated, fd.Heard, fd.Stored, fd.Offset = e.Count, e.Digest, e.Time, e.At, e.Offset
	fd.header = e.FeedHeader
	switch {
	case e.Type.Puts():
		f.put(fd, e)
	case e.Type == event.TypeDeleted:
		f.remove(Update{Action: Deleted, Key: e.Key, Event: e})
	case e.Type == event.TypeReleased:
		f.remove(Update{Action: Released, Key: e.Key, Event: e})
	case e.Marker != nil:
		f.mark(fd, e)
	default:
		fd.Checkpoint, fd.checkpointed, fd.writer = *e.Checkpoint, e.Offset, epochOf(e.ID)
	}
	if fd.lostUpTo != "" && (fd.last >= fd.lostUpTo || fd.resumedAfter(fd.lostUpTo)) {
		fd.lostUpTo, f.changed = "", true
	}
	return f.check(fd, e)
}

// follows reports whether next comes right after last in a feed.
func follows(last, next event.Sequence) bool { return wire.Counter(next) == wire.Counter(last)+1 }

// epochOf reads the epoch that starts a message's id or sequence.
func epochOf(id string) uint64 {
	digits, _, _ := strings.Cut(id, "-")
	epoch, _ := strconv.ParseUint(digits, 10, 64)
	return epoch
}

func (f *fold) noteBridge(e *wire.Event) {
	b := f.bridges[e.Feed.Cluster]
	if b == nil {
		b = new(Bridge)
		f.bridges[e.Feed.Cluster] = b
	}
	if e.Time.After(b.Heard) {
		b.Heard = e.Time
	}
	// A hub that copies a cluster again brings the heartbeats of earlier writers again.
	if e.Heartbeat != nil && (e.Origin == 0 || e.Heartbeat.Epoch >= b.Epoch) {
		b.Heartbeat, b.Beat, f.changed = *e.Heartbeat, e.At, true
	}
}

// check moves a feed to its next phase. A difference that a build has just found is the stream's own,
// so another build would not help: the feed then waits for its next resync.
func (f *fold) check(fd *Feed, e *wire.Event) error {
	before, seesAll := fd.Phase, f.selection.SeesAll(fd.Key)
	fd.Phase = fd.phaseAfter(e, seesAll)
	differs := fd.Phase == Whole && seesAll && !fd.matches()
	if differs || fd.Phase == Whole && fd.bodiless > 0 {
		fd.Phase = Lacking
	}
	f.changed = f.changed || !e.IsObject() || fd.Phase != before
	if differs && f.following && (before == Whole || e.Type == event.TypeResyncEnd) {
		return fmt.Errorf("feed %s has count %d and digest %s, but the copy has %d and %s", fd.Source, fd.Count, fd.stated, len(fd.objects), fd.digest)
	}
	return nil
}

// step folds an event, and passes it on unless it is a repeat or belongs to no feed.
func (f *fold) step(e *wire.Event, step Step) error {
	before := f.feeds[e.Feed]
	repeat := before != nil && e.Offset <= before.Offset
	err := f.apply(e)
	if fd := f.feeds[e.Feed]; repeat || fd == nil || fd.Offset != e.Offset {
		return err
	}
	// The fold counts on its updates being passed on, also those of an event that shows it to be wrong.
	return cmp.Or(step(e, f.take()), err)
}

func (f *fold) outline() Outline {
	feeds := slices.SortedFunc(maps.Values(f.feeds), func(a, b *Feed) int { return a.Key.Compare(b.Key) })
	return Outline{Feeds: feeds, Bridges: f.bridges, Descriptions: f.descriptions}
}
