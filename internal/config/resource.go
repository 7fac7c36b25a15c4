package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/keypath"
)

var (
	resourceName = regexp.MustCompile(`^(\*|(\*\.|([\w.-]+/){1,2})?[\w-]+(\.[\w-]+)*\.?)$`)
	// groupWildcard is a wildcard as RBAC and URLs have it: apps/*, apps/v1/*, apps.*.
	groupWildcard = regexp.MustCompile(`^([\w.-]+?)(/v\d\w*|/\*)?[/.]\*$`)
	apiPath       = regexp.MustCompile(`^/apis?/(([\w.-]+/)?v\d\w*/[\w-]+)$`)
	typeMeta      = regexp.MustCompile(`^([\w./-]+?)(?:,? +(?:Kind=|Resource=)?|, ?(?:Kind|Resource)=|:)(\w+)$`)
	nameParts     = regexp.MustCompile(`[./]`)
)

// parseResource checks a name's form. Only the cluster can tell what it means.
func parseResource(text string) (string, error) {
	if resourceName.MatchString(text) {
		return text, neverAResource(text)
	}
	group, path, typed := groupWildcard.FindStringSubmatch(text), apiPath.FindStringSubmatch(text), typeMeta.FindStringSubmatch(text)
	switch {
	case group != nil:
		return "", fmt.Errorf(`%s is no wildcard that kubewake knows; write "*.%s"`, show(text), group[1])
	case path != nil:
		return "", fmt.Errorf("%s is a URL's path; write %s", show(text), path[1])
	case typed != nil && catalog.IsVersion(typed[1][strings.LastIndex(typed[1], "/")+1:]):
		return "", fmt.Errorf("%s is no resource name; write %s/%s", show(text), typed[1], typed[2])
	case strings.ContainsAny(text, ", |"):
		return "", errors.New("names several resources; give each an entry of its own")
	case strings.Contains(text, "*"):
		return "", fmt.Errorf(`%s is no wildcard that kubewake knows; write "*" or "*.<group>"`, show(text))
	case strings.HasPrefix(text, "!"):
		return "", fmt.Errorf("%s is no resource name; remove the !, and put what a wildcard should leave out under excludeResources", show(text))
	}
	return "", fmt.Errorf("%s is no resource name; write one as kubectl takes it, such as pods or deployments.apps", show(text))
}

func builtIn(text string) (catalog.Entry, bool) {
	name := catalog.ParseName(text)
	e, err := catalog.BuiltIn().Lookup(name, schema.GroupResource{})
	return e, err == nil && !name.IsWildcard()
}

// neverAResource refuses a well-formed name that no CRD will take, for which a source would wait for ever.
func neverAResource(text string) error {
	if _, known := builtIn(text); known || strings.HasPrefix(text, "*") {
		return nil
	}
	lower := strings.ToLower(text)
	parts := nameParts.Split(lower, -1)
	last := parts[len(parts)-1]
	before, after, slashed := strings.Cut(lower, "/")
	owner, owned := builtIn(before)
	switch inner, named := builtIn(last); {
	case lower == "all":
		return errors.New(`"all" is kubectl's category of a few resources; write "*", in quotes, for every resource, or name each one`)
	case slashed && owned && catalog.IsVersion(after):
		return fmt.Errorf("%s has its version last; write %s/%s", show(text), strings.TrimPrefix(owner.GVR.Group+"/"+after, "/"), owner.GVR.Resource)
	case slashed && owned && !strings.Contains(after, "/"):
		return fmt.Errorf("%s names one object or a subresource; write %s, with `fieldSelector: metadata.name=%s` for an object", show(text), owner.Name(), after)
	case slashed && catalog.IsVersion(after):
		return fmt.Errorf(`%s is an apiVersion; write %s/<resource>, or "*.%s" for the whole group`, show(text), text, before)
	case named && last != "" && len(parts) > 1 && catalog.IsVersion(parts[len(parts)-2]) && strings.HasSuffix(lower, "."+last) && isTypeName(parts, inner):
		return fmt.Errorf("%s has its kind last; write %s", show(text), inner.Name())
	}
	if e, known := builtIn(strings.TrimSuffix(lower, "."+last)); known && len(parts) > 2 && catalog.IsVersion(last) {
		return fmt.Errorf("%s has its version last; write %s.%s.%s", show(text), e.GVR.Resource, last, e.GVR.Group)
	}
	return nil
}

// isTypeName reports whether the parts are a Go or OpenAPI type's name, such as v1.Pod or io.k8s.api.apps.v1.Deployment.
func isTypeName(parts []string, e catalog.Entry) bool {
	group, _, _ := strings.Cut(cmp.Or(e.GVR.Group, "core"), ".")
	return len(parts) == 2 || slices.Contains(parts, group)
}

// subjectOf returns what is known of a resource with no cluster. A short name counts as built in, as it nearly always is.
func subjectOf(resource string) keypath.Subject {
	if e, known := builtIn(resource); known {
		return keypath.Subject{BuiltIn: e.GVR.Resource, Names: append([]string{e.GVR.Resource, e.Singular}, e.ShortNames...)}
	}
	word, _, _ := strings.Cut(strings.ToLower(resource[strings.LastIndex(resource, "/")+1:]), ".")
	return keypath.Subject{Names: []string{word, strings.TrimSuffix(word, "s")}}
}

// resourceAsMap returns the name for a map of a resource's parts, as manifests and other exporters have it, or "".
func resourceAsMap(n *yaml.Node) string {
	if n.Kind != yaml.MappingNode {
		return ""
	}
	parts := scalarEntries(n)
	word := cmp.Or(parts["resource"], parts["resources"], parts["plural"], parts["kind"], parts["name"])
	group, version := cmp.Or(parts["group"], parts["apigroup"], parts["apigroups"]), cmp.Or(parts["version"], parts["apiversion"])
	name := strings.TrimPrefix(group+"/"+version+"/"+word, "/")
	switch {
	case word == "":
		return ""
	case version == "" || word == "*":
		name = strings.TrimSuffix(word+"."+group, ".")
	case strings.Contains(version, "/"):
		name = version + "/" + word
	}
	if !resourceName.MatchString(name) {
		return ""
	}
	if word == "*" {
		return `"` + name + `"`
	}
	return name
}

// scalarEntries returns a map's single values by their folded keys, for a hint. A list of one counts as its value.
func scalarEntries(n *yaml.Node) map[string]string {
	entries := map[string]string{}
	for _, p := range peek(n, fold) {
		entries[fold(p.key.Value)] = ""
		if values := items(p.value); len(values) == 1 && !isNull(values[0]) {
			entries[fold(p.key.Value)] = strings.TrimSpace(values[0].Value)
		}
	}
	return entries
}
