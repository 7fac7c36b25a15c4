package bridge

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubewake/kubewake/pipeline"
	"github.com/kubewake/kubewake/sinks/nats"
)

// pace is how often things are due. A short maxAge speeds everything up, so that nothing needed ages out.
type pace struct {
	maxAge                             time.Duration
	maxBytes                           int64
	tick, check, heartbeat, checkpoint time.Duration
}

func paceOf(sink *nats.Sink) pace {
	p := pace{tick: time.Second, check: 10 * time.Second, heartbeat: 30 * time.Second, checkpoint: 5 * time.Minute}
	if p.maxAge, p.maxBytes = sink.Limits(); p.maxAge > 0 {
		often := p.maxAge / 4
		p.tick, p.check, p.heartbeat, p.checkpoint = min(p.tick, often/5), min(p.check, often), min(p.heartbeat, often), min(p.checkpoint, often)
	}
	// These are looked at on a tick, and must not be late.
	p.heartbeat, p.checkpoint = p.heartbeat-p.tick, p.checkpoint-p.tick
	return p
}

// check looks at the stream now and then, since commits succeed after a purge, and an idle writer makes none.
func (t *term) check(ctx context.Context) {
	for {
		usage, err := t.sink.Check(ctx)
		switch {
		case err == nil:
			t.usage.Store(&usage)
			signal(t.nudge)
		case errors.Is(err, nats.ErrDeposed), errors.Is(err, nats.ErrStreamLost), errors.Is(err, nats.ErrChanged):
			t.fail(err)
		}
		if !sleep(ctx, t.pace.check) {
			return
		}
	}
}

// upkeep has the feeds refresh what retention would take, and writes the heartbeat.
func (t *term) upkeep() {
	feeds, now := t.writer.Feeds(), time.Now()
	var bytes int64
	var slowest time.Duration
	for _, feed := range feeds {
		status := feed.Status()
		bytes, slowest = bytes+status.Bytes, max(slowest, status.SnapshotTime)
	}

	u := &pipeline.Upkeep{Every: t.pace.checkpoint}
	if t.pace.maxAge > 0 {
		u.Stale = now.Add(-t.pace.maxAge / 2)
	}
	// In a stream that is too small, each snapshot would push out the last, for ever.
	problem := ""
	switch {
	case t.pace.maxBytes > 0 && 2*bytes > t.pace.maxBytes:
		problem = "the stream is too small for two snapshots, so it may lack live objects: raise nats.stream.maxBytes"
	case t.pace.maxAge > 0 && 2*slowest > t.pace.maxAge:
		problem = "the stream is too small for two snapshots, since one takes over half its age limit: raise nats.stream.maxAge"
	default:
		u.Gone = t.usage.Load().Gone
		if filled := t.sink.Filled(); filled.After(u.Stale) {
			u.Stale = filled
		}
	}
	if was := t.tooSmall.Swap(problem != ""); !was && problem != "" {
		t.Log.Error(problem, "snapshotBytesSoFar", bytes, "maxBytes", t.pace.maxBytes, "maxAge", t.pace.maxAge)
	} else if was && problem == "" {
		t.Log.Info("the stream holds two snapshots again")
	}
	for _, feed := range feeds {
		feed.Tend(u)
	}

	beat := t.beat
	beat.Error, beat.Waiting = problem, t.plan.Waiting
	due := now.Sub(t.beatTime) >= t.pace.heartbeat || t.beatTime.Before(u.Stale) || t.beatTime.Before(u.Gone) ||
		beat.Error != t.beat.Error || !slices.Equal(beat.Waiting, t.beat.Waiting)
	if due && t.writer.Heartbeat(beat) {
		t.beat, t.beatTime = beat, now
	}
}
