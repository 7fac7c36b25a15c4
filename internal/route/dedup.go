package route

import (
	"context"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// saveEvery is how much of the record of sent events a crash can lose. Those events are sent again only if their cluster is then repaired.
	saveEvery = time.Second
	// pruneEvery is how often the records of feeds that have gone are dropped.
	pruneEvery = time.Hour
)

// sharedDedup is a [rule.Dedup] that is safe for concurrent use.
type sharedDedup struct {
	mu sync.Mutex
	*rule.Dedup
}

func (d *delivery) loadDedup(ctx context.Context) (*sharedDedup, error) {
	stored, err := d.store.Sent(ctx, d.route.Name)
	return &sharedDedup{Dedup: rule.NewDedup(d.health.snapshot().identity.From, stored)}, err
}

func (l *sharedDedup) skip(e *wire.Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Skip(e)
}

func (l *sharedDedup) finish(e *wire.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Finish(e)
}

// keepDedup stores what has been sent, while the lock is held.
func (d *delivery) keepDedup(locked context.Context, dedup *sharedDedup) {
	pruned := time.Now()
	for wait.Sleep(locked, saveEvery) {
		d.saveDedup(locked, dedup)
		if time.Since(pruned) > pruneEvery {
			pruned = time.Now()
			d.pruneDedup(locked)
		}
	}
}

func (d *delivery) saveDedup(ctx context.Context, dedup *sharedDedup) {
	dedup.mu.Lock()
	unsaved := dedup.Unsaved()
	dedup.mu.Unlock()
	for source, done := range unsaved {
		if err := d.store.PutSent(ctx, d.route.Name, rule.FeedKey(source), done); err != nil {
			if ctx.Err() == nil {
				d.warn("cannot store what the route has sent, so a repair of the hub may repeat events", "error", err)
			}
			return
		}
		dedup.mu.Lock()
		dedup.Saved(source, done)
		dedup.mu.Unlock()
	}
}

// saveLastDedup stores what is left from the last time that the lock was held. It must follow the handlers, which may outlast the lock.
// Once an event was parked, the rest is dropped as in a crash, since it could count a lost event as done.
func (d *delivery) saveLastDedup(ctx context.Context) {
	if dedup := d.dedup.Load(); dedup != nil && !d.parked.Load() && d.stream.JS.Conn().IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		d.saveDedup(ctx, dedup)
	}
}

// pruneDedup drops the records whose events no cluster's stream can have, since a hub keeps messages for at least as long as those.
func (d *delivery) pruneDedup(ctx context.Context) {
	info, err := d.stream.Info(ctx, d.all.Selection)
	if err == nil && info.MaxAge > 0 {
		err = d.store.DropSent(ctx, d.route.Name, info.Now.Add(-info.MaxAge-forgetSlack))
	}
	if err != nil && ctx.Err() == nil {
		d.warn("cannot drop the old records of what the route has sent", "error", err)
	}
}
