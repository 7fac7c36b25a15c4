package pipeline

import (
	"time"

	"github.com/kubewake/kubewake/event"
)

// progressEvery is the least time between checkpoints that only move the position. An idle feed writes none of those.
const progressEvery = 30 * time.Second

// Upkeep tells feeds how the stream's retention stands. A zero time means none.
type Upkeep struct {
	// Every is the longest time between checkpoints.
	Every time.Duration
	// Stale is the time before which records are half-way to the stream's limits.
	Stale time.Time
	// Gone is the time before which the stream has no records left.
	Gone time.Time
	// Pushed is the time before which a checkpoint is written again, although the stream is too small to refresh objects.
	Pushed time.Time
}

// Tend writes a checkpoint or asks for a resync, if one is due. It never waits.
func (f *Feed) Tend(u *Upkeep) {
	f.tending.Store(u)
	if f.turn.TryLock() {
		defer f.turn.Unlock()
		f.tend()
	}
}

func (f *Feed) tend() {
	c := &f.core
	if f.tending.Load() == nil || c.health.State == "" || c.Closed {
		return
	}
	u, now := f.tending.Swap(nil), time.Now()

	var active, churned bool
	f.writer.queue.tallied(&f.lane, func(t *tally) {
		live := len(c.index.entries)
		active, churned = t.active, t.churn.outweighs(live, t.snapshotBytes(live, c.index.bytes))
	})
	// Bookmarks alone leave the position at the newest version. They come every minute, and can wait for the next regular checkpoint.
	idle := !active && c.Position == c.Newest && c.health.State == event.StateWatching
	due := now.Sub(f.checkpointed) >= u.Every || c.unsaved && !idle && now.Sub(f.written) >= progressEvery ||
		f.checkpointed.Before(u.Stale) || f.checkpointed.Before(u.Gone) || f.checkpointed.Before(u.Pushed)
	// One waiting checkpoint is enough, or an outage would pile them up.
	if due && !f.writer.queue.holds(&f.lane, event.TypeCheckpoint) {
		c.now, c.out = now, func(d decision) { f.publish(&d) }
		c.checkpoint()
		f.writer.queue.tallied(&f.lane, func(t *tally) { t.active = false })
	}

	if c.health.State != event.StateWatching {
		return
	}
	// Leave the watch some time between snapshots, however small the stream is.
	sinceResync := now.Sub(time.UnixMilli(c.Resynced))
	rested := sinceResync >= min(f.listTook, u.Every)
	switch {
	case rested && !u.Gone.IsZero() && c.index.hasOlder(u.Gone.UnixMilli()):
		f.want(newResync(event.ReasonStreamLoss, c.mode))
	case rested && (churned || !u.Stale.IsZero() && c.index.hasOlder(u.Stale.UnixMilli())):
		f.want(newResync(event.ReasonRetention, c.mode))
	case f.options.Interval > 0 && sinceResync >= f.options.Interval:
		f.want(newResync(event.ReasonInterval, c.mode))
	}
}
