package sources

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

// timeoutRange is how long a watch is asked to last, in seconds. It is a range, so that feeds do not reopen together.
type timeoutRange struct{ least, most int64 }

// HTTP/1.1 has no pings, and a proxy answers those of HTTP/2 itself. So only two things prove that a watch is alive:
// what it brings, and its end at the agreed time. Not every resource gets bookmarks, and the API server leaves
// them out while its cache stands at the watch's start. So a watch is long only after one that had a bookmark.
var (
	// longWatch is given up after bookmarkSilence. A streaming list has its own limit on silence.
	longWatch = timeoutRange{300, 600}
	// bareWatch stays below the idle limit of most load balancers, a minute.
	bareWatch = timeoutRange{46, 57}
	// testWatch follows a long watch that went silent, so that a dead one is reported within two minutes.
	testWatch = timeoutRange{15, 25}
)

// bookmarkSilence is a little more than the minute between two bookmarks.
const bookmarkSilence = 75 * time.Second

// watchGrace is how long after its agreed end a watch is considered dead.
const watchGrace = 15 * time.Second

// watchEvent is an event that is not an error. Its item is nil if there was none in time.
type watchEvent struct {
	typ  watch.EventType
	item *item
	// replayed marks the repeat of the newest event with which a reopened watch starts.
	replayed bool
}

// watchStream is one watch request.
type watchStream struct {
	events <-chan watch.Event
	stop   func()
	// opened is when it was sent, and timeout how long after that the server is to end
	// it. The answer's time would not do: some proxies hold the headers until the first event.
	opened  time.Time
	timeout time.Duration
}

func openWatch(ctx context.Context, client dynamic.ResourceInterface, options metav1.ListOptions, length timeoutRange) (*watchStream, error) {
	seconds := length.least + rand.Int64N(length.most-length.least)
	options.TimeoutSeconds, options.AllowWatchBookmarks = &seconds, true
	opened, timeout := time.Now(), time.Duration(seconds)*time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+watchGrace)
	w, err := client.Watch(ctx, options)
	if err != nil {
		cancel()
		return nil, err
	}
	return &watchStream{events: w.ResultChan(), opened: opened, timeout: timeout, stop: func() { cancel(); w.Stop() }}, nil
}

// late returns how long ago the watch was to end.
func (w *watchStream) late() time.Duration { return time.Since(w.opened) - w.timeout }

// next returns the next event, or an empty one when the timer fires, or errClosed.
func (w *watchStream) next(idle <-chan time.Time) (watchEvent, error) {
	for {
		select {
		case <-idle:
			return watchEvent{}, nil
		case e, open := <-w.events:
			if !open {
				return watchEvent{}, errClosed
			}
			if status, ok := e.Object.(*metav1.Status); ok {
				return watchEvent{}, apierrors.FromObject(status)
			}
			switch object, ok := e.Object.(*item); {
			case !ok || e.Type == watch.Error:
				return watchEvent{}, errors.New("the API server ended the watch with an error that has no status")
			case object.version != "":
				return watchEvent{typ: e.Type, item: object}, nil
			case e.Type != watch.Bookmark:
				return watchEvent{}, errIncomplete
			}
		}
	}
}
