package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// Finding is a part of a config that runs, but probably not as it was meant.
type Finding struct {
	// Text names the key, and gives the cause and the fix.
	Text string
	// Mistake means that the part can match nothing in this cluster. Otherwise it may be deliberate.
	Mistake bool
}

// maxWarnings keeps a config with one mistake in each of hundreds of sources from filling heartbeats.
const maxWarnings = 50

func finding(entry int, key string, mistake bool, format string, args ...any) Finding {
	return Finding{Text: fmt.Sprintf("sources[%d].%s: ", entry, key) + fmt.Sprintf(format, args...), Mistake: mistake}
}

func (b *builder) warn(entry int, key string, mistake bool, format string, args ...any) {
	b.findings = append(b.findings, finding(entry, key, mistake, format, args...))
}

// addWarnings completes the findings, and puts them in the plan.
func (b *builder) addWarnings() {
	seen := map[int]bool{}
	for _, s := range b.sources {
		if seen[s.entry] {
			continue
		}
		seen[s.entry] = true
		for _, f := range s.shaping().Problems() {
			b.warn(s.entry, f.Key, f.Severity != shape.Harmless, "%s", f.Message)
		}
		b.warnOfNamespaces(s)
	}
	b.warnOfRoutes()
	if b.schemaFindings != nil && b.schemaFindings.config == b.config {
		b.findings = append(b.findings, b.schemaFindings.findings...)
	}
	for _, f := range b.findings[:min(len(b.findings), maxWarnings)] {
		b.plan.Warnings = append(b.plan.Warnings, f.Text)
	}
	if more := len(b.findings) - maxWarnings; more > 0 {
		b.plan.Warnings = append(b.plan.Warnings, fmt.Sprintf("and %d more warnings, which `kubewake validate --live` lists", more))
	}
}

// warnOfNamespaces finds a word that is taken for a namespace, and a namespace that is taken for a label.
func (b *builder) warnOfNamespaces(s entrySource) {
	for _, name := range s.Config.Namespaces {
		if name == "all" || name == "all-namespaces" {
			b.warn(s.entry, "namespaces", false, "%q is the namespace of that name; remove the key for all namespaces", name)
		}
	}
	if s.Config.NamespaceSelector == nil || !b.namespaces.known() {
		return
	}
	requirements, _ := labels.ParseToRequirements(*s.Config.NamespaceSelector) // namespacesOf refuses one that is malformed.
	for _, r := range requirements {
		names := r.ValuesUnsorted()
		if len(names) == 0 {
			names = []string{r.Key()}
		} else if !slices.Contains([]string{"name", "names", "namespace", "namespaces"}, r.Key()) {
			continue
		}
		if _, exists := b.namespaces.labels[names[0]]; !exists || b.namespacesHave(r.Key()) {
			continue
		}
		key := "namespaces"
		if r.Matches(labels.Set{}) {
			key = "excludeNamespaces"
		}
		b.warn(s.entry, "namespaceSelector", true, "no namespace has the label %q; to choose by name, write `%s: [%s]`", r.Key(), key, strings.Join(sortedSet(names), ", "))
	}
}

func (b *builder) namespacesHave(label string) bool {
	for _, set := range b.namespaces.labels {
		if set.Has(label) {
			return true
		}
	}
	return false
}

// warnOfWildcard is given what the wildcard of entry i matches, what it has lost to other sources, and how many sources it got.
func (b *builder) warnOfWildcard(i int, matches, lost []catalog.Entry, got int) {
	entry := b.config.Sources[i]
	earlierWildcard := -1
	for _, e := range lost {
		takers := slices.DeleteFunc(slices.Clone(b.sources), func(s entrySource) bool { return s.Resource.Name() != e.Name() })
		switch {
		case len(takers) == 0: // The source that names it is waiting, and says so.
		case catalog.ParseName(takers[0].Config.Resource).IsWildcard():
			earlierWildcard = takers[0].entry
		case !slices.ContainsFunc(takers, func(s entrySource) bool { return s.Token == event.Escape(e.Name()) && !narrower(s.Config, entry) }):
			b.warnOfTaking(i, takers[0], slices.ContainsFunc(takers, func(s entrySource) bool { return s.Config.Name == "" }))
		}
	}
	if got == 0 && earlierWildcard >= 0 {
		b.warn(i, "resource", true, "%q gets no resource, so its keys do nothing: the wildcard of sources[%d] comes first and wins; put this one before it", entry.Resource, earlierWildcard)
	}
	// A catalog that may be incomplete cannot show that something is absent.
	if len(matches) == 0 || b.catalog.Unsettled != "" {
		return
	}
	if got == 0 && len(lost) == 0 {
		b.warn(i, "resource", true, "%q gets no resource: what it matches, such as %s, is excluded, cannot be watched, is cluster-scoped, or must be named in a source of its own",
			entry.Resource, matches[0].Name())
	}
	for _, text := range entry.ExcludeResources {
		b.warnOfExclusion(i, text, matches)
	}
}

func (b *builder) warnOfTaking(wildcard int, taker entrySource, defaultNameTaken bool) {
	name := taker.Resource.Name()
	both := fmt.Sprintf("add a source `resource: %s`", name)
	if defaultNameTaken {
		both = "give this source a `name` and " + both
	}
	b.warn(taker.entry, "resource", false, "this source takes %s away from the wildcard %q of sources[%d]; to have both, %s, or else add %[1]s to the wildcard's excludeResources",
		name, b.config.Sources[wildcard].Resource, wildcard, both)
}

// narrower reports whether a source leaves out objects that the wildcard would have published.
func narrower(s, wildcard config.Source) bool {
	differs := func(own, its string) bool { return own != "" && own != its }
	words := func(list []string) string { return strings.Join(sortedSet(list), ",") }
	selector := func(s config.Source) string {
		if s.NamespaceSelector == nil {
			return ""
		}
		return *s.NamespaceSelector
	}
	return differs(s.LabelSelector, wildcard.LabelSelector) || differs(s.FieldSelector, wildcard.FieldSelector) || differs(s.Filter, wildcard.Filter) ||
		differs(words(s.Namespaces), words(wildcard.Namespaces)) || differs(words(s.ExcludeNamespaces), words(wildcard.ExcludeNamespaces)) ||
		differs(selector(s), selector(wildcard))
}

func (b *builder) warnOfExclusion(i int, text string, matches []catalog.Entry) {
	name := catalog.ParseName(text)
	excluded := b.catalog.Matching(name)
	covers := func(e catalog.Entry) bool {
		return slices.ContainsFunc(matches, func(m catalog.Entry) bool { return m.Name() == e.Name() })
	}
	switch hidden := strings.ContainsAny(text, "./") && b.catalog.Incomplete(name.MayBeIn) != nil; {
	case hidden || slices.ContainsFunc(excluded, covers):
	case len(excluded) > 0:
		b.warn(i, "excludeResources", true, "%q excludes nothing, since %q does not cover %s; remove it", text, b.config.Sources[i].Resource, excluded[0].Name())
	default:
		fix := b.catalog.Hint(name)
		if fix == "" {
			fix = "correct it, or remove it until its CRD is installed"
		}
		b.warn(i, "excludeResources", true, "%q excludes nothing, since the API server has no such resource; %s", text, fix)
	}
}
