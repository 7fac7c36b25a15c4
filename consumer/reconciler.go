package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer/internal/pull"
	"github.com/kubewake/kubewake/event"
)

// feedGrace is how long a build waits for a feed that the stream does not have, before it sweeps that feed's objects.
// A bridge notices within 10 seconds that its stream was purged.
const feedGrace = 15 * time.Second

// Reconciler keeps a [Store] equal to the stream.
//
// It stores no position. At its start, and after a hole, a wrong digest or a recreated stream, it reads the
// last message of each subject and applies the differences. So it may crash, or stay away for any time.
type Reconciler struct {
	reader *reader
	store  Store
	grace  time.Duration

	started atomic.Bool
	synced  chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	fold    *fold
	problem error // why the store is not complete
	fatal   error // why Run cannot start, or has ended
}

// NewReconciler returns a Reconciler, which does nothing until [Reconciler.Run].
func NewReconciler(js jetstream.JetStream, selection Selection, store Store) *Reconciler {
	reader, err := newReader(js, selection)
	return &Reconciler{
		reader: reader, store: store, grace: feedGrace, synced: make(chan struct{}), stopped: make(chan struct{}),
		fold: newFold(nil, reader.seesAll), problem: errReading, fatal: err,
	}
}

// Run follows the stream, and returns nil when ctx ends. It can be called once.
func (r *Reconciler) Run(ctx context.Context) error {
	if r.started.Swap(true) {
		return errors.New("a Reconciler or Mirror runs only once")
	}
	defer close(r.stopped)
	err := r.run(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.fatal = err; err == nil {
		r.fatal = fmt.Errorf("stopped reading the stream: %w", context.Cause(ctx))
	}
	return err
}

// WaitForSync returns nil once the copy has, for the first time, all of every selected feed, with at least one feed
// for each named source. If Run fails, it returns that error. If ctx ends, the error says what was missing.
func (r *Reconciler) WaitForSync(ctx context.Context) error {
	select {
	case <-r.synced:
	case <-r.stopped:
	case <-ctx.Done():
	}
	err := r.Status().Err
	switch {
	case isClosed(r.synced), err == nil:
		return nil
	case isClosed(r.stopped):
		return r.Status().Err
	}
	return fmt.Errorf("stream %q: %w: %w", r.reader.Stream, err, context.Cause(ctx))
}

// Status returns the state of the copy and of its feeds.
func (r *Reconciler) Status() Status {
	connected := r.reader.stream.JS.Conn().IsConnected()
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Err: r.problem, Feeds: r.fold.feedStatus(time.Now())}
	if r.fatal != nil {
		status.Err = r.fatal
	} else if !connected {
		status.Err = errors.New("not connected to NATS")
	}
	return status
}

func (r *Reconciler) run(ctx context.Context) error {
	if r.fatal != nil {
		return r.fatal
	}
	versions, err := r.store.Versions(ctx)
	if err != nil {
		return fmt.Errorf("reading the store's versions: %w", err)
	}
	r.mu.Lock()
	r.fold = newFold(versions, r.reader.seesAll)
	r.mu.Unlock()
	return r.reader.run(ctx, func(ctx context.Context) error {
		err := r.build(ctx)
		r.setProblem(err)
		return err
	})
}

// build reads the current state and follows it, until something goes wrong.
func (r *Reconciler) build(ctx context.Context) error {
	floors, err := r.floors(ctx)
	if err != nil {
		return err
	}
	cursor, err := r.reader.stream.OpenCurrent(ctx, r.reader.filters()...)
	if err != nil {
		return err
	}
	defer cursor.Close()
	r.reader.opened = true
	r.mu.Lock()
	r.fold.rebuild(floors)
	r.mu.Unlock()

	var batch []pull.Message
	var caughtUp, reviewed time.Time
	for {
		err := r.foldBatch(ctx, batch)
		// A review looks at every feed and unseen object, which is too much for each batch of a busy stream.
		review := err == nil && (!r.fold.caughtUp || r.fold.stirred || time.Since(reviewed) > time.Second)
		if review && cursor.CaughtUp() {
			if reviewed = time.Now(); caughtUp.IsZero() {
				caughtUp = reviewed
			}
			r.mu.Lock()
			r.fold.caughtUp, r.fold.stirred = true, false
			r.fold.sweep(reviewed.Sub(caughtUp) > r.grace)
			r.mu.Unlock()
		}
		// The fold counts on its updates being stored, also those from before a hole.
		if updates := r.fold.take(); len(updates) > 0 {
			if err := r.store.Apply(ctx, updates); err != nil {
				return stopError{fmt.Errorf("updating the store: %w", err)}
			}
		}
		if err != nil {
			return err
		}
		if review {
			r.setProblem(r.fold.missing(&r.reader.Selection))
		}
		if batch, err = cursor.Next(ctx); err != nil {
			return err
		}
	}
}

func (r *Reconciler) foldBatch(ctx context.Context, batch []pull.Message) error {
	for _, msg := range batch {
		m, err := r.reader.decode(ctx, msg)
		if m != nil && err == nil {
			r.mu.Lock()
			err = r.fold.apply(m)
			r.mu.Unlock()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// floors reads ahead, since a build meets a feed's end marker only after the objects that it rules out.
func (r *Reconciler) floors(ctx context.Context) (map[Key]event.Sequence, error) {
	markers, err := r.reader.stream.Last(ctx, r.reader.markers())
	floors := map[Key]event.Sequence{}
	for _, msg := range markers {
		if m, err := parse(msg.Msg); err == nil && m.Type == event.TypeResyncEnd {
			floors[m.feed] = m.Marker.Floor
		}
	}
	return floors, err
}

func (r *Reconciler) setProblem(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.problem = err; err == nil && !isClosed(r.synced) {
		close(r.synced)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
