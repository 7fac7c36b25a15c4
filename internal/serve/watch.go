package serve

import (
	"bytes"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubewake/kubewake/internal/serve/store"
)

const (
	bookmarkEvery = time.Minute
	// sendEvery is the least time between two sends to a watcher. A send costs far more than
	// an event in it does, so a busy watch gets several at once. A quiet one gets each at once.
	sendEvery = 50 * time.Millisecond
)

// watching is an open watch.
type watching struct {
	out     *output
	encoder encoder
	// bookmarks means that the client takes them.
	bookmarks bool
	// sent is set once an object has been, which in a table has the columns' definitions.
	sent bool
}

func (s *Server) watch(r *reading) error {
	ctx, o := r.Context(), r.options
	if o.TimeoutSeconds != nil && *o.TimeoutSeconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(*o.TimeoutSeconds, 1<<30))*time.Second)
		defer cancel()
	}
	initial := o.SendInitialEvents != nil && *o.SendInitialEvents
	var snapshot store.Snapshot
	var watcher *store.Watcher
	var err error
	if initial || o.ResourceVersion == "" || o.ResourceVersion == "0" {
		snapshot, watcher, err = r.current(r.Context())
	} else {
		watcher, err = s.resume(r)
	}
	// The API server too says these in the stream, and some clients look for them only there.
	if err != nil && !apierrors.IsResourceExpired(err) && !apierrors.IsTimeout(err) {
		return err
	}
	w := &watching{out: newOutput(r.w), encoder: r.encoder, bookmarks: o.AllowWatchBookmarks}
	defer w.out.close()
	if err != nil {
		w.fail(err)
		return nil
	}
	// The changes since the snapshot pile up from here on, also while the client reads its initial events or nothing at all.
	if r.state.live != nil {
		defer watcher.OnSlow(w.out.abort)()
	}
	defer func() {
		if w.out.timedOut() {
			s.Log.Warn("dropping a slow watcher", "path", r.URL.Path, "client", r.RemoteAddr)
		}
	}()
	if initial {
		for object := range snapshot.Select(r.query, "") {
			if w.sendObject(watch.Added, object); w.out.err != nil {
				return nil
			}
		}
		if w.bookmarks {
			w.send(watch.Bookmark, w.encoder.bookmark(snapshot.Version, true))
		}
	}
	if r.state.live == nil {
		// Letting go of the moment keeps their number in memory bounded, however long the watch lasts.
		r.state, r.moment = loaded{}, nil
		w.out.flush()
		<-ctx.Done()
		return nil
	}
	w.follow(ctx, watcher, r.state.replaced)
	return nil
}

// follow sends events until the watch ends.
func (w *watching) follow(ctx context.Context, watcher *store.Watcher, replaced <-chan struct{}) {
	bookmarks, pace := time.NewTicker(bookmarkEvery), time.NewTimer(0)
	defer bookmarks.Stop()
	defer pace.Stop()
	for w.drain(ctx, watcher) {
		if w.out.flush() {
			// All watchers wake at the same instants, which spares the scheduler too.
			pace.Reset(time.Until(time.Now().Truncate(sendEvery).Add(sendEvery)))
			<-pace.C
		}
		select {
		case <-ctx.Done():
			w.bookmark(watcher)
			return
		case <-replaced:
			if w.drain(ctx, watcher) && watcher.Version() == "" {
				w.fail(expired("that of the last event", errors.New("the resource's sources have changed")))
			}
			w.bookmark(watcher)
			return
		case <-bookmarks.C:
			w.bookmark(watcher)
		case <-watcher.Ready():
		}
	}
}

// drain queues all that the log has, and reports whether the client keeps up.
func (w *watching) drain(ctx context.Context, watcher *store.Watcher) bool {
	for w.out.err == nil && ctx.Err() == nil {
		e, ok := watcher.Next()
		switch {
		case !ok:
			return true
		case e.Type == watch.Bookmark:
			w.bookmark(watcher)
		case !w.sent:
			w.sendObject(e.Type, e.Object())
		default:
			w.send(e.Type, e.Encoded(w.encoder.format(), w.shared))
		}
	}
	return w.out.err == nil
}

// sendObject encodes an object for this watcher alone.
func (w *watching) sendObject(kind watch.EventType, o *store.Object) {
	w.encoder.object(o, !w.sent, func(data []byte) { w.send(kind, data) })
	w.sent = true
}

// shared encodes an object for all watchers of its format.
func (w *watching) shared(o *store.Object) (encoded []byte) {
	w.encoder.object(o, false, func(data []byte) { encoded = bytes.Clone(data) })
	return encoded
}

func (w *watching) bookmark(watcher *store.Watcher) {
	if w.bookmarks && watcher.Version() != "" {
		w.send(watch.Bookmark, w.encoder.bookmark(watcher.Version(), false))
	}
}

func (w *watching) fail(err error) { w.send(watch.Error, marshal(statusOf(err))) }

func (w *watching) send(kind watch.EventType, object []byte) {
	w.out.write(nil, `{"type":"`, string(kind), `","object":`)
	w.out.write(object, "}\n")
}
