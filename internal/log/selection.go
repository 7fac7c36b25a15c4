package log

import (
	"cmp"
	"slices"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Selection says what to read. Its names are plain, and no list has one twice.
type Selection struct {
	Prefix string
	// Cluster is empty for every cluster in the log.
	Cluster string
	// Sources and Namespaces are empty for all. The namespace "" stands for cluster-scoped objects.
	Sources, Namespaces []string
	// Name, if set, limits the objects to those with this name. NoObjects leaves out all of them, and adds descriptions.
	Name      string
	NoObjects bool
	// Tenant means that the user may read only through one filter, in one namespace. It allows neither of the two above.
	Tenant bool
}

// Subject returns a filter in the selection's cluster, from three tokens.
func (s Selection) Subject(source, namespace, name string) string {
	return event.Subject{Prefix: s.Prefix, Cluster: cmp.Or(s.Cluster, "*"), Source: source, Namespace: namespace, Name: name}.String()
}

// Heartbeats returns the filter for those.
func (s Selection) Heartbeats() string {
	return s.Subject(event.TokenBridge, event.TokenNone, event.TokenNone)
}

// Has reports whether a feed may hold selected objects.
func (s Selection) Has(feed wire.Key) bool {
	return cmp.Or(s.Cluster, feed.Cluster) == feed.Cluster && (len(s.Sources) == 0 || slices.Contains(s.Sources, feed.Source)) &&
		(len(s.Namespaces) == 0 || feed.Namespace == "" || slices.Contains(s.Namespaces, feed.Namespace))
}

// SeesAll reports whether the selection has every numbered message of a feed.
func (s Selection) SeesAll(feed wire.Key) bool {
	return s.Name == "" && !s.NoObjects && (len(s.Namespaces) == 0 || feed.Namespace != "")
}

// Filters returns subjects that cover the selection, with the markers and checkpoints of its feeds and the heartbeats.
func (s Selection) Filters() []string {
	switch {
	case s.NoObjects:
		return append(s.OutlineFilters(), s.descriptions()...)
	case s.Name != "":
		return append(s.Subjects(event.Escape(s.Name)), s.OutlineFilters()...)
	case s.Tenant, len(s.Sources) == 0 && (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, "")):
		return s.Subjects("*")
	}
	return append(s.Subjects("*"), s.Heartbeats())
}

// OutlineFilters covers the markers, checkpoints and heartbeats.
func (s Selection) OutlineFilters() []string {
	return append(s.Subjects(event.TokenResync, event.TokenCheckpoint), s.Heartbeats())
}

func (s Selection) descriptions() (filters []string) {
	for _, source := range tokens(s.Sources) {
		filters = append(filters, s.Subject(source, event.TokenAll, event.TokenDescription))
	}
	return filters
}

// Subjects returns the selection's filters that end in one of the tokens. They do not overlap, which JetStream would refuse.
func (s Selection) Subjects(names ...string) (filters []string) {
	sources, scopes := tokens(s.Sources), tokens(s.Namespaces)
	if s.Tenant && len(sources) > 1 {
		sources = tokens(nil)
	}
	if len(s.Namespaces) > 0 && !s.Tenant {
		scopes = append(scopes, event.TokenAll)
	}
	for _, source := range sources {
		for _, scope := range scopes {
			for _, name := range names {
				filters = append(filters, s.Subject(source, scope, name))
			}
		}
	}
	return filters
}

// FeedFilters covers what the selection has of a feed, or with no namespace of all the source's feeds.
func (s Selection) FeedFilters(feed wire.Key) []string {
	s.Cluster, s.Sources = feed.Cluster, []string{feed.Source}
	if feed.Namespace != "" {
		return []string{s.Subject(event.Escape(feed.Source), event.Escape(feed.Namespace), "*")}
	}
	return s.Subjects("*")
}

func tokens(names []string) []string {
	if len(names) == 0 {
		return []string{"*"}
	}
	escaped := make([]string, len(names))
	for i, name := range names {
		escaped[i] = event.Escape(name)
	}
	return escaped
}
