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

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/serve/store"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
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
	// pages are dropped with the moment, so that no list keeps one in memory.
	pages *pages
	// used belongs to [moments].
	used time.Time

	// reading is held for a read of the stream, so that requests share it. It guards the rest.
	reading *semaphore.Weighted
	// cluster is nil until it has been read.
	cluster *cluster
	view    *state.View
	states  map[schema.GroupVersionResource]loaded
}

func (all *moments) use(cluster, text string, at time.Time) *moment {
	all.mu.Lock()
	defer all.mu.Unlock()
	m := &moment{clusterName: cluster, text: text, at: at, pages: newPages(), reading: semaphore.NewWeighted(1), states: map[schema.GroupVersionResource]loaded{}}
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
	if err := m.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer m.reading.Release(1)
	if m.cluster != nil {
		return m, nil
	}
	reader, err := s.Reach(ctx, s.readerOf(name), state.Window{Since: m.at, Until: m.at})
	if err != nil {
		return nil, err
	}
	outline, err := state.OutlineAt(ctx, reader, m.at)
	if errors.Is(err, state.ErrTooEarly) {
		return nil, apierrors.NewGone(err.Error()) //nolint:staticcheck // Expired would tell a client to list again.
	} else if err != nil {
		return nil, err
	}
	if m.view, err = state.Open(ctx, reader); err != nil {
		return nil, err
	}
	outline.Descriptions = m.view.Descriptions
	m.cluster = newCluster(name, outline, m.at)
	return m, nil
}

// pastState reads a resource at a moment, unless that has been done.
func (s *Server) pastState(ctx context.Context, m *moment, r *resource) (loaded, error) {
	if err := m.reading.Acquire(ctx, 1); err != nil {
		return loaded{}, err
	}
	defer m.reading.Release(1)
	if known, ok := m.states[r.id]; ok {
		return known, nil
	}
	if err := s.reads.Acquire(ctx, 1); err != nil {
		return loaded{}, err
	}
	defer s.reads.Release(1)

	type found struct {
		source string
		object *store.Object
	}
	view := *m.view
	view.Sources, view.End = r.sourceNames(), log.ToEnd
	read, err := state.Read(ctx, &view, m.at, func(e *wire.Event) found {
		return found{e.Key.Source, store.NewObject(guarded(view.Descriptions, e))}
	})
	if err != nil {
		return loaded{}, err
	}
	objects := map[string][]*store.Object{}
	for _, f := range read.Objects {
		if f.object != nil {
			objects[f.source] = append(objects[f.source], f.object)
		}
	}
	m.states[r.id] = loaded{Store: store.Frozen(r.sourceNames(), objects, read.Feeds), problems: read.Problems}
	return m.states[r.id], nil
}
