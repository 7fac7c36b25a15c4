package route

import (
	"context"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
)

// busyWait is how long a handler waits when held events go first.
const busyWait = 50 * time.Millisecond

// try sends a message if the limits on requests allow that now. Otherwise, or if it fails, it says how long to wait.
// It never blocks before the request, so the subscription's check that it still has the lock is fresh.
func (d *delivery) try(ctx context.Context, p *message) (wait time.Duration, done bool) {
	behind, mayTry := d.behindHeld()
	if behind && !mayTry {
		d.leaveRateQueue(p)
		return busyWait, false
	}
	if !d.requests.TryAcquire(1) {
		return busyWait, false
	}
	defer d.requests.Release(1)
	if wait := d.awaitRate(p); wait > 0 {
		return wait, false
	}
	if wait, done = d.request(ctx, p); behind && p.sent {
		d.putAhead(nil)
	} else if behind {
		wait = 0 // The held object's tries set the pace.
	}
	return wait, done
}

func (d *delivery) leaveRateQueue(p *message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rateQueue = slices.DeleteFunc(d.rateQueue, func(other *message) bool { return other == p })
}

// awaitRate returns how long a message must wait for the route's rate, or zero if it may be sent now. The first to ask goes first.
func (d *delivery) awaitRate(p *message) time.Duration {
	if d.sender.Interval == 0 {
		return d.sender.Wait()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.rateQueue, p) {
		d.rateQueue = append(d.rateQueue, p)
	}
	if ahead := slices.Index(d.rateQueue, p); ahead > 0 {
		return max(time.Duration(ahead)*d.sender.Interval/2, time.Millisecond)
	}
	wait := d.sender.Wait()
	if wait == 0 {
		d.rateQueue = slices.Delete(d.rateQueue, 0, 1)
	}
	return wait
}

// request makes one request. The message is done if that delivers it, or if it is set aside.
func (d *delivery) request(ctx context.Context, p *message) (wait time.Duration, done bool) {
	n, began := p.notice, time.Now()
	d.mu.Lock()
	limit := d.rejections.Limit(n, p.read)
	d.mu.Unlock()
	lasting, cancel := outlast(ctx, grace)
	defer cancel()
	p.failure = d.sender.Send(lasting, n)
	d.mu.Lock()
	if p.failure == nil {
		d.rejections.Accepted(n, began)
	} else if p.failure.Rejected {
		d.rejections.Rejected(n, time.Now())
	}
	d.mu.Unlock()
	if p.sent = p.failure == nil; p.sent {
		d.finished(p, func(c *condition) { c.sent, c.progress.LastSuccess = c.sent+1, time.Now() })
		return 0, true
	}
	wait, cause := p.tries.After(p.failure), p.failure.Cause
	switch {
	case !p.failure.Rejected:
	case limit == 0:
		cause += "; several events in a row were rejected, so the route waits: check its address, key and templates"
	case p.tries.Rejections >= limit:
		err := d.setAside(ctx, p, cause, limit)
		if err == nil {
			return 0, true
		}
		cause += ", and the event cannot be set aside: " + err.Error()
	}
	d.failed(ctx, p, cause)
	return wait, false
}

// setAside takes a limit as [rule.Rejections.WasSetAside] does.
func (d *delivery) setAside(ctx context.Context, p *message, cause string, limit int) error {
	d.parked.Store(true)
	if err := d.store.SetAside(ctx, d.route.Name, p.notice, cause); err != nil {
		return err
	}
	d.log.Warn("an event was set aside; `kubewake routes retry` sends it again", "event", p.notice.Title(), "id", p.notice.ID, "error", cause)
	d.mu.Lock()
	d.rejections.WasSetAside(p.notice, limit)
	d.mu.Unlock()
	d.finished(p, func(c *condition) { c.failures, c.setAside, c.aside = c.failures+1, c.setAside+1, c.aside+1 })
	return nil
}

// stalled notes that NATS has kept an event from being tried, and returns how long to wait.
func (d *delivery) stalled(ctx context.Context, p *message, err error) time.Duration {
	d.failed(ctx, p, err.Error())
	return p.tries.After(&rule.Failure{})
}

// outlast returns a context that ends a while after another.
func outlast(ctx context.Context, by time.Duration) (context.Context, context.CancelFunc) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(by, cancel) })
	return lasting, func() {
		stop()
		cancel()
	}
}
