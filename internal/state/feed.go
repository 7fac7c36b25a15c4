package state

import (
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Phase is how much of a feed a fold has.
type Phase string

// The phases. A begin marker leads to Resyncing from any other. Outside a resync, each
// message of a listed feed leads to Whole or Lacking, by its count and digest.
const (
	// Unlisted means that no finished list has been seen.
	Unlisted Phase = "unlisted"
	// Resyncing means that a begin marker has no end yet.
	Resyncing Phase = "resyncing"
	// Whole means that the fold has all that the feed has, as far as the selection can tell.
	Whole Phase = "whole"
	// Lacking means that the stream has lost something that the feed has.
	Lacking Phase = "lacking"
	// Closed means that the feed has ended, and has no objects.
	Closed Phase = "closed"
)

// Feed is what a fold knows of one feed.
type Feed struct {
	Key wire.Key
	// Source names the feed as an event's envelope does.
	Source string
	Phase  Phase
	// Checkpoint is the newest one. Its State is empty if there is none.
	event.Checkpoint
	// Resync is the newest marker, or nil.
	Resync *Resync
	// Count is how many objects the feed itself last said that it has.
	Count int
	// Heard, Stored and Offset are the event time, the [wire.Record.At] and the offset of its newest message.
	Heard, Stored time.Time
	Offset        uint64

	// header is the feed's state as its newest message has it.
	header string
	// stated is the digest that came with Count.
	stated event.Digest
	// objects are those that the fold has. digest covers them all, and bodiless counts those whose parts are lost.
	objects  map[objectName]record
	digest   event.Digest
	bodiless int
	// last is the newest sequence, or empty before the first numbered message.
	last event.Sequence
	// checkpointed is the offset of Checkpoint, and writer the epoch that wrote it.
	checkpointed, writer uint64
	// lostUpTo is a sequence that an earlier build had reached and this one has not: the stream went back in time.
	// It is empty again once a later writer has taken the feed forward.
	lostUpTo event.Sequence
}

// Resync is a marker.
type Resync struct {
	event.Marker
	// Finished tells an end marker from a begin.
	Finished bool
	Stored   time.Time
	Offset   uint64
}

type objectName struct{ namespace, name string }

// record is what a fold remembers of an object. Its body is with the fold's user.
type record struct {
	sequence event.Sequence
	digest   event.Digest
	bodiless bool
}

// Objects returns how many of the feed's objects the fold has.
func (fd *Feed) Objects() int { return len(fd.objects) }

// Header returns the feed's state after its newest message.
func (fd *Feed) Header() wire.FeedState {
	state, _ := wire.ParseFeed(fd.header)
	return state
}

func (fd *Feed) keyOf(name objectName) wire.Key {
	return wire.Key{Cluster: fd.Key.Cluster, Source: fd.Key.Source, Namespace: name.namespace, Name: name.name}
}

// version is opaque to a store. A sequence alone is not enough, since two feeds can have the same object one after the other.
func (fd *Feed) version(r record) string { return fd.Source + "/" + string(r.sequence) }

// matches reports whether the fold has exactly the objects that the feed says it has.
func (fd *Feed) matches() bool { return fd.Count == len(fd.objects) && fd.stated == fd.digest }

// starting reports whether the feed's bridge may be about to find that the stream has lost something.
func (fd *Feed) starting() bool {
	ended := fd.Resync != nil && fd.Resync.Finished && fd.Resync.Offset > fd.checkpointed
	return !ended && (fd.State == event.StateResuming || fd.State == event.StateListing)
}

// resumedAfter reports whether the feed is being watched by a later writer than that of a sequence.
func (fd *Feed) resumedAfter(sequence event.Sequence) bool {
	return fd.State == event.StateWatching && fd.writer > epochOf(string(sequence))
}

// repeats reports whether an event is an old checkpoint that was copied a second time. Its count would be that of long ago.
func (fd *Feed) repeats(e *wire.Event) bool {
	return e.Origin != 0 && e.Checkpoint != nil && e.Time.Before(fd.Heard) && epochOf(e.ID) <= max(fd.writer, epochOf(string(fd.last)))
}

// phaseAfter returns the phase that a message leads to, where Whole stands for "listed, and to be checked".
func (fd *Feed) phaseAfter(e *wire.Event, seesAll bool) Phase {
	switch {
	case e.Type == event.TypeResyncBegin:
		return Resyncing
	case e.Type == event.TypeResyncEnd && e.Marker.Reason == event.ReasonClosed, e.Checkpoint != nil && e.Checkpoint.State == event.StateClosed:
		return Closed
	case e.Type == event.TypeResyncEnd, fd.Phase == Lacking:
		return Whole
	case e.Checkpoint == nil || fd.Phase == Resyncing || fd.Phase == Whole:
		return fd.Phase
	case e.Checkpoint.State == event.StateWatching && seesAll:
		// Markers can age out before the rest. Then only a reader that can check the digest knows that it has all.
		return Whole
	}
	return Unlisted
}

// Bridge is what is known of a cluster's writer.
type Bridge struct {
	// Heartbeat is the newest one, and Beat its [wire.Record.At]. Both are zero if there is none.
	event.Heartbeat
	Beat time.Time
	// Heard is the latest time in any of the cluster's messages.
	Heard time.Time
	// Down means that it has gone without a last heartbeat. Only [View.Bridge] sets it.
	Down bool
}
