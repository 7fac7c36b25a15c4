package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// inputs is all that a plan depends on.
type inputs struct {
	config     *config.Config
	catalog    *catalog.Catalog
	namespaces namespaces
	// running is the plan before, and held says what each name stood for in it.
	running Plan
	held    map[string]schema.GroupResource
	// schemaFindings is the result of the last schema check, or nil. It may be about another config.
	schemaFindings *schemaFindings
}

// outcome is a plan, and what it had to leave out.
type outcome struct {
	plan Plan
	// problems are reasons to refuse a new config. In one that runs already, they only make sources wait.
	problems []config.Problem
	resolved map[string]schema.GroupResource
	// findings are the plan's warnings, and sources are its sources in the order in which they were resolved.
	findings []Finding
	sources  []entrySource
	// fields are those that the routes name.
	fields []routeField
}

func (o outcome) err() error {
	if len(o.problems) == 0 {
		return nil
	}
	return &config.Error{Problems: o.problems}
}

// entrySource is a source with the index of its config entry.
type entrySource struct {
	Source
	entry int
}

type feedID struct{ source, scope string }

type builder struct {
	inputs
	outcome
	owners  map[string]int // the config entry of each subject token
	covered map[schema.GroupResource]bool
	// awaited holds the config entries whose resource the catalog lacks.
	awaited []int
}

// build makes a plan. It does no I/O.
func build(in inputs) outcome { return buildAll(in).outcome }

func buildAll(in inputs) *builder {
	b := &builder{inputs: in, owners: map[string]int{}, covered: map[schema.GroupResource]bool{}}
	b.plan = Plan{catalog: in.catalog, namespaces: in.namespaces}
	b.resolved = map[string]schema.GroupResource{}
	b.resolveSources()
	b.addFeeds()
	b.addWarnings()
	slices.SortFunc(b.plan.Sources, func(x, y Source) int { return cmp.Compare(x.Token, y.Token) })
	slices.SortFunc(b.plan.Feeds, func(x, y Feed) int {
		return cmp.Or(cmp.Compare(x.Source, y.Source), cmp.Compare(x.Scope, y.Scope))
	})
	return b
}

// addFeeds gives each source its feeds. Past maxFeeds, those that run stay and new ones wait.
func (b *builder) addFeeds() {
	shapers, running := map[string]*shape.Shaper{}, map[feedID]bool{}
	for _, f := range b.running.Feeds {
		shapers[f.Fingerprint], running[feedID{f.Source, f.Scope}] = f.Shaper, true
	}
	// A wildcard's sources share their namespaces, so the product is never held in memory.
	scopes := map[int][]string{}
	wanted, room := 0, b.config.MaxFeeds
	for _, s := range b.sources {
		if _, ok := scopes[s.entry]; !ok {
			scopes[s.entry] = b.namespacesOf(s)
		}
		wanted += len(scopes[s.entry])
		for _, namespace := range scopes[s.entry] {
			if running[feedID{s.Token, scope(namespace)}] {
				room--
			}
		}
	}
	tooMany := b.tooMany()
	b.limitFeeds(wanted)

	token, _ := b.config.Attribution.Token() // The webhook does not start without it.
	for _, s := range b.sources {
		f, err := template(s.Source, token, shapers)
		if err != nil {
			b.refuse(s.entry, err)
			b.hold(err, func(source, _ string) bool { return source == s.Token })
			continue
		}
		b.plan.Sources = append(b.plan.Sources, s.Source)
		if s.Config.NamespaceSelector != nil && !b.namespaces.known() {
			b.wait(s.entry, b.namespaces.why())
			b.hold(b.namespaces.why(), func(source, scope string) bool { return source == s.Token && scope != event.TokenAll })
		}
		namespaces, short := scopes[s.entry], false
		for _, namespace := range namespaces {
			f.Namespace, f.Scope = namespace, scope(namespace)
			switch {
			case running[feedID{f.Source, f.Scope}]:
			case room > 0:
				room--
			default:
				short = true
				continue
			}
			b.plan.Feeds = append(b.plan.Feeds, f)
		}
		if short {
			b.wait(s.entry, tooMany)
			b.hold(tooMany, func(source, stored string) bool {
				return source == s.Token && slices.ContainsFunc(namespaces, func(n string) bool { return scope(n) == stored })
			})
		}
	}
}

func (b *builder) tooMany() error {
	return fmt.Errorf("the sources need more than maxFeeds (%d) feeds; raise it, or choose fewer resources or namespaces", b.config.MaxFeeds)
}

func (b *builder) limitFeeds(wanted int) {
	if wanted > b.config.MaxFeeds {
		b.problems = append(b.problems, config.Problem{Key: "maxFeeds", Message: fmt.Sprintf("%v (they need %d)", b.tooMany(), wanted)})
	}
}

func scope(namespace string) string {
	if namespace == "" {
		return event.TokenAll
	}
	return event.Escape(namespace)
}

// namespacesOf returns the namespace of each of a source's feeds, in order.
func (b *builder) namespacesOf(s entrySource) []string {
	if !perNamespace(s.Source) {
		return []string{""}
	}
	names := slices.Clone(s.Config.Namespaces)
	if s.Config.NamespaceSelector != nil {
		selector, err := labels.Parse(*s.Config.NamespaceSelector)
		if err != nil {
			b.refuse(s.entry, fmt.Errorf("namespaceSelector: %w", err))
			return nil
		}
		names = nil
		for name, set := range b.namespaces.labels {
			if selector.Matches(set) && (len(s.Config.Namespaces) == 0 || slices.Contains(s.Config.Namespaces, name)) {
				names = append(names, name)
			}
		}
	}
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return slices.Contains(s.Config.ExcludeNamespaces, name) })
}

// wait notes why a config entry lacks feeds.
func (b *builder) wait(i int, why error) {
	entry := b.config.Sources[i]
	if w := (event.Waiting{Resource: entry.Resource, Name: entry.Name, Reason: why.Error()}); !slices.Contains(b.plan.Waiting, w) {
		b.plan.Waiting = append(b.plan.Waiting, w)
	}
}

// refuse notes a mistake in a config entry.
func (b *builder) refuse(i int, why error) {
	b.wait(i, why)
	p := config.Problem{Key: fmt.Sprintf("sources[%d]", i), Message: fmt.Sprintf("resource %q: %v", b.config.Sources[i].Resource, why)}
	if !slices.Contains(b.problems, p) {
		b.problems = append(b.problems, p)
	}
}

func (b *builder) hold(why error, covers func(source, scope string) bool) {
	b.plan.holds = append(b.plan.holds, hold{covers, why})
}
