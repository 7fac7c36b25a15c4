// Package control is the protocol by which commands ask the running bridge for something.
package control

import (
	"context"
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
)

// ResyncSubject is where the writer answers resync requests. No prefix has capitals,
// so it lies outside every stream, and NATS permissions alone decide who may ask.
func ResyncSubject(prefix, cluster string) string {
	return "KUBEWAKE." + prefix + "." + cluster + ".resync"
}

// ResyncRequest asks for a resync.
type ResyncRequest struct {
	// Source is a subject token. Empty means every source.
	Source string `json:"source,omitempty"`
	Full   bool   `json:"full,omitempty"`
}

// ResyncReply lists the feeds that will resync, each as soon as it is watching.
type ResyncReply struct {
	Feeds []Pending `json:"feeds,omitempty"`
	Error string    `json:"error,omitempty"`
	// Writer is the heartbeat that the bridge would write now. It tells what a stream that stores nothing cannot.
	Writer *event.Heartbeat `json:"writer,omitempty"`
}

// Pending is a feed that accepted a request. The first end marker whose resync id
// is above After, and that is full if the request was, answers it.
type Pending struct {
	Source string         `json:"source"`
	Scope  string         `json:"scope"`
	After  event.Sequence `json:"after"`
}

// Ask sends a request to the bridge that listens on subject.
func Ask(ctx context.Context, conn *nats.Conn, subject string, request ResyncRequest) (reply ResyncReply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	answer, err := conn.RequestWithContext(ctx, subject, body)
	if err != nil {
		return reply, stream.Explain(conn, subject, err)
	}
	err = json.Unmarshal(answer.Data, &reply)
	return reply, err
}
