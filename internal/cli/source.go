package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

var errNoFeedYet = errors.New("has no feed yet")

// Source returns the name of the source that a user means. No name gives none, which means all sources.
// The names in more count as well as the view's.
func Source(v *state.View, typed string, more ...string) (string, error) {
	if typed == "" {
		return "", nil
	}
	name, err := catalog.Resolve(typed, slices.Compact(slices.Sorted(slices.Values(append(v.SourceNames(true), more...)))), v.Descriptions.Newest())
	if !errors.Is(err, catalog.ErrNoSource) {
		return name, err
	}
	for _, w := range v.LastBridge().Waiting {
		if _, err := catalog.Resolve(typed, []string{w.Resource}, nil); err == nil || w.Name == typed {
			return "", fmt.Errorf("source %q %w: %s", typed, errNoFeedYet, w.Reason)
		}
	}
	return "", fmt.Errorf("stream %s has %w", v.Log.Name(), err)
}

// scopes returns a query's scope in each cluster that has its source, as the user typed that, and says which clusters do not.
func (s *Session) scopes(query history.Query) (scopes []history.Scope, err error) {
	typed, lacking := query.Source, map[string]bool{}
	for _, cluster := range s.Clusters {
		switch query.Source, err = Source(cluster, typed); {
		case err == nil:
			scopes = append(scopes, query.In(cluster))
		case errors.Is(err, catalog.ErrNoSource), errors.Is(err, errNoFeedYet):
			lacking[cluster.Cluster] = true
		default:
			return nil, errors.New(s.about(cluster.Cluster, err.Error()))
		}
	}
	if len(scopes) == 0 {
		_, err := Source(s.Whole, typed)
		return nil, cmp.Or(err, fmt.Errorf("no cluster has a source %q", typed))
	}
	if query.User != "" && !slices.ContainsFunc(scopes, func(scope history.Scope) bool { return scope.View.LastBridge().Attribution != nil }) {
		s.Notice("the bridge has no attribution, so its changes name no user")
	}
	if len(lacking) > 0 {
		s.Notice(fmt.Sprintf("%q is not recorded in %s", typed, words.Few(lacking)))
	}
	return scopes, nil
}
