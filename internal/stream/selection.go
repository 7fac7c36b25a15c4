package stream

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// Key names an object, or with no Name a feed. Its fields are plain names, not subject tokens.
type Key struct {
	Cluster, Source, Namespace, Name string
}

// Compare orders keys by their fields, from the cluster to the name.
func (k Key) Compare(other Key) int {
	return cmp.Or(strings.Compare(k.Cluster, other.Cluster), strings.Compare(k.Source, other.Source),
		strings.Compare(k.Namespace, other.Namespace), strings.Compare(k.Name, other.Name))
}

// FeedName is "source", or "source in namespace".
func (k Key) FeedName() string {
	if k.Namespace == "" {
		return k.Source
	}
	return k.Source + " in " + k.Namespace
}

// feeds returns the two feeds that can hold an object: that of its namespace, and that of all.
func (k Key) feeds() [2]Key {
	return [2]Key{{Cluster: k.Cluster, Source: k.Source, Namespace: k.Namespace}, {Cluster: k.Cluster, Source: k.Source}}
}

// Name spells a subject token as users do. A token that was cut stays as it is.
func Name(token string) string {
	if name, ok := event.Unescape(token); ok {
		return name
	}
	return token
}

// Selection says what to read. Its names are plain, and no list has one twice.
type Selection struct {
	Prefix string
	// Cluster is empty for every cluster in the stream.
	Cluster string
	// Sources and Namespaces are empty for all. The namespace "" stands for cluster-scoped objects.
	Sources, Namespaces []string
	// Name, if set, limits the objects to those with this name. A confined stream does not allow it.
	Name string
}

// Subject returns a filter in the selection's cluster, from three tokens.
func (s Selection) Subject(source, namespace, name string) string {
	return event.Subject{Prefix: s.Prefix, Cluster: cmp.Or(s.Cluster, "*"), Source: source, Namespace: namespace, Name: name}.String()
}

func (s Selection) heartbeats() string {
	return s.Subject(event.TokenBridge, event.TokenNone, event.TokenNone)
}

// seesAll reports whether the selection has every numbered message of a feed.
func (s Selection) seesAll(feed Key) bool {
	return s.Name == "" && (len(s.Namespaces) == 0 || feed.Namespace != "")
}

// wants does for the sources of a confined reader what its one filter cannot.
func (s Selection) wants(source string) bool {
	return len(s.Sources) == 0 || slices.Contains(s.Sources, source)
}

// filters returns subjects that cover the selection, with the markers and checkpoints of its feeds and the heartbeats.
func (r *Reader) filters() []string {
	if r.Name != "" {
		return append(r.subjects(event.Escape(r.Name), event.TokenResync, event.TokenCheckpoint), r.heartbeats())
	}
	covered := len(r.Sources) == 0 && (len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, ""))
	if covered || r.Stream.Confined {
		return r.subjects("*")
	}
	return append(r.subjects("*"), r.heartbeats())
}

// subjects returns the selection's filters that end in one of the tokens. They do not overlap, which JetStream would refuse.
func (r *Reader) subjects(names ...string) []string {
	sources, scopes := tokens(r.Sources), tokens(r.Namespaces)
	if r.Stream.Confined && len(sources) > 1 {
		sources = tokens(nil)
	}
	if len(r.Namespaces) > 0 && !r.Stream.Confined {
		scopes = append(scopes, event.TokenAll)
	}
	var filters []string
	for _, source := range sources {
		for _, scope := range scopes {
			for _, name := range names {
				filters = append(filters, r.Subject(source, scope, name))
			}
		}
	}
	return filters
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
