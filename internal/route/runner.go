package route

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/postgres"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/wait"
)

const (
	// provenAfter is how long a session must last for the failure of the one before to count as over.
	// A replica that waits for the lock has no other sign that it could work. It is above the time-out of any one request.
	provenAfter = 15 * time.Second
	// longestLookAgain is the most time between looks for a source or cluster that the stream lacks.
	longestLookAgain = 30 * time.Second
)

// errReselect ends a session whose sources have come to mean other ones.
var errReselect = errors.New("the selection has changed")

// runner runs one route in one process, as one session after another.
type runner struct {
	route  config.Route
	stream *jslog.Stream
	// all selects the whole stream.
	all    log.Reader
	store  *store.Store
	gates  *post.Gates
	log    *slog.Logger
	health health
	// started is when this process took the route on.
	started time.Time
	// placed wakes the reporter once a session has found the stream, so that a route shows as running at once.
	placed chan struct{}

	cancel context.CancelFunc
	done   sync.WaitGroup
}

func (s *Service) start(ctx context.Context, route config.Route, began time.Time) *runner {
	r := &runner{route: route, stream: s.stream, store: store.New(s.stream), gates: &s.gates, log: s.Log.With("route", route.Name), started: began, placed: make(chan struct{}, 1)}
	r.all = s.stream.Reader(log.Selection{Prefix: s.server.SubjectPrefix}, r.log)
	ctx, r.cancel = context.WithCancel(ctx)
	kind, _ := route.Destination()
	r.log.Info("starting a route", "destination", kind, "host", hostOf(route))
	r.done.Go(func() { r.run(ctx) })
	r.done.Go(func() { r.report(ctx) })
	return r
}

func (r *runner) run(ctx context.Context) {
	pause := wait.Backoff(100*time.Millisecond, 5*time.Second)
	for {
		proven := time.AfterFunc(provenAfter, func() { r.health.setProblem(nil) })
		err := r.session(ctx)
		if !proven.Stop() {
			pause.Reset()
		}
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errReselect), errors.Is(err, postgres.ErrRotated):
			r.log.Info("starting the route again", "reason", err)
			continue
		}
		news := r.health.setProblem(err)
		if news && errors.Is(err, jetstream.ErrStreamNotFound) {
			r.log.Info("the route waits for its stream", "stream", r.stream.Stream)
		} else if news {
			r.log.Error("the route cannot run, and will try again", "error", err)
		}
		if !wait.Sleep(ctx, pause.NextBackOff()) {
			return
		}
	}
}

// session runs the route until something goes wrong.
func (r *runner) session(ctx context.Context) error {
	info, err := r.stream.StreamInfo(ctx)
	if err != nil {
		return err
	}
	work := r.keepTable
	if r.route.Postgres == nil {
		work = r.send
		if err := r.place(ctx, info); err != nil {
			return err
		}
	}
	r.health.update(func(h *condition) { h.placed = true })
	select {
	case r.placed <- struct{}{}:
	default:
	}
	selected, warning, err := narrow(ctx, r.all, r.route)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return work(ctx, selected) })
	group.Go(func() error { return r.awaitMissing(ctx, selected, warning) })
	return group.Wait()
}

// place gives the route its identity. A new route starts from when this process took it on, however long NATS was away since.
func (r *runner) place(ctx context.Context, events *jetstream.StreamInfo) error {
	proposed := r.health.snapshot().identity
	if proposed.Durable == "" {
		proposed = store.NewIdentity(r.route.Name, events.TimeStamp.Add(-time.Since(r.started)))
	}
	if err := r.store.Create(ctx); err != nil {
		return err
	}
	identity, err := r.store.Claim(ctx, r.route.Name, proposed)
	if err == nil {
		r.health.update(func(h *condition) { h.identity = identity })
	}
	return err
}

// awaitMissing looks for what a warning names until the stream has it. A bridge that is just starting gets a while before it is told.
func (r *runner) awaitMissing(ctx context.Context, selected log.Reader, warning string) error {
	for delays, told := wait.Backoff(time.Second, longestLookAgain), ""; ; {
		r.health.update(func(h *condition) { h.warning = warning })
		if warning != "" && warning != told && time.Since(r.started) > provenAfter {
			told = warning
			r.log.Warn("the route names something that is not there yet", "warning", warning)
		}
		if warning == "" || !wait.Sleep(ctx, delays.NextBackOff()) {
			return nil
		}
		next, stillMissing, err := narrow(ctx, r.all, r.route)
		if err != nil {
			continue
		}
		if !reflect.DeepEqual(next.Selection, selected.Selection) {
			return errReselect
		}
		warning = stillMissing
	}
}
