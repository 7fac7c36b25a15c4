package route

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	// grace is how long a request may go on after a stop, so that a restart seldom repeats one. It is less than a turn outlives its holder.
	grace = 2 * time.Second
	// forgetEvery is how often a throttle drops its old marks. forgetSlack allows for events that are handled after later ones.
	forgetEvery = time.Minute
	forgetSlack = 10 * time.Minute
	// clockSlack allows for the clocks of NATS servers that take over from each other.
	clockSlack = 2 * time.Second
	// logEvery keeps a failure that every event meets from filling the log.
	logEvery = time.Minute
)

// delivery is one session of a webhook or Slack route.
type delivery struct {
	*runner
	sender  *post.Sender
	chooser *chooser
	// newest is when the stream stored the event that was last handled, in Unix nanoseconds.
	newest atomic.Int64
	// ledger is that of the present turn, or of the last. It is nil before the first.
	ledger atomic.Pointer[sentLedger]

	mu sync.Mutex
	// waiting holds the events of this turn that their handler will get again.
	waiting map[*stream.Event]*parcel
	// troubled holds since when each parcel that has failed has been failing.
	troubled map[*parcel]time.Time
	// logged holds when each kind of warning was last logged.
	logged map[string]time.Time
}

// parcel is an event on its way. Its notice is nil until it has been chosen. One handler at a time uses it.
type parcel struct {
	choice
	tries rule.Tries
}

// send delivers the selection's events until ctx ends or the stream cannot be read.
func (r *runner) send(ctx context.Context, selected *stream.Reader) (err error) {
	d := &delivery{runner: r, logged: map[string]time.Time{}}
	if d.sender, err = post.Open(r.route, r.gates); err != nil {
		return err
	}
	defer d.sender.Close()
	if d.chooser, err = newChooser(r.route, selected, d.sender.Need, d.expressionFailed); err != nil {
		return err
	}
	presence, err := r.store.Presence(ctx, r.route.Name)
	if err != nil {
		return err
	}
	identity := r.health.snapshot().identity
	from := identity.From
	if settled := presence.Settled.Add(-clockSlack); settled.After(from) {
		from = settled
	}
	defer d.saveLastLedger(ctx)
	var turns sync.WaitGroup
	defer turns.Wait()
	return selected.Subscribe(ctx, stream.Subscription{
		Durable: identity.Durable, Start: stream.FromTime(from), Description: "kubewake's route " + r.route.Name,
		Workers: d.sender.Workers, Behind: d.behind,
		Skip:  func(e *stream.Event) bool { return d.ledger.Load().skip(e) },
		Began: func(turn context.Context) error { return d.begin(turn, &turns) },
	}, d.handle)
}

// begin starts a turn, which lasts as long as its context. Other replicas may have delivered since the last one.
func (d *delivery) begin(turn context.Context, turns *sync.WaitGroup) error {
	marks := map[string]rule.Mark{}
	last, err := d.store.Progress(turn, d.route.Name)
	if err == nil && d.route.Throttle.For > 0 {
		marks, err = d.store.Marks(turn, d.route.Name)
	}
	var ledger *sentLedger
	if err == nil {
		d.saveLastLedger(turn)
		ledger, err = d.loadLedger(turn)
	}
	if err != nil {
		d.health.setProblem(err)
		return err
	}
	d.ledger.Store(ledger)
	d.chooser.restart(marks)
	d.mu.Lock()
	d.waiting, d.troubled = map[*stream.Event]*parcel{}, map[*parcel]time.Time{}
	d.mu.Unlock()
	d.health.setProblem(nil)
	end := d.health.beginTurn(last)
	d.log.Info("this replica delivers the route")
	turns.Go(func() { d.keepLedger(turn, ledger) })
	turns.Go(func() {
		defer end()
		for sleep(turn, forgetEvery) {
			d.forget(turn)
		}
	})
	return nil
}

// forget drops a throttle's old marks, unless events of any age may be queued behind one that fails.
func (d *delivery) forget(ctx context.Context) {
	if d.route.Throttle.For == 0 || d.newest.Load() == 0 || d.health.snapshot().progress.Error != "" {
		return
	}
	before := d.chooser.forget(time.Unix(0, d.newest.Load()).Add(-forgetSlack))
	if err := d.store.DropMarks(ctx, d.route.Name, before); err != nil && ctx.Err() == nil {
		d.warn("cannot drop the throttle's old marks", "error", err)
	}
}

// handle makes one try, and asks for the event again if that fails. So the subscription checks before each try that the turn still holds.
func (d *delivery) handle(ctx context.Context, e *stream.Event) error {
	d.mu.Lock()
	p := d.waiting[e]
	d.mu.Unlock()
	if p == nil {
		p = &parcel{}
	}
	wait, done := d.advance(ctx, e, p)
	d.mu.Lock()
	defer d.mu.Unlock()
	if done {
		delete(d.waiting, e)
		d.ledger.Load().finish(e)
		return nil
	}
	d.waiting[e] = p
	return stream.Later(wait)
}

// advance decides on an event, unless that is done, and makes one try if it is to be sent.
func (d *delivery) advance(ctx context.Context, e *stream.Event, p *parcel) (wait time.Duration, done bool) {
	if p.notice != nil {
		return d.try(ctx, p)
	}
	chosen, err := d.chooser.choose(ctx, e)
	d.newest.Store(e.Stored.UnixNano())
	switch {
	case err != nil:
		return d.stalled(ctx, p, "cannot read an object's earlier form", err), false
	case chosen.notice == nil:
		d.finished(p, func(c *condition) {
			if chosen.throttled {
				c.throttled++
			}
		})
		return 0, true
	}
	p.choice = chosen
	return d.try(ctx, p)
}

// try delivers a parcel or sets it aside, or says how long to wait.
func (d *delivery) try(ctx context.Context, p *parcel) (wait time.Duration, done bool) {
	n := p.notice
	// The mark is stored first, or a crash could let a second event of its key through.
	if p.mark != "" {
		if err := d.store.PutMark(ctx, d.route.Name, p.mark, rule.Mark{ID: n.ID, At: n.Stored}); err != nil {
			return d.stalled(ctx, p, "cannot store the throttle's mark", err), false
		}
		p.mark = ""
	}
	if wait := d.sender.Wait(); wait > 0 {
		return wait, false
	}
	lasting, cancel := outlast(ctx, grace)
	defer cancel()
	failure := d.sender.Send(lasting, n)
	if failure == nil {
		d.finished(p, func(c *condition) { c.sent, c.progress.LastSuccess = c.sent+1, time.Now() })
		return 0, true
	}
	wait, setAside := p.tries.After(failure)
	if setAside {
		err := d.store.SetAside(ctx, d.route.Name, n, failure.Cause)
		if err == nil {
			d.log.Warn("an event was set aside; `kubewake routes retry` sends it again", "event", n.Title(), "id", n.ID, "error", failure.Cause)
			d.finished(p, func(c *condition) { c.failures, c.setAside, c.aside = c.failures+1, c.setAside+1, c.aside+1 })
			return 0, true
		}
		failure.Cause += ", and the event cannot be set aside: " + err.Error()
	}
	d.failed(ctx, p, failure.Cause)
	return wait, false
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
