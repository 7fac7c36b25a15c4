package sources

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	// A watch is asked to end after one to two times watchSeconds, so that feeds do not reopen together.
	watchSeconds = 300
	// watchGrace later it is taken for dead. Bookmarks are no heartbeat: some resources get none.
	watchGrace = 15 * time.Second
	// healthyAfter is how long a watch must stay open, if it brings no progress, to reset the backoff.
	healthyAfter = 500 * time.Millisecond

	// A DELETED that needs checking waits for those right behind it, to check them together.
	gatherWait   = 2 * time.Millisecond
	gatherEvents = 1000
	gatherBytes  = 2 << 20
)

var errClosed = errors.New("the watch ended at once: the API server may be unreachable")

// watchEvent is an event that is not an error. Its item is nil if there was none in time.
type watchEvent struct {
	typ  watch.EventType
	item *item
}

type openWatch struct {
	events  <-chan watch.Event
	stop    func()
	timeout time.Duration
}

func (l *loop) openWatch(ctx context.Context, options metav1.ListOptions) (*openWatch, error) {
	seconds := watchSeconds + rand.Int64N(watchSeconds)
	options.TimeoutSeconds, options.AllowWatchBookmarks = &seconds, true
	timeout := time.Duration(seconds) * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+watchGrace)
	w, err := l.watcher.Watch(ctx, options)
	if err != nil {
		cancel()
		return nil, err
	}
	return &openWatch{events: w.ResultChan(), timeout: timeout, stop: func() { cancel(); w.Stop() }}, nil
}

// next returns the next event, or an empty one when patience runs out, or errClosed.
func (w *openWatch) next(patience <-chan time.Time) (watchEvent, error) {
	select {
	case <-patience:
		return watchEvent{}, nil
	case e, open := <-w.events:
		if !open {
			return watchEvent{}, errClosed
		}
		if status, ok := e.Object.(*metav1.Status); ok {
			return watchEvent{}, apierrors.FromObject(status)
		}
		object, ok := e.Object.(*item)
		if !ok || e.Type == watch.Error || object.version == "" {
			return watchEvent{}, errors.New("the API server sent a watch event with no resourceVersion and no status")
		}
		return watchEvent{typ: e.Type, item: object}, nil
	}
}

// watch follows one watch to its end. With no error, the next one opens at once.
func (l *loop) watch(ctx context.Context, from pipeline.Start) error {
	options := l.selectors()
	options.ResourceVersion = from.Position
	w, err := l.openWatch(ctx, options)
	if err != nil {
		return l.describe("watch", err)
	}
	defer w.stop()
	opened := time.Now()
	// After a failure, an open watch proves nothing yet: saying so would make the state flap.
	if !l.failing {
		if err := l.emit(pipeline.Change{Kind: pipeline.Watching}); err != nil {
			return err
		}
	}

	trial := time.NewTimer(healthyAfter)
	defer trial.Stop()
	// The first event repeats the newest one. A bookmark before it comes from a server
	// that lags, and would take the feed back behind what it has published.
	healthy, behind := false, from.Position != from.Newest
	for err == nil {
		var e watchEvent
		if e, err = w.next(trial.C); e.item != nil && (!behind || e.typ != watch.Bookmark) {
			behind, err = false, l.handle(ctx, w, e)
		}
		if err == nil && !healthy && (e.item == nil || l.start() != from) {
			healthy, l.failing, l.relisted = true, false, false
			l.retry.Reset()
			err = l.emit(pipeline.Change{Kind: pipeline.Watching})
		}
	}
	if !healthy || !errors.Is(err, errClosed) {
		return l.describe("watch", err)
	}
	// Only an end at the agreed time rules out a lost connection, and with it a restore.
	late := time.Since(opened) - w.timeout
	l.verified = late > -time.Second && late < watchGrace/2
	return nil
}

// handle emits an event, and those gathered with it.
func (l *loop) handle(ctx context.Context, w *openWatch, first watchEvent) error {
	if first.typ != watch.Deleted || !l.spec.Leavable {
		return l.emitEvent(first, nil)
	}
	// The server says DELETED also for an object that only left the selector.
	events, watchErr := gather(w, first)
	var deleted []event.Ref
	for _, e := range events {
		if e.typ == watch.Deleted {
			deleted = append(deleted, l.ref(e.item))
		}
	}
	surviving, err := l.Surviving(ctx, deleted)
	if err != nil {
		return err
	}
	for _, e := range events {
		if err := l.emitEvent(e, surviving); err != nil {
			return err
		}
	}
	return watchErr
}

func gather(w *openWatch, first watchEvent) ([]watchEvent, error) {
	events, size := []watchEvent{first}, 0
	wait := time.NewTimer(gatherWait)
	defer wait.Stop()
	for until := time.Now().Add(50 * gatherWait); len(events) < gatherEvents && size < gatherBytes && time.Now().Before(until); wait.Reset(gatherWait) {
		e, err := w.next(wait.C)
		if e.item == nil {
			return events, err
		}
		events, size = append(events, e), size+len(e.item.raw)
	}
	return events, nil
}

func (l *loop) emitEvent(e watchEvent, surviving map[string]bool) error {
	switch {
	case e.typ == watch.Bookmark:
		return l.emit(pipeline.Change{Kind: pipeline.Bookmark, Ref: event.Ref{ResourceVersion: e.item.version}})
	case e.typ != watch.Deleted:
		return l.emitObject(pipeline.Put, e.item)
	case surviving[e.item.uid]:
		return l.emitObject(pipeline.Left, e.item)
	default:
		return l.emitObject(pipeline.Deleted, e.item)
	}
}
