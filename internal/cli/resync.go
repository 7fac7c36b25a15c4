package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/wire"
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
	source, err := Source(s.Whole, typed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s, but the request stands; see `kubewake status`", timeout))
	defer cancel()
	w := resyncWait{Console: s.Console, full: full, pending: map[wire.Key]event.Sequence{}}
	accepted, err := s.request(ctx, source, full)
	if err != nil {
		return err
	}
	for _, p := range accepted {
		feed := wire.Key{Cluster: s.Whole.Cluster, Source: wire.Name(p.Source)}
		if p.Scope != event.TokenAll {
			feed.Namespace = wire.Name(p.Scope)
		}
		w.pending[feed] = p.After
		w.epoch, _, _ = strings.Cut(string(p.After), "-")
	}
	for _, feed := range s.Whole.Feeds {
		w.report(feed.Key, feed.Checkpoint)
	}
	markers := s.Whole.Select(source, "")
	markers.NoObjects = true
	err = markers.Follow(ctx, log.Start{Offset: s.Whole.End + 1}, w.see)
	if err != nil {
		var names []string
		for feed := range w.pending {
			names = append(names, feed.FeedName())
		}
		err = fmt.Errorf("no end marker from %s: %w", strings.Join(slices.Sorted(slices.Values(names)), ", "), cmp.Or(context.Cause(ctx), err))
	}
	return cmp.Or(err, w.print())
}

func (s *Session) request(ctx context.Context, source string, full bool) ([]jslog.Pending, error) {
	request := jslog.ResyncRequest{Full: full}
	if source != "" {
		request.Source = event.Escape(source)
	}
	reply, err := s.Stream.Ask(ctx, s.Whole.Selection, askTimeout, request)
	switch {
	case err != nil:
		return nil, err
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
	pending map[wire.Key]event.Sequence
	done    []Resynced
}

func (w *resyncWait) see(e *wire.Event) error {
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
		return log.ErrEnough
	}
	return nil
}

func (w *resyncWait) report(feed wire.Key, checkpoint event.Checkpoint) {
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
		rows = append(rows, render.Cells("resynced", wire.Key{Source: r.Source, Namespace: r.Namespace}.FeedName(), line.MarkerDetail(r.Marker)))
	}
	return w.Out.Table(rows)
}
