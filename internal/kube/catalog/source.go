package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
)

// ErrNoSource is the error for a name that none of a stream's sources has.
var ErrNoSource = errors.New("no source")

// Resolve returns the one of a stream's sources that a user means, with no cluster to ask. A source's own name or token wins.
// Any other name is read as [Catalog.Lookup] reads it: first by the sources' names, and then by their descriptions, which may be nil.
// The error is [ErrNoSource] with the nearest few names, or lists the candidates of an ambiguous name.
func Resolve(typed string, names []string, described map[string]event.Description) (string, error) {
	if i := slices.IndexFunc(names, func(name string) bool { return name == typed || event.Escape(name) == typed }); i >= 0 {
		return names[i], nil
	}
	byName, byDescription, sourcesOf := fromNames(names), &Catalog{}, map[string][]string{}
	for _, source := range slices.Sorted(slices.Values(names)) {
		if d, ok := described[source]; ok {
			id := schema.GroupVersionResource{Group: d.Group, Version: d.Version, Resource: d.Resource}
			e := Entry{Resource: Resource{GVR: id, Kind: d.Kind}, Singular: d.Singular, ShortNames: d.ShortNames}
			byDescription.Entries, sourcesOf[e.Name()] = append(byDescription.Entries, e), append(sourcesOf[e.Name()], source)
		}
	}
	name := ParseName(typed).withoutVersion()
	for _, known := range []*Catalog{byName, byDescription} {
		found, err := known.Lookup(name, schema.GroupResource{})
		switch sources := sourcesOf[found.Name()]; {
		case name.IsWildcard() || errors.Is(err, ErrUnknown):
		case err != nil:
			return "", fmt.Errorf("%q can mean several sources: %w", typed, err)
		case known == byName || slices.Contains(sources, found.Name()):
			return found.Name(), nil
		case len(sources) > 1:
			return "", fmt.Errorf("%q can mean several sources; name one of %s", typed, strings.Join(sources, ", "))
		default:
			return sources[0], nil
		}
	}
	return "", noSource(typed, byName)
}

// fromNames makes a catalog of a stream's sources.
func fromNames(names []string) *Catalog {
	shortNames := map[string][]string{}
	for _, e := range BuiltIn().Entries {
		shortNames[e.GVR.Resource] = e.ShortNames
	}
	known := &Catalog{}
	for _, name := range names {
		id := schema.ParseGroupResource(name)
		// A name holds only the plural, so each singular that English could have made it from counts.
		singulars := []string{strings.TrimSuffix(id.Resource, "s"), strings.TrimSuffix(id.Resource, "es")}
		if stem, ok := strings.CutSuffix(id.Resource, "ies"); ok {
			singulars = append(singulars, stem+"y")
		}
		e := Entry{Resource: Resource{GVR: id.WithVersion("v1")}, ShortNames: append(singulars, shortNames[id.Resource]...)}
		known.Entries = append(known.Entries, e)
	}
	return known
}

var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// withoutVersion is for where versions are not known: a source's name has none.
func (n Name) withoutVersion() Name {
	if version := versionPrefix.FindString(n.qualifier); version != "" {
		n.qualifier = n.qualifier[len(version):]
		n.qualified = n.qualifier != ""
	}
	return n
}

// noSource names at most five sources, since a wildcard can make hundreds.
func noSource(typed string, known *Catalog) error {
	const most = 5
	word, distances := ParseName(typed).word, map[string]int{}
	var names []string
	for _, e := range known.Preferred() {
		names = append(names, e.Name())
		distances[e.Name()] = levenshtein.ComputeDistance(word, e.GVR.Resource)
	}
	slices.Sort(names)
	switch {
	case len(names) == 0:
		return fmt.Errorf("%w %q, and no other yet", ErrNoSource, typed)
	case len(names) <= most:
		return fmt.Errorf("%w %q; it has %s", ErrNoSource, typed, strings.Join(names, ", "))
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return fmt.Errorf("%w %q; the nearest of its %d are %s", ErrNoSource, typed, len(names), strings.Join(names[:3], ", "))
}
