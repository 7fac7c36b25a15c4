package bridge

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/pipeline"
)

// A feed whose namespace or resource is gone may not have received all its deletes yet.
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

// reconcile takes each feed one step towards the plan. It never waits: a job that ends triggers the next step.
func (t *term) reconcile(ctx context.Context) {
	t.describer.follow(t.plan)
	wanted := make(map[pipeline.FeedID]*plan.Feed, len(t.plan.Feeds))
	for i := range t.plan.Feeds {
		wanted[idOf(&t.plan.Feeds[i])] = &t.plan.Feeds[i]
	}
	// A closing feed is among the writer's until its releases are committed.
	var open openFeeds
	for _, feed := range t.writer.Feeds() {
		id := feed.Status().ID
		open.add(id)
		t.step(ctx, feed, wanted[id])
	}
	for id, j := range t.jobs {
		if !open.feeds[id] && j.done.Load() {
			delete(t.jobs, id)
		}
	}
	for id, spec := range wanted {
		if open.mayOpen(id) && t.jobs[id] == nil {
			t.start(ctx, t.writer.Feed(id), spec)
		}
	}
}

func (t *term) step(ctx context.Context, feed *pipeline.Feed, spec *plan.Feed) {
	id := feed.Status().ID
	s := situation{spec: spec, job: t.jobs[id]}
	if spec == nil {
		s.undecided = t.plan.Undecided(id.Source, id.Scope)
	}
	var last *plan.Feed
	if s.job != nil {
		last, s.busy = s.job.spec, !s.job.done.Load()
	}
	s.status = feed.Status() // after done, so that it has all that the job did

	switch s.next() {
	case retireFeed:
		t.retire(ctx, feed, s.job, spec == nil && t.plan.Vanished(*last))
	case closeFeed:
		options := t.feedOptions(id, last)
		t.launch(ctx, id, &job{spec: last}, func(context.Context) error { return feed.Close(ctx, options) })
	case startFeed:
		t.start(ctx, feed, spec)
	case holdFeed:
		t.launch(ctx, id, &job{spec: last}, func(context.Context) error { return feed.Hold(ctx, s.undecided, t.feedLog(id)) })
	case leaveFeed:
	}
}

func (t *term) start(ctx context.Context, feed *pipeline.Feed, spec *plan.Feed) {
	id := idOf(spec)
	source, lister := t.source(spec)
	options := t.feedOptions(id, spec)
	options.Lister, options.Checked = lister, func(verdict pipeline.Verdict) { t.metrics.Check(spec.Source, string(verdict)) }
	options.Lost, options.Redact = t.lost[id], redactorOf(spec)
	options.Created = listsAsAdded(spec.Created, t.previous, t.sink.Epoch())
	delete(t.lost, id)
	t.launch(ctx, id, &job{spec: spec, running: true}, func(stop context.Context) error {
		t.describer.await(stop, spec)
		options.Schema = t.schemas.join(stop, feed, spec.Resource.GVR.GroupVersion())
		defer t.schemas.leave(feed)
		return feed.Run(ctx, stop, source, options)
	})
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
	j.retiring = true
	if !drain {
		j.stop()
		return
	}
	t.workers.Go(func() {
		defer j.stop()
		for quiet := time.Now(); wait.Sleep(ctx, drainEmpty/3) && !j.done.Load(); {
			status, timeout := feed.Status(), drainObjects
			if status.Objects == 0 {
				timeout = drainEmpty
			}
			// A feed that waits for NATS is not quiet.
			if _, since := t.writer.Backlog(); !since.IsZero() && time.Since(since) > drainEmpty/3 {
				quiet = time.Now()
			}
			if time.Since(quiet) > timeout && time.Since(status.Progress) > timeout {
				return
			}
		}
	})
}

func (t *term) feedLog(id pipeline.FeedID) *slog.Logger { return t.Log.With("feed", id.String()) }
