package route

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/route/rule"
	"github.com/kubewake/kubewake/internal/route/state"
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

	// requests bounds the requests in flight. retries bounds those of held events, so that they cannot take all.
	requests, retries *semaphore.Weighted
	// startDrain runs [delivery.drain] in the present turn.
	startDrain func(*heldObject, *parcel, time.Duration)
	// deciding is held while a handler decides on events in the stream's order.
	deciding sync.Mutex

	mu sync.Mutex
	// logged holds when each kind of warning was last logged.
	logged map[string]time.Time
	turnState
}

// turnState is what a delivery knows during one turn.
type turnState struct {
	// waiting holds the events that were read and are not done. With throttle.by, undecided lists those with no decision, in order.
	waiting   map[*stream.Event]*parcel
	undecided []*stream.Event
	// failing holds the parcels that have failed and will be tried again.
	failing map[*parcel]state.Failing
	// held has the objects whose events wait in the state stream, by their keys.
	held map[string]*heldObject
	// ahead, if set, is the held object that later events wait for. Until overtakeUntil, one of them may try.
	ahead         *heldObject
	overtakeUntil time.Time
	// rateQueue lists the parcels that wait for the route's rate.
	rateQueue  []*parcel
	rejections rule.Rejections
	// probed is when the last probe was made during a run of rejections.
	probed time.Time
}

// parcel is an event on its way. Once it is decided, one goroutine at a time uses it.
type parcel struct {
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
func (r *runner) send(ctx context.Context, selected *stream.Reader) (err error) {
	d := &delivery{runner: r, logged: map[string]time.Time{}}
	if d.sender, err = post.Open(r.route, r.gates); err != nil {
		return err
	}
	defer d.sender.Close()
	d.requests, d.retries = semaphore.NewWeighted(int64(d.sender.Workers)), semaphore.NewWeighted(int64(d.sender.Workers+1)/2)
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
		Skip:  d.read,
		Began: func(turn context.Context) error { return d.begin(turn, &turns) },
	}, d.handle)
}

// begin starts a turn, which lasts as long as its context. Other replicas may have delivered since the last one.
func (d *delivery) begin(turn context.Context, turns *sync.WaitGroup) error {
	turns.Wait()
	marks := map[string]rule.Mark{}
	last, err := d.store.Progress(turn, d.route.Name)
	if err == nil && d.route.Throttle.For > 0 {
		marks, err = d.store.Marks(turn, d.route.Name)
	}
	var held []state.Held
	if err == nil {
		held, err = d.store.ListHeld(turn, d.route.Name)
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
	d.turnState = turnState{
		waiting: map[*stream.Event]*parcel{}, failing: map[*parcel]state.Failing{}, held: map[string]*heldObject{},
		rejections: rule.Rejections{SetAside: last.SetAsideInARow},
	}
	d.mu.Unlock()
	d.health.setProblem(nil)
	end := d.health.beginTurn(last)
	d.log.Info("this replica delivers the route")
	d.startDrain = func(o *heldObject, p *parcel, wait time.Duration) { turns.Go(func() { d.drain(turn, o, p, wait) }) }
	d.resume(held)
	turns.Go(func() { d.keepLedger(turn, ledger) })
	turns.Go(func() {
		defer end()
		for sleep(turn, forgetEvery) {
			d.forget(turn)
		}
	})
	return nil
}

// handle makes one try, and asks for the event again if that fails. So the subscription checks before each try that the turn still holds.
func (d *delivery) handle(ctx context.Context, e *stream.Event) error {
	d.mu.Lock()
	p := d.waiting[e]
	d.mu.Unlock()
	if err := d.decide(ctx, e, p); err != nil {
		// Another handler may be deciding on this parcel, so only its tries may be used here.
		d.noteFailure(ctx, p, "", err.Error())
		return stream.Later(p.tries.After(&rule.Failure{}))
	}
	chosen := p.choice
	if wait, done := d.advance(ctx, p); !done {
		return stream.Later(wait)
	}
	d.chooser.finish(chosen)
	d.ledger.Load().finish(e)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.waiting, e)
	return nil
}

// advance takes a decided parcel one step further. It is done once it was sent, set aside or held, or if it was not chosen.
func (d *delivery) advance(ctx context.Context, p *parcel) (wait time.Duration, done bool) {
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
		if wait, done = d.try(ctx, p); done || !d.shouldHold(p) {
			return wait, done
		}
	}
	if err := d.hold(ctx, p, wait); err != nil {
		return max(wait, d.stalled(ctx, p, err)), false
	}
	return 0, true
}
