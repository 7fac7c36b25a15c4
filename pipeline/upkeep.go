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

// RunUpkeep writes a checkpoint or asks for a resync, if one is due. It never blocks: if the core is locked, the lock's holder does it.
func (f *Feed) RunUpkeep(u *Upkeep) {
	f.pendingUpkeep.Store(u)
	if f.coreMu.TryLock() {
		defer f.coreMu.Unlock()
		f.runUpkeep()
	}
}

func (f *Feed) runUpkeep() {
	c := &f.core
	if f.pendingUpkeep.Load() == nil || c.health.State == "" || c.Closed {
		return
	}
	u, now := f.pendingUpkeep.Swap(nil), time.Now()

	var active, churned bool
	f.writer.queue.withStats(&f.lane, func(t *laneStats) {
		live := c.index.entries.count
		active, churned = t.active, t.churn.needsSnapshot(live, t.snapshotBytes(live, c.index.bytes))
	})
	// Bookmarks alone leave the position at the newest version. They come every minute, and can wait for the next regular checkpoint.
	idle := !active && c.Position == c.Newest && c.health.State == event.StateWatching
	due := now.Sub(f.checkpointed) >= u.Every || c.unsaved && !idle && now.Sub(f.written) >= progressEvery ||
		f.checkpointed.Before(u.Stale) || f.checkpointed.Before(u.Gone) || f.checkpointed.Before(u.Pushed)
	// One waiting checkpoint is enough, or an outage would pile them up.
	if due && !f.writer.queue.holds(&f.lane, event.TypeCheckpoint) {
		c.now, c.out = now, func(d decision) { f.publish(&d) }
		c.checkpoint()
		f.writer.queue.withStats(&f.lane, func(t *laneStats) { t.active = false })
	}

	if c.health.State != event.StateWatching {
		return
	}
	// Leave the watch some time between snapshots, however small the stream is.
	sinceResync := now.Sub(time.UnixMilli(c.Resynced))
	mayResync := sinceResync >= min(f.listTook, u.Every)
	switch {
	case mayResync && !u.Gone.IsZero() && c.index.hasOlder(u.Gone.UnixMilli()):
		f.want(newResync(event.ReasonStreamLoss, c.mode))
	case mayResync && (churned || !u.Stale.IsZero() && c.index.hasOlder(u.Stale.UnixMilli())):
		f.want(newResync(event.ReasonRetention, c.mode))
	case f.options.Interval > 0 && sinceResync >= f.options.Interval:
		f.want(newResync(event.ReasonInterval, c.mode))
	}
}
