package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/stream"
	"github.com/kubewake/kubewake/internal/stream/control"
)

const askTimeout = 5 * time.Second

// Resynced is a feed's end marker.
type Resynced struct {
	Source    string `json:"source"`
	Namespace string `json:"namespace,omitempty"`
	event.Marker
}

// Resync asks the bridge for a resync of one source or of all, and prints the end markers that come within the time-out.
func (s *Session) Resync(ctx context.Context, typed string, full bool, timeout time.Duration) error {
	source, err := s.Source(typed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s, but the request stands; see `kubewake status`", timeout))
	defer cancel()
	w := resyncWait{Console: s.Console, full: full, pending: map[stream.Key]event.Sequence{}}
	accepted, err := s.request(ctx, source, full)
	if err != nil {
		return err
	}
	for _, p := range accepted {
		feed := stream.Key{Cluster: s.Reader.Cluster, Source: stream.Name(p.Source)}
		if p.Scope != event.TokenAll {
			feed.Namespace = stream.Name(p.Scope)
		}
		w.pending[feed] = p.After
		w.epoch, _, _ = strings.Cut(string(p.After), "-")
	}
	for _, feed := range s.Outline.Feeds {
		w.report(feed.Key, feed.Checkpoint)
	}
	err = s.Reader.Select(source, "").Subscribe(ctx, stream.Subscription{Start: stream.FromPlace(s.Info.State.LastSeq + 1), NoObjects: true}, w.see)
	if err != nil {
		var names []string
		for feed := range w.pending {
			names = append(names, feed.FeedName())
		}
		err = fmt.Errorf("no end marker from %s: %w", list(names), cmp.Or(context.Cause(ctx), err))
	}
	return cmp.Or(err, w.print())
}

func (s *Session) request(ctx context.Context, source string, full bool) ([]control.Pending, error) {
	request := control.ResyncRequest{Full: full}
	if source != "" {
		request.Source = event.Escape(source)
	}
	reply, err := s.ask(ctx, askTimeout, request)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil, fmt.Errorf("no bridge of cluster %q listens on %s; start `kubewake run`", s.Reader.Cluster, s.requestSubject())
	case err != nil:
		return nil, fmt.Errorf("no answer from the bridge on %s: %w", s.requestSubject(), err)
	case reply.Error != "":
		return nil, fmt.Errorf("the bridge refused: %s", reply.Error)
	case len(reply.Feeds) == 0:
		return nil, errors.New("the bridge has no feed to resync; see `kubewake status`")
	}
	return reply.Feeds, nil
}

// resyncWait ticks off the feeds that accepted a request.
type resyncWait struct {
	Console
	full bool
	// epoch is that of the writer that accepted it.
	epoch string
	// pending holds, for each feed that is still awaited, its sequence when it accepted.
	pending map[stream.Key]event.Sequence
	done    []Resynced
}

func (w *resyncWait) see(_ context.Context, e *stream.Event) error {
	after, waiting := w.pending[e.Feed]
	switch beat := e.Heartbeat; {
	case beat != nil && (beat.Epoch > w.epoch || beat.Epoch == w.epoch && beat.Stopped):
		return errors.New("the bridge stopped or was replaced first; ask again")
	case e.Checkpoint != nil:
		w.report(e.Feed, *e.Checkpoint)
	case waiting && e.Type == event.TypeResyncEnd && e.Marker.Resync > after && (!w.full || e.Marker.Mode == event.ModeFull):
		w.done = append(w.done, Resynced{e.Feed.Source, e.Feed.Namespace, *e.Marker})
		delete(w.pending, e.Feed)
	}
	if len(w.pending) == 0 {
		return stream.ErrEnough
	}
	return nil
}

func (w *resyncWait) report(feed stream.Key, checkpoint event.Checkpoint) {
	if _, waiting := w.pending[feed]; waiting && checkpoint.State == event.StateFailing {
		w.Notice(fmt.Sprintf("waiting for %s, which is failing: %s", feed.FeedName(), checkpoint.Error))
	}
}

func (w *resyncWait) print() error {
	if w.Format == JSON && len(w.done) > 0 {
		return render.JSON(w.Out, struct {
			Feeds []Resynced `json:"feeds"`
		}{w.done})
	}
	var rows [][]render.Cell
	for _, r := range w.done {
		rows = append(rows, render.Cells("resynced", stream.Key{Source: r.Source, Namespace: r.Namespace}.FeedName(), markerDetail(r.Marker)))
	}
	return w.Out.Table(rows)
}
