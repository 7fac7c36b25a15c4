package catalog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
)

// ResolveDescribed is [ResolveSource] for a stream that describes its sources. described has the
// descriptions by source name, and may be nil. With them a custom resource's short names, singular and
// kind count too, and a source that has a name of its own can be found by the resource that it holds.
func ResolveDescribed(typed string, tokens []string, described map[string]event.Description) (string, error) {
	token, unknown := ResolveSource(typed, tokens)
	if !errors.Is(unknown, ErrNoSource) {
		return token, unknown
	}
	known, holders := &Catalog{}, map[string][]string{}
	for _, source := range slices.Sorted(maps.Keys(described)) {
		if !slices.Contains(tokens, event.Escape(source)) {
			continue
		}
		d := described[source]
		e := Entry{
			Resource: Resource{GVR: schema.GroupVersionResource{Group: d.Group, Version: d.Version, Resource: d.Resource}, Kind: d.Kind},
			Singular: d.Singular, ShortNames: d.ShortNames,
		}
		known.Entries, holders[e.Name()] = append(known.Entries, e), append(holders[e.Name()], source)
	}
	name := ParseName(typed).withoutVersion()
	found, err := known.Lookup(name, schema.GroupResource{})
	sources := holders[found.Name()]
	switch {
	case name.IsWildcard() || errors.Is(err, ErrUnknown):
		return "", unknown
	case err != nil:
		return "", fmt.Errorf("%q can mean several sources: %w", typed, err)
	case slices.Contains(sources, found.Name()):
		return event.Escape(found.Name()), nil
	case len(sources) > 1:
		return "", fmt.Errorf("%q can mean several sources; name one of %s", typed, strings.Join(sources, ", "))
	}
	return event.Escape(sources[0]), nil
}
