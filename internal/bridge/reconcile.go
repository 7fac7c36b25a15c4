package bridge

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/pipeline"
)

// A feed whose namespace or resource is gone may still be owed its deletes.
// It closes once it has been quiet for this long, by whether it has objects left.
const (
	drainEmpty   = 300 * time.Millisecond
	drainObjects = 3 * time.Second
)

// job is what is being done with a feed: running, holding or closing it.
type job struct {
	spec     *plan.Feed // what it runs or last ran, if that is known
	running  bool
	retiring bool
	stop     context.CancelFunc
	done     atomic.Bool
}

func idOf(spec *plan.Feed) pipeline.FeedID {
	return pipeline.FeedID{Source: spec.Source, Scope: spec.Scope}
}

// reconcile takes each feed one step towards the plan. It never waits: a job that ends calls for the next step.
func (t *term) reconcile(ctx context.Context) {
	wanted := make(map[pipeline.FeedID]*plan.Feed, len(t.plan.Feeds))
	for i := range t.plan.Feeds {
		wanted[idOf(&t.plan.Feeds[i])] = &t.plan.Feeds[i]
	}
	// A closing feed is among the writer's until its releases are committed.
	open, sources := map[pipeline.FeedID]bool{}, map[string]bool{}
	for _, feed := range t.writer.Feeds() {
		id := feed.Status().ID
		open[id], sources[id.Source] = true, true
		t.step(ctx, feed, wanted[id])
	}
	for id, j := range t.jobs {
		if !open[id] && j.done.Load() {
			delete(t.jobs, id)
		}
	}
	for id, spec := range wanted {
		// A source's feed for all namespaces has the same subjects as its feeds for single ones.
		shared := open[pipeline.FeedID{Source: id.Source, Scope: event.TokenAll}] || id.Scope == event.TokenAll && sources[id.Source]
		if !open[id] && !shared && t.jobs[id] == nil {
			t.start(ctx, t.writer.Feed(id), spec)
		}
	}
}

func (t *term) step(ctx context.Context, feed *pipeline.Feed, spec *plan.Feed) {
	id := feed.Status().ID
	var undecided error
	if spec == nil {
		undecided = t.plan.Undecided(id.Source, id.Scope)
	}
	var last *plan.Feed
	if j := t.jobs[id]; j != nil {
		if last = j.spec; !j.done.Load() {
			if j.running && !j.retiring && undecided == nil && (spec == nil || differs(j.spec, spec)) {
				t.retire(ctx, feed, j, spec == nil && t.plan.Vanished(*j.spec))
			}
			return
		}
	}
	switch status := feed.Status(); {
	case status.State == event.StateClosed: // just now, and the writer has dropped it
	case status.Closing || spec == nil && undecided == nil:
		options := t.feedOptions(id, last)
		t.launch(ctx, id, &job{spec: last}, func(context.Context) error { return feed.Close(ctx, options) })
	case spec != nil:
		t.start(ctx, feed, spec)
	case status.State != event.StateFailing:
		t.launch(ctx, id, &job{spec: last}, func(context.Context) error { return feed.Hold(ctx, undecided, t.feedLog(id)) })
	}
}

func differs(a, b *plan.Feed) bool {
	return a.Fingerprint != b.Fingerprint || a.Config.Previous != b.Config.Previous || a.Config.Resync != b.Config.Resync
}

func (t *term) start(ctx context.Context, feed *pipeline.Feed, spec *plan.Feed) {
	id := idOf(spec)
	source, options := t.source(spec), t.feedOptions(id, spec)
	options.Lost = t.lost[id]
	delete(t.lost, id)
	if spec.Config.SecretData {
		options.Redact = nil
	}
	t.launch(ctx, id, &job{spec: spec, running: true}, func(stop context.Context) error { return feed.Run(ctx, stop, source, options) })
}

func (t *term) launch(ctx context.Context, id pipeline.FeedID, j *job, work func(stop context.Context) error) {
	stop, cancel := context.WithCancel(ctx)
	j.stop, t.jobs[id] = cancel, j
	t.workers.Go(func() {
		defer cancel()
		if err := work(stop); err != nil {
			t.fail(err)
		}
		j.done.Store(true)
		signal(t.finished)
	})
}

// retire stops a running feed, after letting it drain if its objects are being deleted.
func (t *term) retire(ctx context.Context, feed *pipeline.Feed, j *job, drain bool) {
	if j.retiring = true; !drain {
		j.stop()
		return
	}
	t.workers.Go(func() {
		defer j.stop()
		for quiet := time.Now(); sleep(ctx, drainEmpty/3) && !j.done.Load(); {
			status, patience := feed.Status(), drainObjects
			if status.Objects == 0 {
				patience = drainEmpty
			}
			// A feed that waits for NATS is not quiet.
			if _, since := t.writer.Backlog(); !since.IsZero() && time.Since(since) > drainEmpty/3 {
				quiet = time.Now()
			}
			if time.Since(quiet) > patience && time.Since(status.Progress) > patience {
				return
			}
		}
	})
}

func (t *term) feedLog(id pipeline.FeedID) *slog.Logger { return t.Log.With("feed", id.String()) }
