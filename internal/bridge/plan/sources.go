package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

// onlyByName is what wildcards leave out: it is secret, or changes all the time.
var onlyByName = []string{"secrets", "leases.coordination.k8s.io", "events", "events.events.k8s.io"}

// resolveSources turns the config's entries into sources: the named ones first, since they win.
func (b *builder) resolveSources() {
	for i, entry := range b.config.Sources {
		if entry.Name != "" {
			b.takeToken(i, event.Escape(entry.Name))
		}
	}
	for i, entry := range b.config.Sources {
		if name := catalog.ParseName(entry.Resource); !name.IsWildcard() {
			b.resolveNamed(i, name)
		}
	}
	for i, entry := range b.config.Sources {
		if name := catalog.ParseName(entry.Resource); name.IsWildcard() {
			b.resolveWildcard(i, name)
		}
	}
}

// takeToken gives a subject token to entry i, unless another has it.
func (b *builder) takeToken(i int, token string) bool {
	owner, taken := b.owners[token]
	if taken && owner != i {
		name, _ := event.Unescape(token)
		b.refuse(i, fmt.Errorf("sources[%d] is also called %q; give one of them a `name` of its own", owner, name))
		return false
	}
	b.owners[token] = i
	return true
}

func (b *builder) resolveNamed(i int, name catalog.Name) {
	entry := b.config.Sources[i]
	found, err := b.catalog.Lookup(name, b.held[entry.Resource])
	switch {
	case errors.Is(err, catalog.ErrUnknown):
		b.awaitResource(i, name, err)
		return
	case err != nil:
		b.refuse(i, err)
		// Whichever candidate is meant, no wildcard may publish it instead of this source.
		var tokens []string
		for _, candidate := range b.catalog.Matching(name) {
			b.covered[candidate.GVR.GroupResource()] = true
			tokens = append(tokens, b.token(i, candidate.Resource))
		}
		b.hold(err, func(source, _ string) bool { return slices.Contains(tokens, source) })
		return
	}
	b.covered[found.GVR.GroupResource()] = true
	b.resolved[entry.Resource] = found.GVR.GroupResource()
	s := Source{Token: b.token(i, found.Resource), Resource: found.Resource, Config: entry}
	switch {
	case !found.Watchable:
		b.refuse(i, fmt.Errorf("%s cannot be watched: it lacks the verb list or watch; remove this source", found.Name()))
	case !found.Namespaced && (perNamespace(s) || len(entry.ExcludeNamespaces) > 0):
		b.refuse(i, fmt.Errorf("%s is cluster-scoped; remove namespaces, namespaceSelector and excludeNamespaces", found.Name()))
	case !found.IsSecret() && len(entry.SecretAnnotations) > 0:
		b.refuse(i, fmt.Errorf("secretAnnotations is only for Secrets, and %s keep all their annotations; remove it, and use drop to hide one", found.Name()))
	case b.takeToken(i, s.Token):
		b.sources = append(b.sources, entrySource{s, i})
	}
}

func (b *builder) token(i int, r catalog.Resource) string {
	if name := b.config.Sources[i].Name; name != "" {
		return event.Escape(name)
	}
	return event.Escape(r.Name())
}

// awaitResource notes a source whose resource is not in the catalog, and may only be hidden.
func (b *builder) awaitResource(i int, name catalog.Name, unknown error) {
	b.awaited = append(b.awaited, i)
	// If only the version is missing, no wildcard may publish another instead of this source.
	for _, e := range b.catalog.Entries {
		if name.MatchesButForVersion(e) {
			b.covered[e.GVR.GroupResource()] = true
		}
	}
	why := b.catalog.Incomplete(name.MayBeIn)
	if why == nil || why.Error() == b.catalog.Unsettled {
		b.wait(i, unknown)
	} else {
		b.wait(i, fmt.Errorf("%w; %w", unknown, why))
	}
	if explicit := b.config.Sources[i].Name; explicit == "" {
		b.holdGroups(func(id schema.GroupResource) bool { return name.MayBeIn(id.Group) })
	} else if why != nil {
		b.hold(why, func(source, _ string) bool { return source == event.Escape(explicit) })
	}
}

// holdGroups keeps the stored feeds of wanted resources that discovery may be hiding.
func (b *builder) holdGroups(wanted func(schema.GroupResource) bool) {
	known := b.catalog
	hidden := func(id schema.GroupResource) bool { return wanted(id) && !known.Serves(id) }
	var groups []string
	for version := range known.Failed {
		groups = append(groups, version.Group)
	}
	for _, group := range sortedSet(groups) {
		b.hold(known.Incomplete(func(g string) bool { return g == group }), func(source, _ string) bool {
			id := defaultResource(source)
			return id.Group == group && hidden(id)
		})
	}
	if known.Unsettled != "" {
		// The core group is never late, and a token without a group may also be an explicit name.
		b.hold(errors.New(known.Unsettled), func(source, _ string) bool {
			id := defaultResource(source)
			return id.Group != "" && hidden(id)
		})
	}
}

func (b *builder) resolveWildcard(i int, name catalog.Name) {
	entry := b.config.Sources[i]
	excluded := map[schema.GroupResource]bool{}
	for _, text := range entry.ExcludeResources {
		for _, e := range b.catalog.Matching(catalog.ParseName(text)) {
			excluded[e.GVR.GroupResource()] = true
		}
	}
	matches := b.catalog.Matching(name)
	var lost []catalog.Entry
	before := len(b.sources)
	for _, e := range matches {
		id := e.GVR.GroupResource()
		s := Source{Token: event.Escape(e.Name()), Resource: e.Resource, Config: entry}
		switch {
		case !e.Watchable || excluded[id] || slices.Contains(onlyByName, e.Name()) || !e.Namespaced && perNamespace(s):
		case b.covered[id]:
			lost = append(lost, e)
		case b.takeToken(i, s.Token):
			b.covered[id] = true
			b.sources = append(b.sources, entrySource{s, i})
		}
	}
	b.warnOfWildcard(i, matches, lost, len(b.sources)-before)
	if len(matches) == 0 {
		why := b.catalog.Incomplete(name.MayBeIn)
		if why == nil || why.Error() == b.catalog.Unsettled {
			why = errors.New("the API server has no resource that matches")
			if hint := b.catalog.Hint(name); hint != "" {
				why = fmt.Errorf("%w (%s)", why, hint)
			}
		}
		b.wait(i, why)
	}
	b.holdGroups(func(id schema.GroupResource) bool { return name.MayBeIn(id.Group) })
}
