package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/serve/store"
	"github.com/kubewake/kubewake/internal/stream"
)

// ageHolds is how long after its last use an age in a path, such as 2h, still means the same moment.
const ageHolds = time.Minute

// moments holds the past moments that were used last.
type moments struct {
	mu sync.Mutex
	// recent has the least recently used first.
	recent []*moment
}

// moment is one cluster at a past time.
type moment struct {
	// clusterName and text are as in the path. text is empty for [Options.At].
	clusterName, text string
	at                time.Time
	// used belongs to [moments].
	used time.Time

	// turn is held for a read of the stream, so that requests share it. It guards the rest.
	turn *semaphore.Weighted
	// cluster is nil until it has been read.
	cluster      *cluster
	descriptions stream.Descriptions
	states       map[schema.GroupVersionResource]state
}

func (all *moments) use(cluster, text string, at time.Time) *moment {
	all.mu.Lock()
	defer all.mu.Unlock()
	m := &moment{clusterName: cluster, text: text, at: at, turn: semaphore.NewWeighted(1), states: map[schema.GroupVersionResource]state{}}
	if i := slices.IndexFunc(all.recent, func(m *moment) bool { return m.clusterName == cluster && m.text == text }); i >= 0 {
		if known := all.recent[i]; known.at.Equal(at) || time.Since(known.used) < ageHolds {
			m = known
		}
		all.recent = slices.Delete(all.recent, i, i+1)
	}
	m.used = time.Now()
	all.recent = append(all.recent, m)
	all.recent = slices.Delete(all.recent, 0, max(0, len(all.recent)-maxMoments))
	return m
}

// momentOf returns a moment with its cluster read. text is the time in the path, or empty.
func (s *Server) momentOf(ctx context.Context, name, text string) (_ *moment, err error) {
	at := s.At
	if text != "" {
		if at, err = s.ParseTime(text); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("the time %q in the path: %v", text, err))
		}
	}
	m := s.moments.use(name, text, at)
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.turn.Release(1)
	if m.cluster != nil {
		return m, nil
	}
	reader := s.readerOf(name)
	outline, err := reader.OutlineAt(ctx, m.at)
	if errors.Is(err, stream.ErrTooEarly) {
		return nil, apierrors.NewGone(err.Error()) //nolint:staticcheck // Expired would tell a client to list again.
	} else if err != nil {
		return nil, err
	}
	described, err := reader.Descriptions(ctx)
	if err != nil {
		return nil, err
	}
	c := newCluster(name, outline, func(key stream.Key) (source, bool) { return s.describe(ctx, key, described, m.at) })
	if err := ctx.Err(); err != nil {
		return nil, err // A source may be missing for it.
	}
	m.cluster, m.descriptions = c, described
	return m, nil
}

// pastState reads a resource at a moment, unless that has been done.
func (s *Server) pastState(ctx context.Context, m *moment, r *resource) (state, error) {
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return state{}, err
	}
	defer m.turn.Release(1)
	if known, ok := m.states[r.id]; ok {
		return known, nil
	}
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return state{}, err
	}
	defer s.reads.Release(1)

	type found struct {
		source string
		object *store.Object
	}
	reader := s.readerOf(m.clusterName, r.sourceNames()...)
	read, err := stream.Read(ctx, reader, m.at, func(e *stream.Event) found {
		return found{e.Key.Source, store.NewObject(guarded(m.descriptions, e))}
	})
	if err != nil {
		return state{}, err
	}
	objects := map[string][]*store.Object{}
	for _, f := range read.Objects {
		if f.object != nil {
			objects[f.source] = append(objects[f.source], f.object)
		}
	}
	loaded := state{Store: store.Frozen(r.sourceNames(), objects, read.Feeds), doubts: feedDoubts(read.Feeds, true)}
	for _, text := range read.Doubts {
		loaded.doubts = append(loaded.doubts, doubt{text: "this is incomplete: " + text})
	}
	gaps, err := reader.Gaps(ctx, 0, m.at)
	if err != nil {
		return state{}, err
	}
	for _, gap := range gaps {
		if !gap.From.After(m.at) {
			loaded.doubts = append(loaded.doubts, doubt{gap.Feed.Namespace, "this may be incomplete: " + gap.Feed.FeedName() + " found later that it had missed changes"})
		}
	}
	m.states[r.id] = loaded
	return loaded, nil
}
