package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
	"github.com/kubewake/kubewake/internal/stream/control"
)

// silentAfter allows a moment more than three heartbeats.
const silentAfter = stream.BridgeSilence + 5*time.Second

// WriterState says whether a bridge is writing to the stream.
type WriterState string

// The states of the writer.
const (
	WriterRunning WriterState = "running"
	// WriterStopped has shut down cleanly.
	WriterStopped WriterState = "stopped"
	// WriterDown has gone without a last heartbeat.
	WriterDown WriterState = "down"
)

// Writer is the bridge that answers, or else the one that wrote the last heartbeat.
type Writer struct {
	State     WriterState `json:"state"`
	Instance  string      `json:"instance,omitempty"`
	Version   string      `json:"version,omitempty"`
	Epoch     string      `json:"epoch,omitempty"`
	ClusterID string      `json:"clusterId,omitempty"`
	// Heartbeat is zero if the stream holds none.
	Heartbeat   time.Time       `json:"heartbeat,omitzero"`
	Error       string          `json:"error,omitempty"`
	Waiting     []event.Waiting `json:"waiting,omitempty"`
	Warnings    []string        `json:"warnings,omitempty"`
	ReloadError string          `json:"reloadError,omitempty"`
}

func writerOf(beat event.Heartbeat, stored time.Time) Writer {
	w := Writer{WriterRunning, beat.Instance, beat.Version, beat.Epoch, beat.ClusterID, stored, beat.Error, beat.Waiting, beat.Warnings, beat.ReloadError}
	if beat.Stopped {
		w.State = WriterStopped
	}
	return w
}

// lastWriter takes the last heartbeat at its word.
func (s *Session) lastWriter() Writer {
	bridge := s.Outline.Bridges[s.Reader.Cluster]
	if bridge == nil || bridge.Beat.IsZero() {
		return Writer{State: WriterDown}
	}
	return writerOf(bridge.Heartbeat, bridge.Beat)
}

// Writer says who writes, and whether it is still there.
//
// It asks the bridge to resync a source that cannot exist. No listener shows a crash at once, and an answer
// shows a bridge whose heartbeats NATS does not store. For a user who may not ask, heartbeats decide.
func (s *Session) Writer(ctx context.Context) Writer {
	w := s.lastWriter()
	// A hub, or a mirror with its lack of subjects, has no way to the bridge.
	reply, err := control.ResyncReply{}, errors.ErrUnsupported
	if len(s.Info.Config.Subjects) > 0 && !s.onHub() {
		reply, err = s.ask(ctx, hintTimeout, control.ResyncRequest{Source: event.TokenBridge})
	}
	switch {
	case err == nil && reply.Writer != nil:
		reply.Writer.ClusterID = cmp.Or(reply.Writer.ClusterID, w.ClusterID)
		return writerOf(*reply.Writer, w.Heartbeat)
	case err == nil:
		w.State = WriterRunning
	case w.State == WriterRunning && (errors.Is(err, nats.ErrNoResponders) || s.Info.TimeStamp.Sub(w.Heartbeat) > silentAfter):
		w.State = WriterDown
	}
	return w
}

func (s *Session) ask(ctx context.Context, timeout time.Duration, request control.ResyncRequest) (control.ResyncReply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return control.Ask(ctx, s.Reader.Stream.JS.Conn(), s.requestSubject(), request)
}

func (s *Session) requestSubject() string {
	return control.ResyncSubject(s.Reader.Prefix, s.Reader.Cluster)
}
