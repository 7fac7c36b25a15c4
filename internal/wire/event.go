package wire

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
)

// Record says where and when a log stored a message.
type Record struct {
	// Offset is its number in the log. JetStream calls that the stream sequence.
	Offset uint64
	// Stored is by the log's clock.
	Stored time.Time
	// At is what a time is compared with. It is Stored, unless the log copied the message from another: then it is the event's own time.
	At time.Time
	// Origin is its offset in the log that it was copied from, or zero. A copy may come a second time.
	Origin uint64
	// Summary marks a message that a log has kept of its earlier part, because the state at its start needs it. Those around it are gone.
	Summary bool
}

// Message is a stored message.
type Message struct {
	*nats.Msg
	Record
}

// Bare returns a message that has no header and no record.
func Bare(subject string, body []byte) Message {
	return Message{Msg: &nats.Msg{Subject: subject, Data: body}}
}

// Event is a decoded message.
type Event struct {
	Record
	// Envelope's Data is whole, also if it came in parts.
	event.Envelope
	// ObjectData is set on object events. Parts is nil, unless the log has lost a part; then Object is empty.
	event.ObjectData
	// One of these is set on a message of its type.
	Marker      *event.Marker
	Checkpoint  *event.Checkpoint
	Heartbeat   *event.Heartbeat
	Description *event.Description

	// Feed has no Name, and no Namespace if the feed covers all. On a heartbeat it has only a Cluster.
	Feed Key
	// Key names the object. On any other message it equals Feed.
	Key Key
	// Address is the NATS subject.
	Address string
	// Count and Digest are what the feed held after this message. Count is -1 if the message does not say.
	Count  int
	Digest event.Digest
	// FeedHeader is what [Event.State] reads.
	FeedHeader string
	// Initial marks what a subscription from the current state found at its start.
	Initial bool
}

// IsObject reports whether the event puts or removes an object.
func (e *Event) IsObject() bool { return e.Type.Puts() || e.Type.Removes() }

// State returns the feed's state after the event, as far as it can be read.
func (e *Event) State() FeedState {
	state, _ := ParseFeed(e.FeedHeader)
	return state
}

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

// Key names an object, or with no Name a feed. Its fields are plain names, not subject tokens.
type Key struct {
	Cluster, Source, Namespace, Name string
}

// Compare orders keys by their fields, from the cluster to the name.
func (k Key) Compare(other Key) int {
	return cmp.Or(strings.Compare(k.Cluster, other.Cluster), strings.Compare(k.Source, other.Source),
		strings.Compare(k.Namespace, other.Namespace), strings.Compare(k.Name, other.Name))
}

// FeedName is "source", or "source in namespace".
func (k Key) FeedName() string {
	if k.Namespace == "" {
		return k.Source
	}
	return k.Source + " in " + k.Namespace
}

// OfSource returns the key of the source, which is also that of its feed for all namespaces.
func (k Key) OfSource() Key { return Key{Cluster: k.Cluster, Source: k.Source} }

// Feeds returns the two feeds that can hold an object: that of its namespace, and that of all.
func (k Key) Feeds() [2]Key {
	return [2]Key{{Cluster: k.Cluster, Source: k.Source, Namespace: k.Namespace}, k.OfSource()}
}

// Name spells a subject token as users do. A token that was cut stays as it is.
func Name(token string) string {
	if name, ok := event.Unescape(token); ok {
		return name
	}
	return token
}

// Counter returns a sequence's counter.
func Counter(sequence event.Sequence) uint64 {
	_, counter, _ := sequence.Split()
	return counter
}
