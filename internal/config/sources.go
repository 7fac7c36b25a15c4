package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/keypath"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// sourceScalars are the keys of a source that hold one value.
var sourceScalars = []scalar[Source]{
	bind("resource", "", optional(parseResource), func(s *Source) *string { return &s.Resource }),
	bind("name", "", optional(ParseToken), func(s *Source) *string { return &s.Name }),
	bind("filter", "", optional(parseFilter), func(s *Source) *string { return &s.Filter }),
	bind("metadataOnly", "false", parseBool, func(s *Source) *bool { return &s.MetadataOnly }),
	bind("managedFields", "false", parseBool, func(s *Source) *bool { return &s.ManagedFields }),
	bind("lastApplied", "false", parseBool, func(s *Source) *bool { return &s.LastApplied }),
	bind("secretData", "false", parseBool, func(s *Source) *bool { return &s.SecretData }),
	bind("skipUnchanged", "false", parseBool, func(s *Source) *bool { return &s.SkipUnchanged }),
	bind("previous", "false", parseBool, func(s *Source) *bool { return &s.Previous }),
	bind("changes", "false", parseBool, func(s *Source) *bool { return &s.Changes }),
	bind("resync.mode", "diff", parseOneOf[event.Mode]("diff", "full"), func(s *Source) *event.Mode { return &s.Resync.Mode }),
	bind("resync.interval", "never", parseDuration, func(s *Source) *time.Duration { return &s.Resync.Interval }),
}

// sourceLists are the keys of a source that hold a list of words.
var sourceLists = []struct {
	key    string
	parser func(*Source) func(string) (string, error)
	field  func(*Source) *[]string
}{
	{"excludeResources", always(parseResource), func(s *Source) *[]string { return &s.ExcludeResources }},
	{"namespaces", always(parseNamespace), func(s *Source) *[]string { return &s.Namespaces }},
	{"excludeNamespaces", always(parseNamespace), func(s *Source) *[]string { return &s.ExcludeNamespaces }},
	{"keep", parseObjectPath, func(s *Source) *[]string { return &s.Keep }},
	{"drop", parseObjectPath, func(s *Source) *[]string { return &s.Drop }},
	{"secretAnnotations", always(parseSecretAnnotation), func(s *Source) *[]string { return &s.SecretAnnotations }},
}

var sourceKeys = func() []string {
	keys := keysOf(sourceScalars)
	for _, l := range sourceLists {
		keys = append(keys, l.key)
	}
	return append(keys, "namespaceSelector", "labelSelector", "fieldSelector")
}()

func plainSource(resource string) Source {
	return Source{Resource: resource, Resync: Resync{Mode: event.ModeDiff}}
}

func parseFilter(text string) (string, error) { return text, shape.CheckFilter(text) }

// parseObjectPath is given the source as far as it is read, which includes its resource.
func parseObjectPath(s *Source) func(string) (string, error) {
	subject := subjectOf(s.Resource)
	return func(text string) (string, error) {
		path, err := keypath.Read(text, subject)
		if err != nil && !showable(err.Error()) {
			err = errors.New(`a value is no path; write one such as spec.replicas or metadata.annotations["example.com/x"]`)
		}
		return path, err
	}
}

func parseSecretAnnotation(text string) (string, error) {
	switch {
	case text == "kubectl.kubernetes.io/last-applied-configuration":
		return "", errors.New("kubectl's annotation holds the Secret's values; to publish those, set secretData and lastApplied")
	case strings.Contains(text, "*"):
		return "", errors.New("has no patterns, since any annotation may hold a Secret's values; name each key in full")
	case validation.IsQualifiedName(strings.ToLower(text)) != nil || strings.HasPrefix(text, "metadata.annotations"):
		return "", fmt.Errorf("%s is no annotation's key; write the key alone, such as example.com/owner", show(text))
	}
	return text, nil
}

// always is for a list whose words mean the same in any source.
func always(parse func(string) (string, error)) func(*Source) func(string) (string, error) {
	return func(*Source) func(string) (string, error) { return parse }
}

func (d *document) sources(n *yaml.Node) []Source {
	var sources []Source
	firstLine := map[string]int{}
	for i, item := range items(n) {
		path := fmt.Sprintf("sources[%d]", i)
		s := d.source(item, path)
		sources = append(sources, s)

		// Other spellings of one resource are found when the names are resolved.
		name := cmp.Or(s.Name, strings.ToLower(s.Resource))
		switch line, taken := firstLine[name]; {
		case !taken || name == "":
			firstLine[name] = item.Line
		case strings.HasPrefix(name, "*"):
			d.add(d.at(item), path+".resource", "the source on line %d has the same wildcard; merge the two", line)
		default:
			d.add(d.at(item), path+".name", "the source on line %d is called %s too; give one of them a `name` of its own", line, show(name))
		}
	}
	return sources
}

func (d *document) source(n *yaml.Node, path string) Source {
	sec := section{path: path, keys: sourceKeys, misplaced: misplacedInSource}
	var found map[string]pair
	switch n.Kind {
	case yaml.MappingNode:
		found = d.fields(n, sec)
	case yaml.ScalarNode:
		found = map[string]pair{"resource": {n, n}}
	default:
		d.add(d.at(n), path, "wants a map, not %s; write `- resource: pods`", describe(n))
		return Source{}
	}

	s := plainSource("")
	for _, f := range sourceScalars {
		if p, ok := found[f.key]; ok && f.key == "resource" && resourceAsMap(p.value) != "" {
			d.add(d.at(p.key), sec.name(f.key), "wants one name, not a map; write %s", resourceAsMap(p.value))
		} else if ok && f.key == "resource" && p.value.Kind == yaml.SequenceNode {
			d.add(d.at(p.key), sec.name(f.key), "wants one name, not a list; give each resource an entry of its own")
		} else if ok {
			if text, ok := d.text(p, sec.name(f.key)); ok {
				if err := f.set(&s, text); err != nil {
					d.add(d.at(p.key), sec.name(f.key), "%v", err)
				}
			}
		}
	}
	for _, l := range sourceLists {
		if p, ok := found[l.key]; ok {
			*l.field(&s) = d.list(p, sec.name(l.key), l.parser(&s))
		}
	}
	if p, ok := found["labelSelector"]; ok {
		s.LabelSelector = d.labelSelector(p, sec.name("labelSelector"))
	}
	if p, ok := found["fieldSelector"]; ok {
		s.FieldSelector = d.fieldSelector(p, sec.name("fieldSelector"))
	}
	if p, ok := found["namespaceSelector"]; ok {
		s.NamespaceSelector = new(d.labelSelector(p, sec.name("namespaceSelector")))
	}

	if p, ok := found["resource"]; !ok || isNull(p.value) || p.value.Kind == yaml.ScalarNode && strings.TrimSpace(p.value.Value) == "" {
		d.add(d.at(n), sec.name("resource"), "is missing; add one, such as `resource: pods`")
	}
	d.checkSource(s, sec, found)
	return s
}

// misplacedInSource explains keys that people bring from manifests, or indent too far.
func misplacedInSource(name string) string {
	switch fold(name) {
	case "kind", "group", "version", "apiversion", "apigroup":
		return "say it all in resource, as in `resource: apps/v1/deployments`"
	case "resources", "kinds":
		return "give each resource an entry of its own, as in `- resource: pods`"
	case "selector", "labels", "matchlabels", "matchexpressions":
		return "put it under labelSelector"
	}
	if (section{keys: keysOf(settings)}).lookup(name) != "" {
		return "it belongs at the top of the file, not indented"
	}
	return ""
}

// checkSource reports keys of a source that contradict each other.
func (d *document) checkSource(s Source, sec section, found map[string]pair) {
	rule := func(broken bool, key, message string) {
		if p, ok := found[key]; ok && broken {
			d.add(d.at(p.key), sec.name(key), "%s", message)
		}
	}
	empty := func(key string) bool {
		p, ok := found[key]
		return ok && p.empty()
	}
	// A template that came out empty must not publish more than was meant.
	rule(empty("namespaces"), "namespaces", "is empty, which could mean none or all; name a namespace, or remove the key for all")
	rule(empty("keep"), "keep", "is empty, which could mean nothing or everything; name a path, or remove the key for everything")
	rule(empty("namespaceSelector"), "namespaceSelector", "has no value; write {} for a feed in each namespace, or remove the key for one feed over all")

	wildcard := strings.HasPrefix(s.Resource, "*")
	rule(len(s.Keep) > 0 && len(s.Drop) > 0, "drop", "keep is set too; use one of them")
	rule(len(s.Namespaces) > 0 && s.NamespaceSelector != nil, "namespaceSelector", "namespaces is set too; use one of them")
	rule(len(s.Namespaces) > 0 && len(s.ExcludeNamespaces) > 0, "excludeNamespaces", "namespaces is set too; use one of them")
	rule(wildcard && s.Name != "", "name", "a wildcard makes a source for each resource, named after it; remove name")
	rule(wildcard && s.SecretData, "secretData", "a wildcard leaves Secrets out; move this to a source with `resource: secrets`")
	rule(!wildcard && s.Resource != "" && len(s.ExcludeResources) > 0, "excludeResources", `only a wildcard can exclude resources; remove it, or write a resource such as "*.apps"`)
	rule(s.MetadataOnly && s.SecretData, "secretData", "metadataOnly leaves a Secret's data out; use one of them")
	rule(wildcard && len(s.SecretAnnotations) > 0, "secretAnnotations", "a wildcard leaves Secrets out; move this to a source with `resource: secrets`")

	never := fieldContradiction(s)
	rule(never != "", "fieldSelector", never)
	options := shape.Options{MetadataOnly: s.MetadataOnly, ManagedFields: s.ManagedFields, LastApplied: s.LastApplied, Keep: s.Keep, Filter: s.Filter}
	for _, f := range options.Problems() {
		rule(f.Severity == shape.Total && showable(f.Message), f.Key, f.Message)
	}
}

// sourcesFromArguments makes a source of each resource on the command line. Whoever names one there wants to watch it, so it has changes.
func sourcesFromArguments(arguments []string, r *report) []Source {
	var sources []Source
	seen := map[string]bool{}
	for i, argument := range arguments {
		for _, word := range splitCommas(argument) {
			at := place{origin: fmt.Sprintf("argument %d", i+1)}
			resource, err := parseResource(word)
			switch lower := strings.ToLower(resource); {
			case err != nil:
				r.add(at, "", "%v", err)
			case strings.HasSuffix(lower, ".yaml") || strings.HasSuffix(lower, ".yml"):
				r.add(at, "", `%s looks like a file; pass a config with --config, and put "*" in quotes`, show(word))
			case !seen[lower]:
				seen[lower] = true
				s := plainSource(resource)
				s.Changes = true
				sources = append(sources, s)
			}
		}
	}
	return sources
}
