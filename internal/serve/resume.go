package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewake/kubewake/internal/serve/store"
	"github.com/kubewake/kubewake/internal/state"
)

const (
	// maxReplay is the most messages that are read for one version. Beyond that, a new list is much cheaper.
	maxReplay = 500_000
	// lookupTimeout bounds a look-up, which goes on for other watchers when its first has left.
	lookupTimeout = time.Minute
	ticketLife    = time.Minute
	maxTickets    = 4096
)

// resume returns a watcher that stands at the request's version, or 410.
func (s *Server) resume(r *reading) (*store.Watcher, error) {
	version := r.options.ResourceVersion
	if r.state.live == nil {
		snapshot, watcher := r.state.Snapshot(r.query)
		if snapshot.Version != version {
			return nil, expired(version, errors.New("it is not that of the moment that is served"))
		}
		return watcher, nil
	}
	if position, ok := r.state.tickets.take(r); ok {
		if watcher := r.state.At(r.query, position, version); watcher != nil {
			return watcher, nil
		}
	}
	history, complete := r.state.History(version)
	if !complete {
		shared, err, _ := r.state.live.lookups.Do(fmt.Sprintf("%p %s", r.state.Store, version), func() (any, error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), lookupTimeout)
			defer cancel()
			return s.lookUp(ctx, r.state, version)
		})
		if errors.Is(err, state.ErrNotWhole) || errors.Is(err, store.ErrTooFar) {
			if r.caller.Restricted() {
				err = errors.New("the stream cannot give all changes since") // Its own words may name any feed.
			}
			return nil, expired(version, err)
		} else if err != nil {
			return nil, err
		}
		history, _ = shared.(store.History)
	}
	watcher, err := history.Resume(r.query, version)
	if err != nil {
		return nil, expired(version, err)
	}
	return watcher, nil
}

func expired(version string, why error) error {
	return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %s: %v", version, why))
}

// lookUp returns a history that has every place of a version.
func (s *Server) lookUp(ctx context.Context, st loaded, version string) (store.History, error) {
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return store.History{}, err
	}
	defer s.reads.Release(1)
	history, _ := st.History(version)
	if history.Start() == 0 {
		return history, nil
	}
	found, err := state.Locate(ctx, st.live.reader, version, history.Start())
	switch {
	case err != nil, found.First == 0, !found.Reached && !history.Reaches(version):
		return history, err
	case found.Settled:
		return history.Settled(version), nil
	case found.Messages > maxReplay:
		return history, store.ErrTooFar
	}
	return st.Extend(found.First, func(until uint64, step state.Step) error {
		return state.Replay(ctx, st.live.reader, found, until, st.live.guard(ctx, step))
	})
}

// tickets lets the watch that follows a list start exactly where the list ended. That spares a look-up. And where
// the list's version has several places, as when sibling feeds have just listed, it saves the client from a 410
// after every list. A ticket is good once, and only for the same program and query, since another may be elsewhere.
type tickets struct {
	mu    sync.Mutex
	given map[ticketKey]ticket
}

type ticketKey struct {
	version, namespace, labels, fields, userAgent string
}

type ticket struct {
	position int64
	given    time.Time
}

func keyOfTicket(r *reading, version string) ticketKey {
	query := r.URL.Query()
	return ticketKey{version, r.query.Namespace, query.Get("labelSelector"), query.Get("fieldSelector"), r.UserAgent()}
}

func (t *tickets) give(r *reading, snapshot store.Snapshot) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.given == nil || len(t.given) >= maxTickets {
		t.given = map[ticketKey]ticket{}
	}
	t.given[keyOfTicket(r, snapshot.Version)] = ticket{snapshot.Position, time.Now()}
}

func (t *tickets) take(r *reading) (position int64, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := keyOfTicket(r, r.options.ResourceVersion)
	found := t.given[key]
	delete(t.given, key)
	return found.position, time.Since(found.given) < ticketLife
}
