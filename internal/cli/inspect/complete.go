package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/event"
)

// markerHistory is what a feed's markers say about one moment.
type markerHistory struct {
	floor event.Sequence
	// unfinished is the reason of a resync that had begun and not ended.
	unfinished event.Reason
	// before is set if a marker precedes the moment.
	before bool
	// opensLater is set if the first marker is the feed's very first, and follows the moment.
	opensLater bool
}

// markers reads a source's markers by scope. Their moment is q.At, or else place.
func (s *Stream) markers(ctx context.Context, q Query, place uint64) (map[string]*markerHistory, error) {
	byScope := map[string]*markerHistory{}
	err := s.scan(ctx, span{filters: []string{s.subject(q.Source, "*", event.TokenResync)}, until: place}, func(m *message) error {
		_, marker, err := decode[event.Marker](m)
		if err != nil {
			return nil //nolint:nilerr // A foreign message says nothing about the feed.
		}
		later := !q.At.IsZero() && m.stored.After(q.At)
		h := byScope[m.subject.Namespace]
		if h == nil {
			h = &markerHistory{before: !later, opensLater: later && m.kind() == event.TypeResyncBegin && marker.Reason == event.ReasonInitial}
			byScope[m.subject.Namespace] = h
		}
		switch {
		case later:
		case m.kind() == event.TypeResyncBegin:
			h.unfinished = marker.Reason
		case m.kind() == event.TypeResyncEnd:
			h.unfinished, h.floor = "", marker.Floor
		}
		return nil
	})
	return byScope, err
}

// counts returns each feed's own count of objects, by scope. Only a body tells which feed an object event is of.
func (s *Stream) counts(ctx context.Context, newest map[string]*message) (map[string]int, error) {
	counts := map[string]int{}
	for _, m := range slices.SortedFunc(maps.Values(newest), func(a, b *message) int { return a.stored.Compare(b.stored) }) {
		scope := m.subject.Namespace
		count, _ := m.count()
		if m.isObject() {
			var err error
			if len(m.body) == 0 {
				if m, err = s.at(ctx, m.place); err != nil {
					return nil, err
				} else if m == nil {
					continue
				}
			}
			envelope, _, err := decode[event.ObjectData](m)
			if err != nil {
				continue
			}
			scope = scopeOf(envelope)
		}
		counts[scope] = count
	}
	return counts, nil
}

// doubts says why a fold of a whole source, with live objects, may lack some.
func doubts(q Query, live int, counts map[string]int, markers map[string]*markerHistory, dropped bool) []string {
	if len(counts) == 0 {
		return []string{fmt.Sprintf("the stream has no message of %s up to that time", Name(q.Source))}
	}
	var doubts []string
	total := 0
	for _, n := range counts {
		total += n
	}
	if live < total {
		doubts = append(doubts, fmt.Sprintf("%s had %d objects, and retention or a purge has removed the messages of %d", Name(q.Source), total, total-live))
	}
	for _, scope := range slices.Sorted(maps.Keys(markers)) {
		if q.Namespace != "" && scope != event.TokenAll && scope != event.Escape(q.Namespace) {
			continue
		}
		h, feed := markers[scope], feedID{q.Source, scope}
		_, counted := counts[scope]
		switch {
		case h.unfinished == event.ReasonInitial, h.unfinished == event.ReasonStreamLoss, h.unfinished == event.ReasonConfig:
			doubts = append(doubts, fmt.Sprintf("%s was in the middle of a resync (%s)", feed, h.unfinished))
		case dropped && !counted && !h.before && !h.opensLater:
			doubts = append(doubts, fmt.Sprintf("retention has removed all that %s had published by then", feed))
		}
	}
	return doubts
}
