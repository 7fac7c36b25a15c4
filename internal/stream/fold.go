package stream

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// fold turns events into updates, and checks the result against what each feed says of itself. It does no I/O.
//
// A build reads what the stream has, and then follows it. Objects from before the build are unseen until
// an event names them, and are swept only once their feed is known to be whole. So a stream that was
// just purged or recreated does not empty the copy while its bridge fills it again.
type fold struct {
	selection Selection

	feeds   map[Key]*Feed
	bridges map[string]*Bridge // by cluster
	// sources holds each source that has had a feed in this build, even if that has closed and been forgotten.
	sources map[metSource]bool
	// unseen holds the version of each object that the copy has and this build has not met.
	unseen map[Key]string
	// floors keeps out the objects that a hub still has from an origin's earlier life.
	floors map[Key]event.Sequence
	// reached holds each feed's newest sequence in earlier builds, until this one has caught up.
	reached map[Key]event.Sequence
	// following is set once the build has caught up. Before that, messages are missing by design, so nothing is an error.
	following bool
	// healthChanged is set when more may have changed than objects. The fold's user clears it.
	healthChanged bool
	updates       []Update
}

type metSource struct {
	name         string
	perNamespace bool
}

// newFold starts from a copy that holds objects in the given versions.
func newFold(selection Selection, versions map[Key]string) *fold {
	f := &fold{selection: selection, unseen: make(map[Key]string, len(versions)), reached: map[Key]event.Sequence{}}
	maps.Copy(f.unseen, versions)
	f.build(nil)
	return f
}

// build starts a build.
func (f *fold) build(floors map[Key]event.Sequence) {
	for key, fd := range f.feeds {
		f.reached[key] = max(f.reached[key], fd.last, fd.owed)
		for name, r := range fd.objects {
			f.unseen[fd.keyOf(name)] = fd.version(r)
		}
	}
	f.feeds, f.bridges, f.sources = map[Key]*Feed{}, map[string]*Bridge{}, map[metSource]bool{}
	f.floors, f.following = floors, false
}

// catchUp ends a build's first part: from here on, every message is expected.
func (f *fold) catchUp() {
	for key, reached := range f.reached {
		if fd := f.feeds[key]; fd != nil && fd.last != "" && fd.last < reached && !fd.resumedAfter(reached) {
			fd.owed = reached
		}
	}
	clear(f.reached)
	f.following = true
}

// apply folds one event. An error means that the copy must be built again.
func (f *fold) apply(e *Event) error {
	f.noteBridge(e)
	known := e.IsObject() || e.Marker != nil || e.Checkpoint != nil
	fd := f.feeds[e.Feed]
	if fd == nil && !known {
		return nil
	}
	if fd == nil {
		fd = &Feed{Key: e.Feed, Source: e.Source, Phase: Unlisted, objects: map[objectName]record{}}
		f.feeds[e.Feed], f.healthChanged = fd, true
		f.sources[metSource{e.Feed.Source, e.Feed.Namespace != ""}] = true
	}
	if e.Place <= fd.Place {
		return nil // A build that read this feed by itself has been here.
	}
	if e.Sequence != "" && f.following && fd.last != "" {
		if e.Sequence <= fd.last {
			return nil
		}
		if f.selection.seesAll(fd.Key) && !follows(fd.last, e.Sequence) {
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
	fd.Count, fd.stated, fd.Heard, fd.Stored, fd.Place = e.Count, e.Digest, e.Time, e.At(), e.Place
	fd.state = e.state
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
		fd.Checkpoint, fd.checkpointed, fd.writer = *e.Checkpoint, e.Place, epochOf(e.ID)
	}
	if fd.owed != "" && (fd.last >= fd.owed || fd.resumedAfter(fd.owed)) {
		fd.owed, f.healthChanged = "", true
	}
	return f.check(fd, e)
}

// follows reports whether next comes right after last in a feed.
func follows(last, next event.Sequence) bool { return counterOf(next) == counterOf(last)+1 }

func counterOf(sequence event.Sequence) uint64 {
	_, counter, _ := sequence.Split()
	return counter
}

// epochOf reads the epoch that starts a message's id or sequence.
func epochOf(id string) uint64 {
	digits, _, _ := strings.Cut(id, "-")
	epoch, _ := strconv.ParseUint(digits, 10, 64)
	return epoch
}

func (f *fold) noteBridge(e *Event) {
	b := f.bridges[e.Feed.Cluster]
	if b == nil {
		b = new(Bridge)
		f.bridges[e.Feed.Cluster] = b
	}
	if e.Time.After(b.Heard) {
		b.Heard = e.Time
	}
	// A hub that copies a cluster again brings the heartbeats of earlier writers again.
	if e.Heartbeat != nil && (!e.Copied || e.Heartbeat.Epoch >= b.Epoch) {
		b.Heartbeat, b.Beat = *e.Heartbeat, e.At()
	}
}

// check moves a feed to its next phase. A difference that a build has just found is the stream's own,
// so another build would not help: the feed then waits for its next resync.
func (f *fold) check(fd *Feed, e *Event) error {
	before, seesAll := fd.Phase, f.selection.seesAll(fd.Key)
	fd.Phase = fd.phaseAfter(e, seesAll)
	differs := fd.Phase == Whole && seesAll && !fd.matches()
	if differs || fd.Phase == Whole && fd.bodiless > 0 {
		fd.Phase = Lacking
	}
	f.healthChanged = f.healthChanged || !e.IsObject() || fd.Phase != before
	if differs && f.following && (before == Whole || e.Type == event.TypeResyncEnd) {
		return fmt.Errorf("feed %s has count %d and digest %s, but the copy has %d and %s", fd.Source, fd.Count, fd.stated, len(fd.objects), fd.digest)
	}
	return nil
}

func (f *fold) sortedFeeds() []*Feed {
	return slices.SortedFunc(maps.Values(f.feeds), func(a, b *Feed) int { return a.Key.Compare(b.Key) })
}
