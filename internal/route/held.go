package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/wait"
)

// A durable has about 1,000 messages in flight, and an event that keeps failing blocks a handler, its object's later
// events and its feed's markers. So such an object's events are held: they move to the state stream and are acknowledged,
// and a goroutine sends them from there in order. When none is left, the object's events go straight to the receiver again.
const (
	// holdAfter is how many tries of an event fail before it is held.
	holdAfter = 3
	// maxHeldObjects bounds the goroutines. The lower maxHeldInOutage applies while nothing gets through:
	// it is enough to find out whether other objects would, and the rest of a backlog stays in the event stream.
	maxHeldObjects  = 1000
	maxHeldInOutage = 100
	// probeSpacing is how many of a rate's intervals lie between the probes of a route that is in a run of rejections.
	probeSpacing = 100
)

// heldObject is the queue of one object's held events.
type heldObject struct {
	// key is a [store.ObjectKey].
	key string
	// events is guarded by the delivery's mutex. The other fields belong to the object's goroutine.
	events []heldEvent
	// probed is the index of the event that the last probe tried.
	probed int
	// overtaken is how many events at the front were rejected and then overtaken by a probe, and cause is why.
	overtaken int
	cause     string
}

type heldEvent struct {
	store.Held
	// read is when this replica read the event from the event stream, or zero if an earlier holder of the lock did.
	read time.Time
}

// isHeld reports whether earlier events of a notice's object are held.
func (d *delivery) isHeld(n *rule.Notice) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.held) > 0 && d.held[store.ObjectKey(n.Key)] != nil
}

// shouldHold reports whether a message that has failed should make way for other objects.
func (d *delivery) shouldHold(p *message) bool {
	if p.tries.Failures < holdAfter || p.failure == nil || p.failure.Unreachable {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keepsOrder(p) {
		return p.tries.Failures >= holdInOrderAfter && d.ahead == nil
	}
	return len(d.held) < maxHeldInOutage || len(d.held) < maxHeldObjects && d.rejections.AcceptedSince(d.failing[p].Since)
}

// hold moves a message to the end of its object's queue. If it is the first there, its next try is after a wait.
// After a success the caller must leave the message alone.
func (d *delivery) hold(ctx context.Context, p *message, delay time.Duration) error {
	d.parked.Store(true)
	held, err := d.store.Hold(ctx, d.route.Name, p.notice, p.read)
	if err != nil {
		return fmt.Errorf("an object's events fail and cannot be held, so other objects may have to wait: %w", err)
	}
	p.notice = nil
	if created := d.enqueue(heldEvent{held, p.read}); created != nil {
		if d.keepsOrder(p) {
			d.putAhead(created)
		}
		d.startDrain(created, p, delay)
	} else {
		d.finished(p, func(*condition) {})
	}
	return nil
}

// resume takes over the events that earlier holders of the lock have left.
func (d *delivery) resume(held []store.Held) {
	var objects []*heldObject
	for _, e := range held {
		if created := d.enqueue(heldEvent{Held: e}); created != nil {
			objects = append(objects, created)
		}
	}
	if d.route.Slack != nil && len(objects) > 0 {
		d.putAhead(objects[0])
	}
	for _, o := range objects {
		d.startDrain(o, &message{}, 0)
	}
}

// enqueue adds an event to its object's queue, and returns the queue if that is new.
func (d *delivery) enqueue(e heldEvent) (created *heldObject) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held[e.Object] == nil {
		created = &heldObject{key: e.Object}
		d.held[e.Object] = created
	}
	o := d.held[e.Object]
	o.events = append(o.events, e)
	return created
}

// eventAt returns an event of an object's queue, if it has so many. An empty queue is removed.
func (d *delivery) eventAt(o *heldObject, i int) (heldEvent, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(o.events) == 0 {
		delete(d.held, o.key)
		if d.ahead == o {
			d.ahead = nil
		}
	}
	if i >= len(o.events) {
		return heldEvent{}, false
	}
	return o.events[i], true
}

// drain sends an object's held events until there are none, or the lock is lost. p is the first one's message.
func (d *delivery) drain(locked context.Context, o *heldObject, p *message, delay time.Duration) {
	for wait.Sleep(locked, delay) {
		e, ok := d.eventAt(o, 0)
		if !ok {
			return
		}
		var done bool
		p.read, p.failure = e.read, nil
		switch delay, done = d.tryHeld(locked, o, e, p); {
		case done:
			d.release(locked, o, 0)
			p, o.probed, o.overtaken = &message{}, 0, max(o.overtaken-1, 0)
		case p.failure != nil && p.failure.Rejected && d.probe(locked, o):
			o.cause, delay = p.failure.Cause, 0
		case p.failure != nil:
			d.allowOvertaking(o)
		}
	}
}

// tryHeld is [delivery.try] for a held event. It reads the event just before each request, which keeps it out of memory
// in between, and keeps a replica that has lost the lock from sending one that the next replica has delivered.
func (d *delivery) tryHeld(locked context.Context, o *heldObject, e heldEvent, p *message) (delay time.Duration, done bool) {
	if d.retries.Acquire(locked, 1) != nil {
		return 0, false
	}
	defer d.retries.Release(1)
	if d.requests.Acquire(locked, 1) != nil {
		return 0, false
	}
	defer d.requests.Release(1)
	if o.overtaken == 0 {
		if delay := d.awaitRate(p); delay > 0 {
			return delay, false
		}
	}
	var err error
	p.notice, err = d.store.HeldNotice(locked, d.route.Name, e.Held)
	defer func() { p.notice = nil }()
	switch {
	case errors.Is(err, store.ErrNotHeld):
		d.warn("a held event is gone: another replica has sent it, or the routes' stream was purged", "id", e.ID)
	case err != nil:
		return d.stalled(locked, p, fmt.Errorf("cannot read a held event: %w", err)), false
	case !d.chooser.rule.StillSends(p.notice):
	case o.overtaken == 0:
		return d.request(locked, p)
	default:
		if err := d.setAside(locked, p, o.cause, 0); err != nil {
			return d.stalled(locked, p, fmt.Errorf("%s, and the event cannot be set aside: %w", o.cause, err)), false
		}
	}
	d.finished(p, func(*condition) {})
	return 0, true
}

// release drops an event that is done. The next must wait for that, or the lock's next holder would repeat this one after it.
func (d *delivery) release(locked context.Context, o *heldObject, i int) {
	e, _ := d.eventAt(o, i)
	lasting, cancel := outlast(locked, grace)
	defer cancel()
	p := &message{}
	for {
		err := d.store.Release(lasting, d.route.Name, e.ID)
		if err == nil || !wait.Sleep(locked, d.stalled(locked, p, fmt.Errorf("cannot drop a held event: %w", err))) {
			break
		}
	}
	d.finished(p, func(*condition) {})
	d.mu.Lock()
	defer d.mu.Unlock()
	if i == 0 {
		o.events = o.events[1:]
	} else {
		o.events = slices.Delete(o.events, i, i+1)
	}
}

// probe tries the events behind one that was just rejected, and reports whether one was accepted. On a quiet route nothing
// else can show whether the receiver rejects that event or all. Those that an accepted one overtook are then set aside.
func (d *delivery) probe(locked context.Context, o *heldObject) bool {
	for {
		e, ok := d.eventAt(o, o.probed+1)
		if !ok {
			o.probed = 0
			return false
		}
		allowed, last := d.mayProbe()
		if !allowed {
			return false
		}
		p := &message{read: e.read}
		delay, done := d.tryHeld(locked, o, e, p)
		for !done && p.tries.Failures == 0 && wait.Sleep(locked, delay) {
			delay, done = d.tryHeld(locked, o, e, p)
		}
		d.finished(p, func(*condition) {})
		switch {
		case done && p.sent:
			o.overtaken = o.probed + 1
			d.release(locked, o, o.overtaken)
			return true
		case done:
			d.release(locked, o, o.probed+1)
		case p.failure == nil || !p.failure.Rejected:
			return false
		default:
			o.probed++
		}
		if last {
			return false
		}
	}
}

// mayProbe keeps probes rare during a run of rejections, because one that happens to be the first request after a repair
// overtakes good events. With many failing objects they are not needed, since those are tried side by side.
func (d *delivery) mayProbe() (allowed, last bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.rejections.InRun() {
		return true, false
	}
	if len(d.failing) >= rule.RunLength || time.Since(d.probed) < probeSpacing*d.sender.Interval {
		return false, true
	}
	d.probed = time.Now()
	return true, true
}
