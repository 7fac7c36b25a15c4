package catalog

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint says what a name that matches nothing was probably meant to be, or is empty.
func (c *Catalog) Hint(n Name) string {
	if members := c.category(n); len(members) > 0 {
		return "it is one of kubectl's categories; name its resources, such as " + strings.Join(members[:min(3, len(members))], ", ")
	}
	near := c.groupMeant(n)
	if near == nil && !n.IsWildcard() {
		near = c.near(n)
	}
	if near == nil {
		near = c.within(n)
	}
	if near == nil {
		return ""
	}
	return fmt.Sprintf("did you mean %s?", strings.Join(near, " or "))
}

func (c *Catalog) category(n Name) []string {
	var members []string
	for _, e := range c.Preferred() {
		if !n.qualified && slices.Contains(e.Categories, n.word) {
			members = append(members, e.Name())
		}
	}
	return members
}

// groupMeant returns the wildcard for a group that was written as a resource, cut short or mistyped.
func (c *Catalog) groupMeant(n Name) []string {
	written := strings.Trim(n.word+"."+n.qualifier, "*.")
	if IsVersion(n.word) {
		written = n.qualifier // apps/v1
	}
	var groups []string
	for _, e := range c.Entries {
		group := e.GVR.Group
		switch {
		case group == "":
		case group == written || strings.Contains(written, ".") && strings.HasSuffix(group, "."+written):
			return []string{strconv.Quote("*." + written)}
		case strings.HasPrefix(group, written+".") && (n.IsWildcard() || c.near(n) == nil),
			n.IsWildcard() && levenshtein.ComputeDistance(group, written) <= min(2, len(written)/3):
			groups = append(groups, strconv.Quote("*."+group))
		}
	}
	slices.Sort(groups)
	groups = slices.Compact(groups)
	return groups[:min(3, len(groups))]
}

// within returns the resources that a later part of the name stands for, as in apps.v1.Deployment or pods/log.
func (c *Catalog) within(n Name) []string {
	for word := range strings.SplitSeq(n.qualifier, ".") {
		var names []string
		for _, e := range c.Preferred() {
			if e.Watchable && word != "*" && (Name{word: word}).wordFit(e) == exactFit {
				names = append(names, e.Name())
			}
		}
		if names != nil {
			return names[:min(3, len(names))]
		}
	}
	return nil
}

// IsVersion reports whether a word is an API version, such as v1 or v2beta1.
func IsVersion(word string) bool { return word != "" && versionPrefix.FindString(word) == word }

// near returns up to three resources whose names are closest to n, in any group.
func (c *Catalog) near(n Name) []string {
	var names []string
	closest := min(2, len(n.word)/3)
	for _, e := range c.Preferred() {
		distance := closest + 1
		for _, word := range append([]string{e.GVR.Resource, strings.ToLower(e.Kind)}, e.ShortNames...) {
			distance = min(distance, levenshtein.ComputeDistance(n.word, word))
		}
		if !e.Watchable || distance > closest {
			continue
		}
		if distance < closest {
			names, closest = nil, distance
		}
		names = append(names, e.Name())
	}
	slices.Sort(names)
	return names[:min(3, len(names))]
}
