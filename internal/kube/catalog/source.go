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

// ResolveSource returns the one of a stream's source tokens that a user means, with no cluster to ask.
// A source's own name or token wins. Any other name is read as [Catalog.Lookup] reads it, though
// only built-in resources have short names. The error is [ErrNoSource] with the nearest few names,
// or lists the candidates of an ambiguous name.
func ResolveSource(typed string, tokens []string) (string, error) {
	for _, exact := range []string{typed, event.Escape(typed)} {
		if slices.Contains(tokens, exact) {
			return exact, nil
		}
	}
	known, tokenOf := fromTokens(tokens)
	name := ParseName(typed).withoutVersion()
	switch found, err := known.Lookup(name, schema.GroupResource{}); {
	case name.IsWildcard() || errors.Is(err, ErrUnknown):
		return "", noSource(typed, known)
	case err != nil:
		return "", fmt.Errorf("%q can mean several sources: %w", typed, err)
	default:
		return tokenOf[found.Name()], nil
	}
}

// fromTokens makes a catalog of a stream's sources, and returns the token of each entry by its name.
func fromTokens(tokens []string) (*Catalog, map[string]string) {
	shortNames := map[string][]string{}
	for _, e := range BuiltIn().Entries {
		shortNames[e.GVR.Resource] = e.ShortNames
	}
	known, tokenOf := &Catalog{}, map[string]string{}
	for _, token := range tokens {
		name, ok := event.Unescape(token)
		if !ok {
			name = token
		}
		id := schema.ParseGroupResource(name)
		// A token holds only the plural, so each singular that English could have made it from counts.
		singulars := []string{strings.TrimSuffix(id.Resource, "s"), strings.TrimSuffix(id.Resource, "es")}
		if stem, ok := strings.CutSuffix(id.Resource, "ies"); ok {
			singulars = append(singulars, stem+"y")
		}
		e := Entry{Resource: Resource{GVR: id.WithVersion("v1")}, ShortNames: append(singulars, shortNames[id.Resource]...)}
		known.Entries, tokenOf[e.Name()] = append(known.Entries, e), token
	}
	return known, tokenOf
}

var versionPrefix = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// withoutVersion is for where versions are not known: a source's token has none.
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
