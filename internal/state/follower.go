package state

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// feedGrace is how long a build waits for a feed that the stream does not have, before it sweeps that feed's objects.
// A bridge notices within 10 seconds that its stream was purged.
const feedGrace = 15 * time.Second

// Step is given an object event, marker or checkpoint, and the updates that it led to. A sweep has no event.
// A put whose event has Parts has no body, since the stream has lost that.
type Step func(*wire.Event, []Update) error

// Handler takes one build of a [Follower]. Any of its functions may be nil. An error leads to another build, unless it is a [backoff.Permanent].
type Handler struct {
	// Step gets only each subject's last message until Changed has been called, and from then on all.
	Step Step
	// Flush is called after each batch of steps.
	Flush func() error
	// Changed is called when the build has caught up, and then whenever more has changed than objects. It must not keep the outline.
	Changed func(Outline)
	// Ended is told why the build has ended.
	Ended func(error)
}

// Follower reads a selection's current state and follows it. It stores no position:
// after a hole, a wrong digest or a recreated stream it starts another build.
type Follower struct {
	log.Reader
	// Grace is feedGrace, unless a test has changed it before Run.
	Grace time.Duration
	// Synced is closed once the state has been complete.
	Synced chan struct{}

	// mu guards what Status reads. Run's goroutine alone writes that, and so reads it without the lock.
	mu   sync.Mutex
	fold *fold
	// problem is why the state is not complete, or nil.
	problem error
}

// NewFollower returns one that does nothing until [Follower.Run].
func NewFollower(r log.Reader) *Follower {
	return &Follower{Reader: r, Grace: feedGrace, Synced: make(chan struct{}), fold: newFold(r.Selection, nil), problem: errReading}
}

// Status returns the open feeds, and why the state is not complete.
func (f *Follower) Status(now time.Time) ([]FeedHealth, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.fold.health(now), f.problem
}

// Run follows the log until ctx ends, with a handler from begin for each build. If known is nil, each build starts from nothing.
// Otherwise it has the versions of the objects in a copy, and the builds pass on only how the log differs from that copy.
func (f *Follower) Run(ctx context.Context, known map[wire.Key]string, begin func() (Handler, error)) error {
	f.locked(func() { f.fold = newFold(f.Selection, known) })
	keepsCopy := known != nil
	return f.Keep(ctx, func(opened func()) error {
		if !keepsCopy {
			f.locked(func() { f.fold = newFold(f.Selection, nil) })
		}
		h, err := begin()
		if err == nil {
			err = f.build(ctx, opened, h)
		}
		f.locked(func() { f.problem = err })
		if h.Ended != nil {
			h.Ended(err)
		}
		return err
	})
}

func (f *Follower) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// build reads the current state and follows it, until something goes wrong.
func (f *Follower) build(ctx context.Context, opened func(), h Handler) error {
	cursor, spans, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer cursor.Close()
	opened()
	// The handler runs without the lock, since it may ask for the status.
	step := func(e *wire.Event, updates []Update) error {
		f.mu.Unlock()
		defer f.mu.Lock()
		if h.Step == nil {
			return nil
		}
		return h.Step(e, updates)
	}
	apply := f.Decoder().Each(ctx, func(e *wire.Event) (err error) {
		f.locked(func() { err = f.fold.step(e, step) })
		return err
	})
	// The spans are read one after the other, so the state is that of one offset only once the cursor has passed them all.
	reached, _ := cursor.Opened()
	var ahead uint64
	err = f.ScanLast(ctx, spans, false, func(msg wire.Message) error {
		ahead = max(ahead, msg.Offset)
		return apply(msg)
	})
	var caughtUp, reviewed time.Time
	for {
		// A review looks at every feed and unseen object, which is too much for each batch of a busy stream.
		changed := f.fold.changed || !f.fold.following
		review := err == nil && cursor.CaughtUp() && (f.fold.following || reached.Offset >= ahead) && (changed || time.Since(reviewed) > time.Second)
		if review {
			reviewed = time.Now()
			caughtUp = cmp.Or(caughtUp, reviewed)
			f.locked(func() { err = f.sweep(reviewed.Sub(caughtUp) > f.Grace, step) })
		}
		if h.Flush != nil {
			err = cmp.Or(h.Flush(), err)
		}
		if err != nil {
			return err
		}
		if review && changed && h.Changed != nil {
			h.Changed(f.fold.outline())
		}
		if review || !f.fold.following {
			f.report()
		}
		var batch []wire.Message
		batch, err = cursor.Next(ctx)
		for i := 0; i < len(batch) && err == nil; i++ {
			reached, err = batch[i].Record, apply(batch[i])
		}
	}
}

// open starts a build. The cursor brings the current state and then follows the log, unless spans have that state.
func (f *Follower) open(ctx context.Context) (_ log.Cursor, spans []log.Span, err error) {
	var found log.Markers
	if !f.NoObjects {
		if found, err = f.Markers(ctx, 0); err != nil {
			return nil, nil, err
		}
	}
	churned := len(f.Churned(found)) > 0
	cursor, err := f.Log.Open(ctx, log.Span{Filters: f.Filters(), Start: log.Start{Next: churned, LastOfEach: !churned}, Description: log.Rebuildable})
	if err != nil {
		return nil, nil, err
	}
	if churned {
		// The markers are read again, so that a feed that opened before the cursor did is in a span.
		if found, err = f.Markers(ctx, 0); err == nil {
			spans, err = f.StateSpans(ctx, found)
		}
		if err != nil {
			cursor.Close()
			return nil, nil, err
		}
	}
	f.locked(func() { f.fold.build(found.Floors()) })
	return cursor, spans, nil
}

func (f *Follower) sweep(overdue bool, step Step) error {
	f.fold.catchUp()
	f.fold.changed = false
	f.fold.sweep(overdue)
	if updates := f.fold.take(); len(updates) > 0 {
		return step(nil, updates)
	}
	return nil
}

func (f *Follower) report() {
	f.locked(func() {
		if f.fold.following {
			f.fold.forgetClosed()
		}
		f.problem = f.fold.missing()
	})
	select {
	case <-f.Synced:
	default:
		if f.problem == nil {
			close(f.Synced)
		}
	}
}
