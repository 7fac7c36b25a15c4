package jetstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
)

// This file is the protocol by which commands ask the running bridge for something.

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

// Ask sends a request to the selected cluster's bridge.
func (s *Stream) Ask(ctx context.Context, selection log.Selection, timeout time.Duration, request ResyncRequest) (reply ResyncReply, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	subject := ResyncSubject(selection.Prefix, selection.Cluster)
	body, _ := json.Marshal(request) // never fails
	answer, err := s.JS.Conn().RequestWithContext(ctx, subject, body)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return reply, fmt.Errorf("%w on %s for cluster %q; start `kubewake run`", log.ErrNoWriter, subject, selection.Cluster)
	case err != nil:
		return reply, fmt.Errorf("no answer from the bridge on %s: %w", subject, Explain(s.JS.Conn(), subject, err))
	}
	err = json.Unmarshal(answer.Data, &reply)
	return reply, err
}

// Ping implements [log.Log]. It asks for a resync of a source that cannot exist.
func (s *Stream) Ping(ctx context.Context, selection log.Selection) (event.Heartbeat, error) {
	// A hub, or a mirror with its lack of subjects, has no way to the bridge.
	if info, err := s.StreamInfo(ctx); err != nil || isHub(info) || len(info.Config.Subjects) == 0 {
		return event.Heartbeat{}, cmp.Or(err, errors.ErrUnsupported)
	}
	reply, err := s.Ask(ctx, selection, time.Second, ResyncRequest{Source: event.TokenBridge})
	if reply.Writer == nil {
		return event.Heartbeat{}, cmp.Or(err, errors.ErrUnsupported)
	}
	return *reply.Writer, nil
}
