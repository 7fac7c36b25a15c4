package sources

import (
	"context"
	"errors"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

// streamingSilence is how long a streaming list may say nothing before it is given up.
const streamingSilence = 10 * time.Second

var errNoClosingBookmark = errors.New("the server did not end its initial events with a bookmark")

// list publishes a resync: exactly at the given version, or of the newest state if that is empty.
func (l *loop) list(ctx context.Context, exact string) error {
	if err := l.guard(ctx); err != nil {
		return err
	}
	version, err := l.read(ctx, exact)
	if err != nil {
		return l.listFailed(ctx, exact, err)
	}
	// Ask the guard again: the connection may lead to another cluster by now, and the list's end infers deletes.
	if err := l.guard(ctx); err != nil {
		return err
	}
	l.verified, l.compacted, l.lagging, l.stuck, l.unreadable = true, false, time.Time{}, stuck{}, 0
	l.listed, l.interrupted = version, false
	defer func() { l.listed = "" }()
	return l.emit(pipeline.Change{Kind: pipeline.ListEnd, Ref: event.Ref{ResourceVersion: version}})
}

// read emits a list but for its end, and returns its version.
func (l *loop) read(ctx context.Context, exact string) (string, error) {
	// A list that always fails half-way would publish a begin marker at every try.
	if l.interrupted {
		if err := l.dryRun(ctx, exact); err != nil {
			return "", err
		}
	}
	if l.streaming && exact == "" {
		return l.streamOrPage(ctx)
	}
	return l.page(ctx, exact)
}

// listFailed says what a list's error means.
func (l *loop) listFailed(ctx context.Context, exact string, err error) error {
	switch {
	case isExpired(err): // the list was too slow, and a dry run would only make it slower
		l.interrupted = false
	case exact == "", l.namespaces.refusedBy(err):
	case isTooLarge(err):
		return l.explainTooLarge(ctx, exact, err)
	case isUnsupported(err):
		return errInexact
	case isInternal(err):
		l.unreadable++
		if l.unreadable >= stuckFailures && l.dryRun(ctx, "") == nil {
			return errInexact
		}
	}
	return l.describe("list", err)
}

// dryRun reads a list to its end, and emits nothing.
func (l *loop) dryRun(ctx context.Context, exact string) error {
	return listing{lister: l.lister, options: at(l.selectors(), exact), visit: (*item).validate}.run(ctx, l.client.slots)
}

func (l *loop) beginList() error {
	l.interrupted = true // until its end
	return l.emit(pipeline.Change{Kind: pipeline.ListBegin})
}

func (l *loop) put(i *item) error { return l.emitObject(pipeline.Change{Kind: pipeline.Put}, i) }

func (l *loop) page(ctx context.Context, exact string) (version string, err error) {
	err = listing{
		lister: l.lister, options: at(l.selectors(), exact), visit: l.put,
		begin: func(listed string) error {
			version = listed
			return l.beginList()
		},
		onRetry: func(err error) error {
			l.failing = true
			return l.emit(pipeline.Change{Kind: pipeline.Failing, Err: l.describe("list", err)})
		},
	}.run(ctx, l.client.slots)
	return version, err
}

func (l *loop) streamOrPage(ctx context.Context) (string, error) {
	version, err := l.stream(ctx)
	switch {
	case l.namespaces.refusedBy(err):
		return "", err
	case errors.Is(err, errNoClosingBookmark), isUnsupported(err):
		l.streaming = false
		l.spec.Log.Info("streaming lists do not work for this resource; using paged lists", "cause", err)
	case errors.Is(err, errClosed), code(err) == http.StatusInternalServerError:
		// Perhaps only this time.
	default:
		return version, err
	}
	return l.page(ctx, "")
}

// stream lists through a watch that starts with the current state and marks its end.
func (l *loop) stream(ctx context.Context) (string, error) {
	slot, err := l.client.slots.acquire(ctx)
	if err != nil {
		return "", err
	}
	defer slot.release()
	options := l.selectors()
	options.SendInitialEvents, options.ResourceVersionMatch = new(true), metav1.ResourceVersionMatchNotOlderThan
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unanswered := time.AfterFunc(pageTimeout, cancel)
	w, err := openWatch(ctx, l.watcher, options, longWatch)
	unanswered.Stop()
	if err != nil {
		return "", err
	}
	defer w.stop()

	silence := time.NewTimer(streamingSilence)
	defer silence.Stop()
	for begun := false; ; silence.Reset(streamingSilence) {
		e, err := w.next(silence.C)
		switch {
		case err != nil:
			return "", err
		case e.item == nil, e.typ != watch.Added && !e.item.endsInitialEvents():
			return "", errNoClosingBookmark
		}
		if !begun {
			if err := l.beginList(); err != nil {
				return "", err
			}
			begun = true
		}
		if e.typ == watch.Bookmark {
			return e.item.version, nil
		}
		if err := slot.during(func() error { return l.put(e.item) }); err != nil {
			return "", err
		}
	}
}
