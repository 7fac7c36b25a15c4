package consumer

import (
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Key names an object. Its fields are plain names, not subject tokens.
type Key struct {
	Cluster, Source, Namespace, Name string
}

// String returns "cluster/source/namespace/name", without the fields that are empty.
func (k Key) String() string {
	text := k.Cluster
	for _, field := range [...]string{k.Source, k.Namespace, k.Name} {
		if field != "" {
			text += "/" + field
		}
	}
	return text
}

// Event is a message of the stream.
type Event struct {
	// Envelope is the CloudEvent. Its Source names the feed, and its Data is whole, also if it came in parts.
	event.Envelope
	// ObjectData is set on object events. Parts is nil, unless the stream has lost a part; then Object is empty.
	event.ObjectData
	// Key names the object. On a marker or checkpoint it names the feed: it has no Name,
	// and no Namespace if the feed covers all. On a heartbeat it has only a Cluster.
	Key Key
	// Marker is set on resync.begin and resync.end.
	Marker *event.Marker
	// Checkpoint is set on feed.checkpoint.
	Checkpoint *event.Checkpoint
	// Heartbeat is set on bridge.heartbeat.
	Heartbeat *event.Heartbeat
	// Initial marks what a subscription from the current state found at its start. It is not news, whatever its type.
	Initial bool
}

// ChangeID is 32 hex digits that stand for the change itself: the object, its UID, its version and its content.
// It stays the same if the bridge publishes the change again under a new Sequence, as after the stream was restored
// from a backup, and a snapshot has the id of the change that it repeats. On other messages it stands for Source and ID.
func (e Event) ChangeID() string {
	return (&wire.Event{Envelope: e.Envelope, ObjectData: e.ObjectData, Key: wire.Key(e.Key)}).ChangeID()
}

func eventOf(e *wire.Event) Event {
	return Event{
		Envelope: e.Envelope, ObjectData: e.ObjectData, Key: Key(e.Key),
		Marker: e.Marker, Checkpoint: e.Checkpoint, Heartbeat: e.Heartbeat, Initial: e.Initial,
	}
}
