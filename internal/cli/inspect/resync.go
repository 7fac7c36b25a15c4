package inspect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/stream/control"
)

const askTimeout = 5 * time.Second

// Resynced is a feed's end marker.
type Resynced struct {
	Source    string `json:"source"`
	Namespace string `json:"namespace,omitempty"`
	event.Marker
}

// Resync asks the bridge for a resync and returns the end markers as they came, also with an error.
// It waits until ctx ends. failing is told of each feed that holds it up.
func (s *Stream) Resync(ctx context.Context, request control.ResyncRequest, failing func(feed, problem string)) ([]Resynced, error) {
	w := resyncWait{full: request.Full, failing: failing, pending: map[feedID]event.Sequence{}, done: []Resynced{}}
	info, err := s.info(ctx)
	if err != nil {
		return w.done, err
	}
	feeds, err := s.feeds(ctx, request.Source)
	if err != nil {
		return w.done, err
	}
	accepted, err := s.request(ctx, request)
	if err != nil {
		return w.done, err
	}
	writer, err := s.lastWriter(ctx)
	if err != nil {
		return w.done, err
	}
	w.epoch = writer.Epoch
	for _, p := range accepted {
		id := feedID{p.Source, p.Scope}
		w.pending[id] = p.After
		if feed := feeds[id]; feed != nil && feed.State == event.StateFailing {
			failing(id.String(), feed.Error)
		}
	}
	source := orAll(request.Source)
	filters := []string{s.subject(source, "*", event.TokenResync), s.subject(source, "*", event.TokenCheckpoint), s.heartbeatSubject()}
	if err := s.scan(ctx, span{filters: filters, from: info.State.LastSeq + 1, until: forever}, w.see); err != nil {
		var names []string
		for id := range w.pending {
			names = append(names, id.String())
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return w.done, fmt.Errorf("no end marker from %s: %w", list(names), err)
	}
	return w.done, nil
}

func (s *Stream) request(ctx context.Context, request control.ResyncRequest) ([]control.Pending, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := s.ask(ctx, request)
	subject := control.ResyncSubject(s.prefix, s.cluster)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, fmt.Errorf("no bridge of cluster %q listens on %s; start `kubewake run`", s.cluster, subject)
	case err != nil:
		return nil, fmt.Errorf("no answer from the bridge on %s: %w", subject, natsconn.Explain(s.nc, err))
	case reply.Error != "":
		return nil, fmt.Errorf("the bridge refused: %s", reply.Error)
	case len(reply.Feeds) == 0:
		return nil, errors.New("the bridge has no feed to resync; see `kubewake status`")
	}
	return reply.Feeds, nil
}

func (id feedID) String() string { return FeedName(Name(id.source), namespaceOf(id.scope)) }

// resyncWait ticks off the feeds that accepted a request.
type resyncWait struct {
	full    bool
	epoch   string
	failing func(feed, problem string)
	pending map[feedID]event.Sequence
	done    []Resynced
}

func (w *resyncWait) see(m *message) error {
	id := feedID{m.subject.Source, m.subject.Namespace}
	after, waiting := w.pending[id]
	switch m.kind() {
	case event.TypeHeartbeat:
		_, beat, err := decode[event.Heartbeat](m)
		if err == nil && (beat.Epoch > w.epoch || beat.Epoch == w.epoch && beat.Stopped) {
			return errors.New("the bridge stopped or was replaced first; ask again")
		}
	case event.TypeCheckpoint:
		if _, checkpoint, err := decode[event.Checkpoint](m); err == nil && waiting && checkpoint.State == event.StateFailing {
			w.failing(id.String(), checkpoint.Error)
		}
	case event.TypeResyncEnd:
		_, marker, err := decode[event.Marker](m)
		if err == nil && waiting && marker.Resync > after && (!w.full || marker.Mode == event.ModeFull) {
			w.done = append(w.done, Resynced{Name(id.source), namespaceOf(id.scope), marker})
			delete(w.pending, id)
		}
	}
	if len(w.pending) == 0 {
		return errEnough
	}
	return nil
}
