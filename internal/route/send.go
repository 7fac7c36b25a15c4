package route

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/route/store"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// grace is how long a request may go on after a stop, so that a restart seldom repeats one. It is shorter than the lock's TTL, so the request ends before another replica takes over.
	grace = 2 * time.Second
	// forgetEvery is how often a throttle drops its old marks. forgetSlack allows for events that are handled after later ones.
	forgetEvery = time.Minute
	forgetSlack = 10 * time.Minute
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
	// dedup is replaced each time that the lock is acquired, and is nil until then.
	dedup atomic.Pointer[sharedDedup]
	// parked is set once an event has been held or set aside. A power cut in NATS can take such an event back with its
	// acknowledgement, so from then on what this process remembers as done proves nothing after a break.
	parked atomic.Bool

	// requests bounds the requests in flight. retries bounds those of held events, so that they cannot take all.
	requests, retries *semaphore.Weighted
	// startDrain runs [delivery.drain] for as long as the lock is held.
	startDrain func(*heldObject, *message, time.Duration)
	// deciding is held while a handler decides on events in the stream's order.
	deciding sync.Mutex

	mu sync.Mutex
	// logged holds when each kind of warning was last logged.
	logged map[string]time.Time
	lockState
}

// lockState is what a delivery knows while it holds the lock.
type lockState struct {
	// waiting holds the events that were read and are not done. With throttle.by, undecided lists those with no decision, in order.
	waiting   map[*wire.Event]*message
	undecided []*wire.Event
	// failing holds the messages that have failed and will be tried again.
	failing map[*message]store.Failing
	// held has the objects whose events wait in the state stream, by their keys.
	held map[string]*heldObject
	// ahead, if set, is the held object that later events wait for. Until overtakeUntil, one of them may try.
	ahead         *heldObject
	overtakeUntil time.Time
	// rateQueue lists the messages that wait for the route's rate.
	rateQueue  []*message
	rejections rule.Rejections
	// probed is when the last probe was made during a run of rejections.
	probed time.Time
}

// message is an event on its way. Once it is decided, one goroutine at a time uses it.
type message struct {
	choice
	decided bool
	// read is when the event was read from the stream.
	read  time.Time
	tries rule.Tries
	// sent or failure is the result of the last try. Neither is set if that made no request.
	sent    bool
	failure *rule.Failure
}

// send delivers the selection's events until ctx ends or the stream cannot be read.
func (r *runner) send(ctx context.Context, selected log.Reader) (err error) {
	d := &delivery{runner: r, logged: map[string]time.Time{}}
	if d.sender, err = post.Open(r.route, r.gates); err != nil {
		return err
	}
	defer d.sender.Close()
	d.requests, d.retries = semaphore.NewWeighted(int64(d.sender.Workers)), semaphore.NewWeighted(int64(d.sender.Workers+1)/2)
	if d.chooser, err = newChooser(r.route, selected, d.sender.Format, d.expressionFailed); err != nil {
		return err
	}
	presence, err := r.store.Presence(ctx, r.route.Name)
	if err != nil {
		return err
	}
	identity := r.health.snapshot().identity
	from := identity.From
	if settled := presence.Settled.Add(-log.ClockSlack); settled.After(from) {
		from = settled
	}
	defer d.saveLastDedup(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	return r.stream.Subscribe(ctx, selected, jslog.Subscription{
		Durable: identity.Durable, Start: log.Start{Time: from}, Description: "kubewake's route " + r.route.Name,
		Workers: d.sender.Workers, Behind: d.behind,
		Skip: d.read, Redo: d.parked.Load,
		Began: func(locked context.Context) error { return d.begin(locked, &workers) },
	}, d.handle)
}

// begin is called with a context that lasts as long as the lock is held. Other replicas may have delivered since the last time.
func (d *delivery) begin(locked context.Context, workers *sync.WaitGroup) error {
	workers.Wait()
	marks := map[string]rule.Mark{}
	last, err := d.store.Progress(locked, d.route.Name)
	if err == nil && d.route.Throttle.For > 0 {
		marks, err = d.store.Marks(locked, d.route.Name)
	}
	var held []store.Held
	if err == nil {
		held, err = d.store.ListHeld(locked, d.route.Name)
	}
	var dedup *sharedDedup
	if err == nil {
		d.saveLastDedup(locked)
		dedup, err = d.loadDedup(locked)
	}
	if err != nil {
		d.health.setProblem(err)
		return err
	}
	d.dedup.Store(dedup)
	d.chooser.restart(marks)
	d.mu.Lock()
	d.lockState = lockState{
		waiting: map[*wire.Event]*message{}, failing: map[*message]store.Failing{}, held: map[string]*heldObject{},
		rejections: rule.Rejections{SetAside: last.SetAsideInARow},
	}
	d.mu.Unlock()
	d.health.setProblem(nil)
	end := d.health.acquired(last)
	d.log.Info("this replica delivers the route")
	d.startDrain = func(o *heldObject, p *message, delay time.Duration) {
		workers.Go(func() { d.drain(locked, o, p, delay) })
	}
	d.resume(held)
	workers.Go(func() { d.keepDedup(locked, dedup) })
	workers.Go(func() {
		defer end()
		for wait.Sleep(locked, forgetEvery) {
			d.forget(locked)
		}
	})
	return nil
}

// handle makes one try, and asks for the event again if that fails. So the subscription checks before each try that it still has the lock.
func (d *delivery) handle(ctx context.Context, e *wire.Event) error {
	// The whole route runs that far behind, so that an event knows what follows it.
	if early := time.Until(e.Stored.Add(d.route.Debounce)); d.route.Debounce > 0 && early > 0 {
		return jslog.Later(early)
	}
	d.mu.Lock()
	p := d.waiting[e]
	d.mu.Unlock()
	if err := d.decide(ctx, e, p); err != nil {
		// Another handler may be deciding on this message, so only its tries may be used here.
		d.noteFailure(ctx, p, "", err.Error())
		return jslog.Later(p.tries.After(&rule.Failure{}))
	}
	chosen := p.choice
	if delay, done := d.advance(ctx, p); !done {
		return jslog.Later(delay)
	}
	d.chooser.finish(chosen)
	d.dedup.Load().finish(e)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.waiting, e)
	return nil
}

// advance takes a decided message one step further. It is done once it was sent, set aside or held, or if it was not chosen.
func (d *delivery) advance(ctx context.Context, p *message) (delay time.Duration, done bool) {
	if p.notice == nil {
		d.finished(p, func(c *condition) {
			if p.throttled {
				c.throttled++
			}
		})
		return 0, true
	}
	if !d.isHeld(p.notice) {
		p.failure = nil
		if delay, done = d.try(ctx, p); done || !d.shouldHold(p) {
			return delay, done
		}
	}
	if err := d.hold(ctx, p, delay); err != nil {
		return max(delay, d.stalled(ctx, p, err)), false
	}
	return 0, true
}
