package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/keypath"
	"github.com/kubewake/kubewake/internal/object/shape"
)

const (
	// maxRoutes bounds the consumers and connections that a file can ask for.
	maxRoutes = 100
	// maxRouteName leaves room in a consumer's name, which NATS also uses for a directory.
	maxRouteName = 63
)

// routeKeys are the keys of a route. Tests check the schema and docs/routes.md against them.
var routeKeys = []string{
	"name", "sources", "namespaces", "clusters", "types", "when", "debounce", "throttle.for", "throttle.by",
	"webhook.url", "webhook.urlFile", "webhook.body", "webhook.headers", "webhook.secretFile", "webhook.tokenFile", "webhook.caFile", "webhook.timeout", "webhook.rate",
	"slack.url", "slack.urlFile", "slack.text",
	"postgres.url", "postgres.urlFile", "postgres.table",
}

var defaultTypes = []string{"added", "modified", "deleted"}

// routes reads the entry `routes`, which may be missing. sources are the file's.
func (d *document) routes(p pair, sources []Source) []Route {
	if p.value == nil || isNull(p.value) {
		return nil
	}
	entries := items(p.value)
	if len(entries) > maxRoutes {
		d.add(d.at(p.key), "routes", "has %d entries; the limit is %d, so run the others with `kubewake deliver` and a file of their own", len(entries), maxRoutes)
		return nil
	}
	var routes []Route
	firstLine := map[string]int{}
	for i, item := range entries {
		sec := section{path: fmt.Sprintf("routes[%d]", i), keys: routeKeys, misplaced: misplacedInRoute}
		if item.Kind != yaml.MappingNode {
			d.add(d.at(item), sec.path, "wants a map, not %s; write `- name: alerts`, and below it webhook, slack or postgres", describe(item))
			continue
		}
		r := routeEntry{document: d, section: sec, node: item, found: d.fields(item, sec)}.route(sources)
		if line, taken := firstLine[r.Name]; taken && r.Name != "" {
			d.add(d.at(item), sec.name("name"), "the route on line %d is called %s too; give each its own name", line, show(r.Name))
		}
		firstLine[r.Name] = item.Line
		routes = append(routes, r)
	}
	return routes
}

// misplacedInRoute explains keys that people bring from a source, or from other tools.
func misplacedInRoute(name string) string {
	switch fold(name) {
	case "filter", "match", "if", "labelselector", "fieldselector", "selector":
		return `a route chooses with when, as in when: object.metadata.labels.tier == "front"`
	case "resource", "resources", "kind", "kinds":
		return "name the sources under sources, as in `sources: [deployments.apps]`"
	case "secret", "token", "password":
		return "keep it in a file, and name that in webhook.secretFile or webhook.tokenFile"
	case "channel":
		return "an incoming webhook has its own channel; make one webhook and one route for each"
	case "teams", "msteams", "discord", "pagerduty":
		return "use webhook with a body; docs/routes.md has one for it"
	}
	return ""
}

// routeEntry reads one route.
type routeEntry struct {
	*document
	section section
	node    *yaml.Node
	found   map[string]pair
}

// refuse reports a key at its line, or at the route's if it is missing.
func (e routeEntry) refuse(key, format string, args ...any) {
	at := e.node
	if p, ok := e.found[key]; ok {
		at = p.key
	}
	e.add(e.at(at), e.section.name(key), format, args...)
}

func (e routeEntry) has(key string) bool {
	_, ok := e.found[key]
	return ok
}

// value parses a key that holds one value. An empty one is refused: a template that came out empty must not send more than was meant.
func value[V any](e routeEntry, key string, parse func(string) (V, error)) (parsed V) {
	p, ok := e.found[key]
	if !ok {
		return parsed
	}
	if p.value.Kind != yaml.ScalarNode {
		e.text(p, e.section.name(key)) // reports it
		return parsed
	}
	var err error
	switch text := strings.TrimSpace(p.value.Value); {
	case isNull(p.value) || text == "":
		err = errors.New("has no value; give it one, or remove the key")
	case placeholder.MatchString(text):
		err = errors.New("variables are not expanded in the file; write the value, or for a credential name a file, as in urlFile")
	default:
		parsed, err = parse(text)
	}
	if err != nil {
		e.refuse(key, "%v", err)
	}
	return parsed
}

func (e routeEntry) words(key string, parse func(string) (string, error)) []string {
	p, ok := e.found[key]
	if !ok {
		return nil
	}
	if p.empty() {
		e.refuse(key, "is empty, which could mean none or all; name one, or remove the key")
	}
	return e.list(p, e.section.name(key), parse)
}

func (e routeEntry) route(sources []Source) Route {
	r := Route{
		Name:       value(e, "name", parseRouteName),
		Namespaces: e.words("namespaces", parseRouteNamespace),
		Clusters:   e.words("clusters", ParseToken),
		Types:      e.words("types", parseEventType),
		Debounce:   value(e, "debounce", parseDuration),
		Throttle:   Throttle{For: value(e, "throttle.for", parseDuration)},
	}
	if len(r.Clusters) > 0 {
		sources = nil // Other clusters have sources of their own.
	}
	r.Sources = e.words("sources", parseRouteSource(sources))
	r.When = e.expression("when", shape.CompileCondition, &r, sources)
	r.Throttle.By = e.expression("throttle.by", shape.CompileKey, &r, sources)
	if !e.has("name") {
		e.refuse("name", "is missing; add one, such as `name: alerts`: NATS keeps the route's position under it")
	}
	if e.has("throttle.by") && !e.has("throttle.for") {
		e.refuse("throttle.by", "needs a time; add throttle.for, such as 10m")
	}
	e.destination(&r)
	if r.Postgres == nil && r.Types == nil {
		r.Types = defaultTypes
	}
	for _, key := range []string{"when", "types", "debounce", "throttle.for"} {
		if r.Postgres != nil && e.has(key) {
			e.refuse(key, "a table holds all of its selection; remove this, and choose with sources and namespaces, or with a source's filter")
		}
	}
	return r
}

func parseRouteName(text string) (string, error) {
	if len(text) > maxRouteName {
		return "", fmt.Errorf("too long; use at most %d characters", maxRouteName)
	}
	return ParseToken(text)
}

func parseRouteNamespace(text string) (string, error) {
	if strings.ContainsAny(text, "*!") {
		return "", errors.New(`has no patterns; name each namespace, or leave the key out and write one such as when: '!event.namespace.startsWith("kube-")'`)
	}
	return parseNamespace(text)
}

func parseEventType(text string) (string, error) {
	name := strings.TrimPrefix(strings.ToLower(text), "io.kubewake.object.")
	if name == "snapshot" {
		return "", errors.New("a snapshot is no news, and is never sent; for every object's state use a postgres route")
	}
	return parseOneOf[string](shape.EventTypes...)(name)
}

// expression reads the CEL under a key, and adds the paths that it gives to changed() to the route.
func (e routeEntry) expression(key string, compile func(string) (*shape.Expression, error), r *Route, sources []Source) string {
	return value(e, key, func(text string) (string, error) {
		x, err := compile(text)
		if err != nil {
			return "", err
		}
		for _, path := range x.Paths {
			if r.Changed == nil {
				r.Changed = map[string]change.Pattern{}
			}
			if r.Changed[path], err = change.ParsePattern(path, subjectsOf(r.Sources, sources)); err != nil {
				return "", fmt.Errorf("in changed(): %w", err)
			}
		}
		if key == "when" && len(x.Paths) > 0 && r.Types != nil && !slices.Contains(r.Types, "modified") {
			return "", errors.New("changed() is true only on modified; add that to types, or test the field itself, as in has(object.spec.replicas)")
		}
		return text, nil
	})
}

// subjectsOf returns what is known of the resources that a route may see. names are the route's sources, and sources the file's.
func subjectsOf(names []string, sources []Source) (subjects []keypath.Subject) {
	resources := slices.Clone(names)
	for _, s := range sources {
		if i := slices.Index(names, s.Name); i >= 0 {
			resources[i] = s.Resource
		} else if len(names) == 0 {
			resources = append(resources, s.Resource)
		}
	}
	unknown := len(resources) == 0
	for _, resource := range resources {
		subjects = append(subjects, subjectOf(resource))
		// In a file with no sources, a name may be that of a source of any resource.
		unknown = unknown || catalog.ParseName(resource).IsWildcard() || len(sources) == 0 && subjects[len(subjects)-1].BuiltIn == ""
	}
	if unknown {
		subjects = append(subjects, keypath.Subject{})
		for _, entry := range catalog.BuiltIn().Entries {
			subjects = append(subjects, subjectOf(entry.Name()))
		}
	}
	return subjects
}

// parseRouteSource resolves a name, such as deploy, to the name of one of the file's sources. It refuses an unknown
// name only if every source's name is known, which for a wildcard or a CRD needs the cluster.
func parseRouteSource(sources []Source) func(string) (string, error) {
	var names []string
	certain := len(sources) > 0
	for _, s := range sources {
		switch entry, known := builtIn(s.Resource); {
		case s.Name != "":
			names = append(names, s.Name)
		case known:
			names = append(names, entry.Name())
		default:
			certain = false
		}
	}
	return func(text string) (string, error) {
		if strings.Contains(text, "*") {
			return "", errors.New("has no wildcards; name each source, or remove the key for all")
		}
		// No source has "_" in its name, so this is one that was copied from a subject.
		if text = strings.ReplaceAll(text, "_", "."); !resourceName.MatchString(text) {
			return "", fmt.Errorf("%s is no source's name; write one such as pods or deployments.apps", show(text))
		}
		name, err := catalog.Resolve(text, names, nil)
		if err == nil {
			return name, nil
		}
		if certain {
			return "", fmt.Errorf("this file has %w; name one of those, or add it under the top-level sources", err)
		}
		return text, nil
	}
}
