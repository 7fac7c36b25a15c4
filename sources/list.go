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
	var version string
	var err error
	if l.streaming && exact == "" {
		version, err = l.streamOrPage(ctx)
	} else {
		version, err = l.page(ctx, exact)
	}
	if err != nil {
		return l.describe("list", err)
	}
	// Not the guard's first answer: the connection may have moved, and the end infers deletes.
	if err := l.guard(ctx); err != nil {
		return err
	}
	l.verified = true
	return l.emit(pipeline.Change{Kind: pipeline.ListEnd, Ref: event.Ref{ResourceVersion: version}})
}

func (l *loop) page(ctx context.Context, exact string) (version string, err error) {
	options := l.selectors()
	if exact != "" {
		options.ResourceVersion, options.ResourceVersionMatch = exact, metav1.ResourceVersionMatchExact
	}
	begin := func(listed string) error {
		if version = listed; exact != "" && version != exact {
			return errInexact
		}
		return l.emit(pipeline.Change{Kind: pipeline.ListBegin})
	}
	put := func(i *item) error { return l.emitObject(pipeline.Put, i) }
	err = listing{lister: l.lister, options: options, begin: begin, visit: put}.run(ctx, l.client.slots)
	switch {
	case exact != "" && isTooLarge(err):
		return "", errRewound
	case exact != "" && isUnsupported(err):
		return "", errInexact
	}
	return version, err
}

func (l *loop) streamOrPage(ctx context.Context) (string, error) {
	version, err := l.stream(ctx)
	switch {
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
	w, err := l.openWatch(ctx, options)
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
			if err := l.emit(pipeline.Change{Kind: pipeline.ListBegin}); err != nil {
				return "", err
			}
			begun = true
		}
		if e.typ == watch.Bookmark {
			return e.item.version, nil
		}
		if err := slot.during(func() error { return l.emitObject(pipeline.Put, e.item) }); err != nil {
			return "", err
		}
	}
}
