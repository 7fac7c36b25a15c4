package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/stream"
)

// Reconciler keeps a [Store] equal to the stream.
//
// It stores no position. At its start, and after a hole, a wrong digest or a recreated stream, it reads the
// current state and applies the differences. So it may crash, or stay away for any time.
type Reconciler struct {
	copy  *stream.Copy
	store Store

	started atomic.Bool
	stopped chan struct{}

	mu sync.Mutex
	// fatal is why Run cannot start, or has ended.
	fatal error
}

// NewReconciler returns a Reconciler, which does nothing until [Reconciler.Run].
func NewReconciler(js jetstream.JetStream, selection Selection, store Store) *Reconciler {
	reader, err := selection.reader(js)
	return &Reconciler{copy: stream.NewCopy(reader), store: store, stopped: make(chan struct{}), fatal: err}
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
	case <-r.copy.Synced:
	case <-r.stopped:
	case <-ctx.Done():
	}
	err := r.Status().Err
	switch {
	case isClosed(r.copy.Synced), err == nil:
		return nil
	case isClosed(r.stopped):
		return r.Status().Err
	}
	return fmt.Errorf("stream %q: %w: %w", r.copy.Stream.Name, err, context.Cause(ctx))
}

// Status returns the state of the copy and of its feeds.
func (r *Reconciler) Status() Status { return r.statusAt(time.Now()) }

func (r *Reconciler) statusAt(now time.Time) (status Status) {
	feeds, err := r.copy.Status(now)
	for _, feed := range feeds {
		status.Feeds = append(status.Feeds, FeedStatus{Feed: Key(feed.Feed), Health: Health(feed.Health), Error: feed.Error, Objects: feed.Objects, Heard: feed.Heard})
	}
	if !r.copy.Stream.JS.Conn().IsConnected() {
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
	versions := make(map[stream.Key]string, len(stored))
	for key, version := range stored {
		versions[stream.Key(key)] = version
	}
	return unlessStopped(ctx, r.copy.Run(ctx, versions, r.apply))
}

func (r *Reconciler) apply(ctx context.Context, folded []stream.Update) error {
	updates := make([]Update, 0, len(folded))
	for _, u := range folded {
		update := Update{Action: Action(u.Action), Object: Object{Key: Key(u.Key), Version: u.Version}}
		if u.Event != nil {
			update.Ref, update.JSON = u.Event.Ref, u.Event.Object
		}
		// A store keeps what it has of an object whose new body is lost.
		if update.Action.Removes() || u.Event.Parts == nil {
			updates = append(updates, update)
		}
	}
	if len(updates) == 0 {
		return nil
	}
	return r.store.Apply(ctx, updates)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
