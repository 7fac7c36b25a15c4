package cli

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/stream"
)

// Tail is [Session.Tail] for every cluster, also those that join meanwhile.
// What the hub has at the start comes in the order of time, and the rest as it arrives.
func (h *Hub) Tail(ctx context.Context, options TailOptions) error {
	clusters, err := h.having(options.Source)
	if err != nil {
		return err
	}
	if !options.Since.IsZero() {
		h.noticeLateStarts(clusters, options.Window)
	}
	first, err := clusters[0].scope(options.Query)
	if err != nil {
		return err
	}
	out := newSheet(clusters, first.Source, cmp.Or(options.Since, time.Now()), maxChangesInTail)
	end, tailers := h.Whole.Info.State.LastSeq, make([]*tailer, len(clusters))
	err = forEach(ctx, clusters, func(ctx context.Context, i int, s *Session) error {
		sc, err := s.scope(options.Query)
		if err != nil {
			return err
		}
		t := s.tailer(sc, options, out)
		tailers[i], t.walk.upTo = t, end
		if err := t.start(ctx); err != nil {
			return err
		}
		return s.walk(ctx, t.walk)
	})
	if err := cmp.Or(err, out.release()); err != nil || !options.follows() {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	byCluster, all := map[string]*tailer{}, *first.reader
	all.Cluster, all.Sources = "", nil
	follow := func(t *tailer) {
		byCluster[t.session.Cluster], t.walk.upTo = t, 0
		watchers.Go(func() { t.watchSilence(ctx) })
	}
	for _, t := range tailers {
		follow(t)
		all.Sources = append(all.Sources, t.scope.reader.Sources...)
	}
	all.Sources = slices.Compact(slices.Sorted(slices.Values(all.Sources)))
	sub := stream.Subscription{Start: stream.FromPlace(end + 1), Description: commandReader}
	return all.Subscribe(ctx, sub, func(ctx context.Context, e *stream.Event) error {
		// A cluster that has not had the source joins with the first of that source's events.
		if byCluster[e.Feed.Cluster] == nil && (e.Heartbeat == nil || options.Source == "") {
			s, query := h.session(e.Feed.Cluster), options.Query
			if query.Source != "" {
				query.Source = e.Feed.Source
			}
			t := s.tailer(s.scopeOf(query), options, out)
			t.walk.Since = cmp.Or(options.Since, h.Whole.Info.TimeStamp)
			follow(t)
		}
		t := byCluster[e.Feed.Cluster]
		if t == nil || e.Heartbeat == nil && t.scope.Source != "" && t.scope.Source != e.Feed.Source {
			return nil
		}
		return t.session.step(ctx, t.walk, e)
	})
}
