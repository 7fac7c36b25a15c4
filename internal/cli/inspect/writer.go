package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream/control"
)

// silentAfter is three missed heartbeats.
const silentAfter = 95 * time.Second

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

// Writer is the bridge that wrote the last heartbeat.
type Writer struct {
	State     WriterState `json:"state"`
	Instance  string      `json:"instance,omitempty"`
	Version   string      `json:"version,omitempty"`
	Epoch     string      `json:"epoch,omitempty"`
	ClusterID string      `json:"clusterId,omitempty"`
	// Heartbeat is zero if the stream holds none.
	Heartbeat time.Time       `json:"heartbeat,omitzero"`
	Error     string          `json:"error,omitempty"`
	Waiting   []event.Waiting `json:"waiting,omitempty"`
}

// Writer says who writes, and whether it is still there.
func (s *Stream) Writer(ctx context.Context) (Writer, error) {
	w, err := s.lastWriter(ctx)
	if err != nil || w.State != WriterRunning {
		return w, err
	}
	info, err := s.info(ctx)
	if err != nil {
		return w, err
	}
	// Both times are the server's. A hub's stream has no subjects, and no way to the bridge.
	if info.TimeStamp.Sub(w.Heartbeat) > silentAfter || len(info.Config.Subjects) > 0 && s.nobodyListens(ctx) {
		w.State = WriterDown
	}
	return w, nil
}

// lastWriter takes the last heartbeat at its word.
func (s *Stream) lastWriter(ctx context.Context) (Writer, error) {
	m, err := s.last(ctx, s.heartbeatSubject())
	if m == nil {
		return Writer{State: WriterDown}, err
	}
	_, beat, err := decode[event.Heartbeat](m)
	if err != nil {
		return Writer{}, err
	}
	w := Writer{WriterRunning, beat.Instance, beat.Version, beat.Epoch, beat.ClusterID, m.stored, beat.Error, beat.Waiting}
	if beat.Stopped {
		w.State = WriterStopped
	}
	return w, nil
}

// nobodyListens notices a crash at once, which heartbeats cannot. It asks to resync a source
// that cannot exist. A user who may not ask learns nothing, and heartbeats decide.
func (s *Stream) nobodyListens(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	_, err := s.ask(ctx, control.ResyncRequest{Source: event.TokenBridge})
	return errors.Is(err, nats.ErrNoResponders)
}

func (s *Stream) ask(ctx context.Context, request control.ResyncRequest) (reply control.ResyncReply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	answer, err := s.nc.RequestWithContext(ctx, control.ResyncSubject(s.prefix, s.cluster), body)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(answer.Data, &reply)
	return reply, err
}
