package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrUnknown is the error for a name that no resource has, yet.
var ErrUnknown = errors.New("the API server has no such resource")

// Name is a resource's name as kubectl takes it, or group/version/resource, or a wildcard.
type Name struct {
	// word is a plural, a singular, a short name, a kind or "*".
	word string
	// qualifier is a group, or a version and a group. It counts only if qualified is set.
	qualifier string
	qualified bool
}

// ParseName reads a name. One that is malformed matches nothing.
func ParseName(text string) Name {
	text = strings.ToLower(strings.TrimSpace(text))
	switch parts := strings.Split(text, "/"); len(parts) {
	case 2:
		return Name{word: parts[1], qualifier: parts[0], qualified: true}
	case 3:
		return Name{word: parts[2], qualifier: parts[1] + "." + parts[0], qualified: true}
	}
	word, qualifier, qualified := strings.Cut(text, ".")
	return Name{word: word, qualifier: qualifier, qualified: qualified}
}

// IsWildcard reports whether the name is "*" or "*.<group>".
func (n Name) IsWildcard() bool { return n.word == "*" }

// MayBeIn reports whether the name could stand for a resource of a group.
func (n Name) MayBeIn(group string) bool {
	version, _, _ := strings.Cut(n.qualifier, ".")
	if group == "" {
		version = "v1"
	}
	return n.groupFit(schema.GroupVersion{Group: group, Version: version}) != noFit
}

// Matches reports whether the name can stand for the resource, alone or among others.
func (n Name) Matches(e Entry) bool {
	return n.wordFit(e) != noFit && n.groupFit(e.GVR.GroupVersion()) != noFit
}

// MatchesButForVersion is [Name.Matches] without regard to a version in the name.
func (n Name) MatchesButForVersion(e Entry) bool {
	return n.wordFit(e) != noFit && n.MayBeIn(e.GVR.Group)
}

type fit int

const (
	noFit fit = iota
	looseFit
	exactFit
)

func (n Name) wordFit(e Entry) fit {
	switch {
	case n.word == "":
		return noFit
	case n.IsWildcard() || n.word == e.GVR.Resource || n.word == e.Singular || strings.EqualFold(n.word, e.Kind):
		return exactFit
	case slices.Contains(e.ShortNames, n.word):
		return looseFit
	}
	return noFit
}

func (n Name) groupFit(gv schema.GroupVersion) fit {
	switch {
	case !n.qualified || n.qualifier == gv.Group || n.qualifier == gv.Version+"."+gv.Group:
		return exactFit
	case gv.Group == "" && slices.Contains([]string{gv.Version, "core", gv.Version + ".core"}, n.qualifier):
		return exactFit
	case n.IsWildcard() && strings.HasSuffix(gv.Group, "."+n.qualifier):
		return exactFit
	case !n.IsWildcard() && strings.HasPrefix(gv.Group, n.qualifier+"."):
		return looseFit // kubectl takes `storageclasses.storage`
	}
	return noFit
}

// Matching returns the resources that a name can stand for, each in the most preferred version that fits.
func (c *Catalog) Matching(n Name) []Entry {
	var matches []Entry
	for _, e := range c.Entries {
		if n.Matches(e) {
			matches = append(matches, e)
		}
	}
	return firstVersions(matches)
}

// Lookup returns the one resource that a name stands for. It prefers previous,
// which the name stood for before: a new CRD must not take over a name in use.
// The error is [ErrUnknown] with near names, or lists the candidates of an ambiguous name.
func (c *Catalog) Lookup(n Name, previous schema.GroupResource) (Entry, error) {
	var best []Entry
	bestRank := 0
	for _, e := range c.Matching(n) {
		if e.GVR.GroupResource() == previous {
			return e, nil
		}
		rank := 2*int(n.groupFit(e.GVR.GroupVersion())) + int(n.wordFit(e))
		if e.GVR.Group == "" {
			rank += 10
		}
		if rank > bestRank {
			best, bestRank = nil, rank
		}
		if rank == bestRank {
			best = append(best, e)
		}
	}
	switch len(best) {
	case 0:
		if hint := c.Hint(n); hint != "" {
			return Entry{}, fmt.Errorf("%w (%s)", ErrUnknown, hint)
		}
		return Entry{}, ErrUnknown
	case 1:
		return best[0], nil
	}
	var names []string
	for _, e := range best {
		names = append(names, e.Name())
	}
	slices.Sort(names)
	return Entry{}, fmt.Errorf("the name is ambiguous; write one of %s", strings.Join(names, ", "))
}
