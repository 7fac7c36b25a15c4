package stream

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Event is a decoded message.
type Event struct {
	// Envelope's Data is whole, also if it came in parts.
	event.Envelope
	// ObjectData is set on object events. Parts is nil, unless the stream has lost a part; then Object is empty.
	event.ObjectData
	// One of these is set on a message of its type.
	Marker     *event.Marker
	Checkpoint *event.Checkpoint
	Heartbeat  *event.Heartbeat

	// Feed has no Name, and no Namespace if the feed covers all. On a heartbeat it has only a Cluster.
	Feed Key
	// Key names the object. On any other message it equals Feed.
	Key Key
	// Address is the NATS subject. Place and Stored say where and when the stream stored the message.
	Address string
	Place   uint64
	Stored  time.Time
	// Copied is set if the stream is a hub, which has the message from another. See [Event.At].
	Copied bool
	// Count and Digest are what the feed held after this message. Count is -1 if the message does not say.
	Count  int
	Digest event.Digest
	// Fingerprint stands for the config under which a feed published the message. See [Descriptions.Of].
	Fingerprint string
	// Initial marks what a subscription from the current state found at its start.
	Initial bool

	// state is the Kubewake-Feed header.
	state feedState
}

// IsObject reports whether the event puts or removes an object.
func (e *Event) IsObject() bool { return e.Type.Puts() || e.Type.Removes() }

// ChangeID identifies a change by the object's own versions, and so is the same if the bridge publishes the change again.
func (e *Event) ChangeID() string {
	// A delete is known by its UID alone: one that was inferred has another version than one that was seen.
	identity, content := []string{"deleted", e.Ref.UID}, []byte(nil)
	switch {
	case !e.IsObject():
		identity = []string{e.Source, e.ID}
	case e.Type.Puts():
		// Content counts, since a new default in a schema changes an object at the same version.
		identity, content = []string{"put", e.Ref.UID, e.Ref.ResourceVersion}, e.Object
	case e.Type == event.TypeReleased || e.Ref.UID == "":
		identity = []string{string(e.Type), e.Ref.UID, e.Ref.ResourceVersion}
	}
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q", []string{e.Key.Cluster, e.Key.Source, e.Key.Namespace, e.Key.Name}, identity)
	sum.Write(content)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func (e *Event) isMarker() bool {
	return e.Type == event.TypeResyncBegin || e.Type == event.TypeResyncEnd
}
