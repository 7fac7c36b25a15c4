package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Reconciler keeps a [Store] equal to the stream.
//
// It stores no position. At its start, and after a hole, a wrong digest or a recreated stream, it reads the
// current state and applies the differences. So it may crash, or stay away for any time.
type Reconciler struct {
	follower *state.Follower
	js       jetstream.JetStream
	store    Store

	started atomic.Bool
	stopped chan struct{}

	mu sync.Mutex
	// fatal is why Run cannot start, or has ended.
	fatal error
}

// NewReconciler returns a Reconciler, which does nothing until [Reconciler.Run].
func NewReconciler(js jetstream.JetStream, selection Selection, store Store) *Reconciler {
	_, reader, err := selection.open(js)
	return &Reconciler{follower: state.NewFollower(reader), js: js, store: store, stopped: make(chan struct{}), fatal: err}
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
	r.fatal = err
	if err == nil {
		r.fatal = fmt.Errorf("stopped reading the stream: %w", context.Cause(ctx))
	}
	return err
}

// WaitForSync returns nil once the copy has, for the first time, all of every selected feed, with at least one feed
// for each named source. If Run fails, it returns that error. If ctx ends, the error says what was missing.
func (r *Reconciler) WaitForSync(ctx context.Context) error {
	select {
	case <-r.follower.Synced:
	case <-r.stopped:
	case <-ctx.Done():
	}
	err := r.Status().Err
	switch {
	case isClosed(r.follower.Synced), err == nil:
		return nil
	case isClosed(r.stopped):
		return r.Status().Err
	}
	return fmt.Errorf("stream %q: %w: %w", r.follower.Log.Name(), err, context.Cause(ctx))
}

// Status returns the state of the copy and of its feeds.
func (r *Reconciler) Status() Status { return r.statusAt(time.Now()) }

func (r *Reconciler) statusAt(now time.Time) (status Status) {
	feeds, err := r.follower.Status(now)
	for _, feed := range feeds {
		status.Feeds = append(status.Feeds, FeedStatus{Feed: Key(feed.Feed), Health: Health(feed.Health), Error: feed.Error, Objects: feed.Objects, Heard: feed.Heard})
	}
	if !r.js.Conn().IsConnected() {
		err = errors.New("not connected to NATS")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	status.Err = cmp.Or(r.fatal, err)
	return status
}

func (r *Reconciler) run(ctx context.Context) error {
	if r.fatal != nil {
		return r.fatal
	}
	stored, err := r.store.Versions(ctx)
	if err != nil {
		return fmt.Errorf("reading the store's versions: %w", err)
	}
	versions := make(map[wire.Key]string, len(stored))
	for key, version := range stored {
		versions[wire.Key(key)] = version
	}
	var pending []Update
	flush := func() error {
		updates := pending
		if pending = nil; len(updates) == 0 {
			return nil
		}
		if err := r.store.Apply(ctx, updates); err != nil {
			return backoff.Permanent(fmt.Errorf("updating the store: %w", err))
		}
		return nil
	}
	step := func(_ *wire.Event, folded []state.Update) error {
		for _, u := range folded {
			update := Update{Action: Action(u.Action), Object: Object{Key: Key(u.Key), Version: u.Version}}
			if u.Event != nil {
				update.Ref, update.JSON = u.Event.Ref, u.Event.Object
			}
			// A store keeps what it has of an object whose new body is lost.
			if update.Action.Removes() || u.Event.Parts == nil {
				pending = append(pending, update)
			}
		}
		if len(pending) < maxBatch {
			return nil
		}
		return flush()
	}
	return unlessStopped(ctx, r.follower.Run(ctx, versions, func() (state.Handler, error) { return state.Handler{Step: step, Flush: flush}, nil }))
}

// maxBatch is about the most updates that a store gets at once.
const maxBatch = 1000

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
