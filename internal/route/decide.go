package route

import (
	"context"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/wire"
)

// read is shown each event in the stream's order, before any handler gets it. It reports whether to skip the event.
func (d *delivery) read(e *wire.Event) (skip bool) {
	if d.dedup.Load().skip(e) {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiting[e] = &message{read: time.Now()}
	if d.route.Throttle.By != "" {
		d.undecided = append(d.undecided, e)
	}
	return false
}

// decide works out whether an event is sent. Handlers keep only each object's order, but with throttle.by objects share
// keys. So a handler then first decides on all earlier events, also those that are queued behind one that fails.
func (d *delivery) decide(ctx context.Context, e *wire.Event, p *message) error {
	if d.route.Throttle.By == "" {
		return d.choose(ctx, e, p)
	}
	d.deciding.Lock()
	defer d.deciding.Unlock()
	for !p.decided {
		d.mu.Lock()
		next := d.undecided[0]
		its := d.waiting[next]
		d.mu.Unlock()
		if err := d.choose(ctx, next, its); err != nil {
			return err
		}
		d.mu.Lock()
		d.undecided[0], d.undecided = nil, d.undecided[1:]
		d.mu.Unlock()
	}
	return nil
}

// choose decides on one event. After an error it may be called again.
func (d *delivery) choose(ctx context.Context, e *wire.Event, p *message) error {
	if p.decided {
		return nil
	}
	if p.notice == nil {
		chosen, err := d.chooser.choose(ctx, e)
		if err != nil {
			return fmt.Errorf("cannot read an object's other events: %w", err)
		}
		p.choice = chosen
		d.newest.Store(e.Stored.UnixNano())
	}
	// The mark is stored before the event is sent, or a crash could let a second event of its key through.
	if p.key != "" {
		if err := d.store.PutMark(ctx, d.route.Name, p.key, d.chooser.mark(p.key)); err != nil {
			return fmt.Errorf("cannot store the throttle's mark: %w", err)
		}
	}
	p.decided = true
	return nil
}

// forget drops the throttle's marks that are too old to matter to any unfinished event.
func (d *delivery) forget(ctx context.Context) {
	if d.route.Throttle.For == 0 || d.newest.Load() == 0 {
		return
	}
	oldest := time.Unix(0, d.newest.Load())
	d.mu.Lock()
	for e := range d.waiting {
		if e.Stored.Before(oldest) {
			oldest = e.Stored
		}
	}
	d.mu.Unlock()
	if err := d.store.DropMarks(ctx, d.route.Name, d.chooser.forget(oldest.Add(-forgetSlack))); err != nil && ctx.Err() == nil {
		d.warn("cannot drop the throttle's old marks", "error", err)
	}
}
