package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/serve/store"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// retireAfter gives a resource whose sources have changed the time to pass on the releases of their objects.
const retireAfter = 2 * time.Second

// loaded is a resource's objects with the reasons why they may differ from the cluster's. It never changes, but its store does.
type loaded struct {
	*store.Store
	problems []state.Problem
	// replaced is closed when the store is no longer served. It is nil for a past moment.
	replaced chan struct{}
	// live and tickets are nil for a past moment.
	live    *liveResource
	tickets *tickets
}

// liveResources holds the resources that have been asked for, each of which then follows the stream.
type liveResources struct {
	// start runs a goroutine that the server waits for.
	start func(func(context.Context)) context.CancelFunc

	mu     sync.Mutex
	all    map[liveKey]*liveResource
	closed bool
}

type liveKey struct {
	cluster string
	id      schema.GroupVersionResource
}

type liveResource struct {
	reader       log.Reader
	descriptions log.DescriptionCache
	stop         context.CancelFunc
	// lookups lets the watchers that resume from one version share the work.
	lookups singleflight.Group
	// ready is closed once there is a state, or err says why there never will be.
	ready chan struct{}

	mu    sync.Mutex
	state loaded
	err   error
}

// stateOf loads a resource if need be.
func (l *liveResources) stateOf(ctx context.Context, id schema.GroupVersionResource, reader log.Reader) (loaded, error) {
	r := l.open(liveKey{reader.Cluster, id}, reader)
	if r == nil {
		return loaded{}, unavailable("the server is stopping")
	}
	select {
	case <-ctx.Done():
		return loaded{}, ctx.Err()
	case <-r.ready:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state, r.err
}

func (l *liveResources) open(key liveKey, reader log.Reader) *liveResource {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.all[key]; r != nil || l.closed {
		return r
	}
	if l.all == nil {
		l.all = map[liveKey]*liveResource{}
	}
	r := &liveResource{reader: reader, descriptions: log.DescriptionCache{Reader: reader}, ready: make(chan struct{})}
	l.all[key] = r
	r.stop = l.start(func(ctx context.Context) {
		r.run(ctx, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.all[key] == r {
				delete(l.all, key)
			}
		})
		r.stop()
	})
	return r
}

// retire drops the resources that a directory serves from other sources, or not at all.
func (l *liveResources) retire(d *directory) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, r := range l.all {
		c := d.clusters[key.cluster]
		if c == nil || c.resources[key.id] == nil || !slices.Equal(c.resources[key.id].sourceNames(), r.reader.Sources) {
			delete(l.all, key)
			time.AfterFunc(retireAfter, r.stop)
		}
	}
}

func (l *liveResources) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// run follows the stream. If that fails for good, it calls forget first, so that the next request tries anew.
func (r *liveResource) run(ctx context.Context, forget func()) {
	ready := sync.OnceFunc(func() { close(r.ready) })
	err := state.NewFollower(r.reader).Run(ctx, nil, func() (state.Handler, error) {
		var markers []event.Marker
		err := r.reader.Events(ctx, log.Span{Filters: r.reader.Subjects(event.TokenResync)}, func(e *wire.Event) error {
			if e.Marker != nil {
				markers = append(markers, *e.Marker)
			}
			return nil
		})
		building := store.New(r.reader.Sources, markers)
		return state.Handler{Step: r.guard(ctx, building.Step), Ended: r.lose, Changed: func(outline state.Outline) {
			building.Follow(outline.Feeds)
			r.serve(building, outline.Problems())
			ready()
		}}, err
	})
	forget()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = unavailable(fmt.Sprintf("reading the stream: %v", err))
	r.replace(loaded{})
	ready()
}

func (r *liveResource) serve(s *store.Store, problems []state.Problem) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Store != s {
		r.replace(loaded{Store: s, replaced: make(chan struct{}), live: r, tickets: new(tickets)})
	}
	r.state.problems = problems
}

// replace ends the watches on the earlier store. Their clients resume on the new one, which finds in the stream what they missed.
func (r *liveResource) replace(next loaded) {
	if r.state.replaced != nil {
		close(r.state.replaced)
	}
	r.state = next
}

func (r *liveResource) lose(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !errors.Is(err, context.Canceled) {
		r.state.problems = []state.Problem{{Cause: state.BridgeFailing, Detail: fmt.Sprintf("the stream is being read again: %v", err)}}
	}
}
