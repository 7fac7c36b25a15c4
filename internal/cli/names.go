package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/stream"
)

var errNoFeedYet = errors.New("has no feed yet")

// Sources returns the names of the stream's sources, sorted. Closed ones count, if asked for, while the stream holds them.
func (s *Session) Sources(closed bool) (names []string) {
	for _, feed := range s.Outline.Feeds {
		if closed || feed.Phase != stream.Closed {
			names = append(names, feed.Key.Source)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Source returns the name of the source that a user means. No name gives none, which means all sources.
// The names in more count as well as the stream's.
func (s *Session) Source(typed string, more ...string) (string, error) {
	if typed == "" {
		return "", nil
	}
	var tokens []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(s.Sources(true), more...)))) {
		tokens = append(tokens, event.Escape(name))
	}
	token, err := catalog.ResolveDescribed(typed, tokens, s.Descriptions.Newest())
	if !errors.Is(err, catalog.ErrNoSource) {
		return stream.Name(token), err
	}
	for _, w := range s.lastWriter().Waiting {
		if _, err := catalog.ResolveSource(typed, []string{event.Escape(w.Resource)}); err == nil || w.Name == typed {
			return "", fmt.Errorf("source %q %w: %s", typed, errNoFeedYet, w.Reason)
		}
	}
	return "", fmt.Errorf("stream %s has %w", s.Reader.Stream.Name, err)
}
