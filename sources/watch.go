package sources

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	// healthyAfter is how long a watch must stay open, if it brings no progress, to reset the backoff.
	healthyAfter = 500 * time.Millisecond
	// replayWithin is how soon a reopened watch repeats the newest event, if it does.
	replayWithin = 5 * time.Second

	// A DELETED that needs checking waits for those right behind it, to check them together.
	gatherWait   = 2 * time.Millisecond
	gatherEvents = 1000
	gatherBytes  = 2 << 20
)

// watchResult is the outcome of one watch.
type watchResult struct {
	// healthy says that it stayed open for a while, or brought progress.
	healthy bool
	// silence is how long the feed had been waiting for an event at the end.
	silence time.Duration
	// received says that it brought an event or a bookmark.
	received bool
}

// watch follows one watch to its end. With no error, the next one opens at once.
func (l *loop) watch(ctx context.Context, from pipeline.Start) error {
	options, length := l.selectors(), l.length
	options.ResourceVersion, l.length = from.Position, bareWatch
	w, err := openWatch(ctx, l.watcher, options, length)
	if err != nil {
		return l.watchFailed(ctx, from, 0, err)
	}
	outcome, err := l.follow(ctx, w, from)
	w.stop()

	switch late := w.late(); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, errNoBookmark):
		l.verified, l.length = false, testWatch
		return nil
	case errors.Is(err, errClosed) && late > -time.Second && late < watchGrace/2:
		// Only an end at the agreed time rules out a lost connection, and with it a restore.
		l.verified, l.compacted, l.overruns, l.stuck = true, false, 0, stuck{}
		// A watch that brought nothing at all may have been held up, unless this resource never gets bookmarks.
		suspect := !outcome.received && (l.bookmarks || !l.lastWasSilent)
		l.lastWasSilent = !outcome.received
		if err := l.markHealthy(); err != nil || !suspect {
			return err
		}
		return l.emit(pipeline.Change{Kind: pipeline.Resumed})
	case late >= watchGrace/2 && outcome.silence >= watchGrace/2: // so it was not the pipeline that held the watch up
		l.overruns++
		return l.describe("watch", errSilent)
	}
	err = l.watchFailed(ctx, from, time.Since(w.opened), err)
	if outcome.healthy && errors.Is(err, errClosed) {
		l.verified = false
		return nil
	}
	return err
}

// watchFailed says what it means that a watch ended before its time.
func (l *loop) watchFailed(ctx context.Context, from pipeline.Start, lasted time.Duration, err error) error {
	// A change that cannot be read must not be passed over. The list that follows says so, if its items are no better.
	if errors.Is(err, errIncomplete) || ctx.Err() == nil && l.isStuck(ctx, from, lasted, err) {
		l.spec.Log.Warn("no watch gets past the feed's position, so it resyncs", "cause", err)
		return errStuck
	}
	return l.describe("watch", err)
}

// follow emits a watch's events until an error.
func (l *loop) follow(ctx context.Context, w *watchStream, from pipeline.Start) (outcome watchResult, err error) {
	// After a failure, an open watch proves nothing yet: saying so would make the state flap.
	if !l.failing {
		err = l.emit(pipeline.Change{Kind: pipeline.Watching})
	}
	idle, tooEarly := time.NewTimer(healthyAfter), true
	defer idle.Stop()
	// The first event repeats the newest one. A bookmark before it comes from a server
	// that lags, and would take the feed back behind what it has published.
	behind := from.Position != from.Newest
	for err == nil {
		waiting := time.Now()
		var e watchEvent
		if !tooEarly && w.timeout > bookmarkSilence {
			idle.Reset(bookmarkSilence)
		}
		e, err = w.next(idle.C)
		switch {
		case err != nil:
			outcome.silence = time.Since(waiting)
		case e.item == nil && tooEarly:
			tooEarly = false
		case e.item == nil:
			err = errNoBookmark
		case !behind || e.typ != watch.Bookmark:
			e.replayed = behind && time.Since(w.opened) < replayWithin
			behind, outcome.received, l.overruns = false, true, 0
			err = l.handle(ctx, w, e)
		}
		// Staying open is no proof after watches that did so and were dead.
		if err == nil && !outcome.healthy && (!tooEarly && l.overruns < 2 || l.start() != from) {
			outcome.healthy, err = true, l.markHealthy()
		}
	}
	return outcome, err
}

func (l *loop) markHealthy() error {
	l.failing, l.relisted = false, false
	l.retry.Reset()
	return l.emit(pipeline.Change{Kind: pipeline.Watching})
}

// handle emits an event, and those gathered with it.
func (l *loop) handle(ctx context.Context, w *watchStream, first watchEvent) error {
	if first.typ != watch.Deleted || !l.spec.Leavable {
		return l.emitEvent(first, nil)
	}
	// The server says DELETED also for an object that only left the selector.
	events, watchErr := gather(w, first)
	var departed []event.Ref
	for _, e := range events {
		if e.typ == watch.Deleted && l.namespaces.admit(e.item.namespace) {
			departed = append(departed, l.ref(e.item))
		}
	}
	left, err := l.whichLeft(ctx, departed)
	if err != nil {
		return err
	}
	for _, e := range events {
		if err := l.emitEvent(e, left); err != nil {
			return err
		}
	}
	return watchErr
}

func gather(w *watchStream, first watchEvent) ([]watchEvent, error) {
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

func (l *loop) emitEvent(e watchEvent, left map[event.Ref]bool) error {
	switch {
	case e.typ == watch.Bookmark:
		l.bookmarks, l.length = true, longWatch
		return l.emit(pipeline.Change{Kind: pipeline.Bookmark, Ref: event.Ref{ResourceVersion: e.item.version}})
	case e.typ != watch.Deleted:
		return l.emitObject(pipeline.Change{Kind: pipeline.Put, Replayed: e.replayed}, e.item)
	case left[l.ref(e.item)]:
		return l.emitObject(pipeline.Change{Kind: pipeline.Left}, e.item)
	default:
		return l.emitObject(pipeline.Change{Kind: pipeline.Deleted}, e.item)
	}
}
