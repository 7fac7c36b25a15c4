// Package event is kubewake's message contract as Go: event types, payloads,
// subjects, headers and the feed digest. It uses only the standard library.
package event

import (
	"encoding/json"
	"time"
)

// ContentType is the Content-Type header of every message.
const ContentType = "application/cloudevents+json"

// Headers that subscribers may read without parsing a body.
const (
	// HeaderType repeats the event's type.
	HeaderType = "Kubewake-Type"
	// HeaderCount is the feed's number of live objects after this message.
	HeaderCount = "Kubewake-Count"
	// HeaderDigest is the feed's [Digest] after this message.
	HeaderDigest = "Kubewake-Digest"
)

// Type is an event's CloudEvents type. Subscribers ignore types that they do not know.
type Type string

// The event types.
const (
	TypeSnapshot    Type = "io.kubewake.object.snapshot"
	TypeAdded       Type = "io.kubewake.object.added"
	TypeModified    Type = "io.kubewake.object.modified"
	TypeDeleted     Type = "io.kubewake.object.deleted"
	TypeReleased    Type = "io.kubewake.object.released"
	TypeResyncBegin Type = "io.kubewake.resync.begin"
	TypeResyncEnd   Type = "io.kubewake.resync.end"
	TypePart        Type = "io.kubewake.feed.part"
	TypeCheckpoint  Type = "io.kubewake.feed.checkpoint"
	TypeHeartbeat   Type = "io.kubewake.bridge.heartbeat"
)

// Puts reports whether an event of this type sets an object's state.
func (t Type) Puts() bool { return t == TypeSnapshot || t == TypeAdded || t == TypeModified }

// Removes reports whether an event of this type takes an object out of its feed.
func (t Type) Removes() bool { return t == TypeDeleted || t == TypeReleased }

// Envelope is a message body: a CloudEvents 1.0 event in structured JSON.
type Envelope struct {
	SpecVersion string `json:"specversion"`
	// ID is never reused within a Source.
	ID string `json:"id"`
	// Source names the feed, "/<cluster>/<source>/<scope>", or is "/<cluster>" on a heartbeat.
	Source string `json:"source"`
	Type   Type   `json:"type"`
	// Subject is "<namespace>/<name>" or the name alone, with control characters percent-encoded.
	Subject string `json:"subject,omitempty"`
	// Time is when the bridge received the change.
	Time            time.Time `json:"time"`
	DataContentType string    `json:"datacontenttype,omitempty"`
	// Sequence is set on object events and markers.
	Sequence Sequence `json:"sequence,omitempty"`
	// Data is an [ObjectData], [Marker], [Checkpoint], [Heartbeat] or [Description], by Type.
	Data json.RawMessage `json:"data,omitempty"`
	// DataBase64 is a part's piece of a large event.
	DataBase64 []byte `json:"data_base64,omitempty"`
}
