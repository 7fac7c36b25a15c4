package bridge

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/bridge/plan"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/pipeline"
	"github.com/kubewake/kubewake/sinks/nats"
	"github.com/kubewake/kubewake/sources"
)

// stopGrace is how long a clean stop waits for NATS. What it leaves is published by the next writer.
const stopGrace = 5 * time.Second

// term is one epoch: from a claim of the stream until the writer stops or must claim again.
type term struct {
	*bridge
	sink      *nats.Sink
	writer    *pipeline.Writer
	client    *sources.Client
	intervals intervals
	// options has the epoch and the cluster's identity that the claim announced.
	options pipeline.WriterOptions
	// previous is the last heartbeat before this term's claim. Its Epoch is empty if the stream had none.
	previous  event.Heartbeat
	schemas   *schemas
	describer *describer

	// Owned by run.
	plan     *plan.Plan
	jobs     map[pipeline.FeedID]*job
	lost     map[pipeline.FeedID]bool // feeds that must start with a stream-loss resync
	beat     event.Heartbeat
	beatTime time.Time

	fail      context.CancelCauseFunc
	workers   sync.WaitGroup
	finished  chan struct{} // a job has ended
	upkeepDue chan struct{} // upkeep may be due before its tick
	unchecked int64         // bytes committed since upkeepDue was last signalled
	usage     atomic.Pointer[nats.Usage]
	// tooSmall names the limit that leaves no room for two snapshots, and checkFailure why the stream cannot be checked.
	tooSmall, checkFailure problemText
}

// lastTerm is what a process knows from its last term that the stream may have lost.
type lastTerm struct {
	epoch uint64
	lost  bool
	feeds []pipeline.FeedID
}

func (b *bridge) claim(ctx context.Context, held func(context.Context) error, past lastTerm) (*term, error) {
	identity, err := b.awaitIdentity(ctx)
	if err != nil {
		return nil, err
	}
	cfg := b.Config
	t := &term{bridge: b, jobs: map[pipeline.FeedID]*job{}, finished: make(chan struct{}, 1), upkeepDue: make(chan struct{}, 1)}
	t.usage.Store(&nats.Usage{})
	t.client, err = sources.NewClient(b.rest, sources.Options{Streaming: cfg.Kubernetes.List == config.ListStreaming, Guard: b.guard(identity)})
	if err != nil {
		return nil, err
	}
	if t.describer, err = newDescriber(b.rest, b.Log); err != nil {
		return nil, err
	}
	if t.schemas, err = newSchemas(b.rest, b.Log); err != nil {
		return nil, err
	}

	stream := cfg.NATS.Stream
	options := pipeline.WriterOptions{Prefix: cfg.NATS.SubjectPrefix, Cluster: cfg.Cluster, Committed: t.committed}
	var recovery *pipeline.Recovery
	t.sink, recovery, err = nats.Claim(ctx, b.js, nats.Options{
		Stream: stream.Name, Prefix: options.Prefix, Cluster: options.Cluster,
		Manage: stream.Manage, Replicas: stream.Replicas, MaxAge: stream.MaxAge, MaxBytes: b.maxBytes,
		After: past.epoch, Held: held, OnFailure: b.sinkFailure.setError, Log: b.Log,
		Announce: func(epoch uint64, previous event.Heartbeat, limit int) (claim pipeline.Message, err error) {
			options.Epoch, t.previous = epoch, previous
			options.ClusterID, err = b.chooseIdentity(previous.ClusterID, identity)
			t.beat = b.heartbeat(nil)
			return pipeline.Claim(options, t.beat, limit), err
		},
	})
	if err != nil {
		return nil, err
	}
	recovery.Unclean = !t.previous.Stopped
	t.writer, t.intervals, t.beatTime = pipeline.NewWriter(t.sink, recovery, options), intervalsFor(t.sink.Limits()), time.Now()
	t.options, t.plan = options, b.plans.newest.Load()
	t.lost = past.lostFeeds(t.sink.Lost(), t.feedIDs(), t.plan)
	b.metrics.Claim()
	b.Log.Info("claimed the stream", "stream", stream.Name, "epoch", options.Epoch, "feeds", len(t.writer.Feeds()))
	for _, warning := range t.sink.Warnings() {
		b.Log.Warn(warning, "stream", stream.Name)
	}
	if identity == "" {
		b.Log.Info("the kube-system namespace cannot be read, so a kubeconfig for another cluster would not be noticed")
	}
	return t, nil
}

// lostFeeds returns the feeds that must start with a stream-loss resync: those that ran in the last term and that
// the stream no longer has, or all if either term found that the stream had lost messages.
func (past lastTerm) lostFeeds(streamLost bool, recovered []pipeline.FeedID, planned *plan.Plan) map[pipeline.FeedID]bool {
	lost := map[pipeline.FeedID]bool{}
	all := past.lost || streamLost
	for _, id := range past.feeds {
		lost[id] = true
	}
	for _, id := range recovered {
		lost[id] = all
	}
	if all {
		for i := range planned.Feeds {
			lost[idOf(&planned.Feeds[i])] = true
		}
	}
	return lost
}

func (t *term) lastTerm(ended error) lastTerm {
	return lastTerm{epoch: t.sink.Epoch(), lost: errors.Is(ended, nats.ErrStreamLost), feeds: t.feedIDs()}
}

func (t *term) feedIDs() (ids []pipeline.FeedID) {
	for _, feed := range t.writer.Feeds() {
		ids = append(ids, feed.Status().ID)
	}
	return ids
}

// run keeps the feeds in line with the plan until stop ends or the term fails.
func (t *term) run(stop context.Context) error {
	// What was accepted is still committed after stop, for a while.
	ctx, fail := context.WithCancelCause(context.WithoutCancel(stop))
	t.fail = fail
	var background sync.WaitGroup
	defer background.Wait()
	defer t.workers.Wait()
	defer fail(nil)
	background.Go(func() { fail(t.writer.Run(ctx)) })
	background.Go(func() { t.check(ctx) })
	background.Go(func() { t.schemas.run(ctx) })
	background.Go(func() { t.describer.run(ctx, t.writer) })

	tick := time.NewTicker(t.intervals.tick)
	defer tick.Stop()
	for t.reconcile(ctx); ; t.upkeep() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-stop.Done():
			t.finish(ctx)
			return nil
		case <-t.plans.changed:
			t.plan = t.plans.newest.Load()
			t.reconcile(ctx)
		case <-t.finished:
			t.reconcile(ctx)
		case <-t.upkeepDue:
		case <-tick.C:
		}
	}
}

// finish stops every feed, which writes its checkpoint, and commits what is queued.
func (t *term) finish(ctx context.Context) {
	grace := time.AfterFunc(stopGrace, func() { t.fail(errors.New("NATS did not answer in time")) })
	defer grace.Stop()
	for _, j := range t.jobs {
		j.stop()
	}
	t.workers.Wait()
	err := t.writer.Flush(ctx)
	if err == nil {
		t.beat.Stopped = true
		t.writer.Heartbeat(t.beat)
		err = t.writer.Flush(ctx)
	}
	if err != nil {
		t.Log.Warn("stopping with changes not yet committed; the next writer publishes them", "cause", err)
	}
}

func (t *term) committed(batch []pipeline.Message, took time.Duration) {
	bytes := 0
	for i := range batch {
		m := &batch[i]
		bytes += m.Size()
		subject, _ := event.ParseSubject(m.Subject)
		t.metrics.Event(subject.Source, m.Header.Type)
		if m.End != nil {
			t.metrics.Resync(subject.Source, m.End.Reason, m.End.Gap && !m.End.Unchanged)
		}
	}
	t.metrics.Commit(len(batch), bytes, took)

	// A small stream can fill between two ticks.
	if t.unchecked += int64(bytes); t.intervals.maxBytes > 0 && t.unchecked > t.intervals.maxBytes/64 {
		t.unchecked = 0
		signal(t.upkeepDue)
	}
}
