package serve

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/columns"
)

// resource is one version of a resource, with the sources that it is served from.
type resource struct {
	id schema.GroupVersionResource
	// Description is that of the first source.
	event.Description
	// sources is never empty. Where they overlap, the earlier one is served.
	sources []source
	table   *columns.Table
}

type source struct {
	name string
	event.Description
	// scopes holds the namespaces of its open feeds, where "" is a feed for all.
	scopes map[string]bool
}

func (r *resource) sourceNames() []string {
	names := make([]string, len(r.sources))
	for i, src := range r.sources {
		names[i] = src.name
	}
	return names
}

// chooseSources puts those first that cut least, and drops each that an earlier one holds entirely.
func chooseSources(all []source) (chosen []source) {
	slices.SortStableFunc(all, func(a, b source) int {
		return cmp.Or(a.loss()-b.loss(), len(a.limits(""))-len(b.limits("")))
	})
	for _, src := range all {
		if !slices.ContainsFunc(chosen, func(better source) bool { return better.holds(src) }) {
			chosen = append(chosen, src)
		}
	}
	return chosen
}

// loss orders the ways of cutting by how much they usually take.
func (src source) loss() (sum int) {
	for _, cut := range src.Cut {
		sum += cmp.Or(map[string]int{"redaction": 1, "drop": 2, "metadataOnly": 8}[cut], 4)
	}
	return sum
}

func (src source) holds(other source) bool {
	if len(src.limits("")) == 0 {
		return true
	}
	return len(other.Namespaces) > 0 && !slices.ContainsFunc(other.Namespaces, func(namespace string) bool {
		return !src.covers(namespace) || len(src.limits(namespace)) > 0
	})
}

// covers reports whether a feed of the source follows a namespace. All of them cover the empty one.
func (src source) covers(namespace string) bool {
	return namespace == "" || src.scopes[namespace] || src.scopes[""] && !slices.Contains(src.ExcludeNamespaces, namespace)
}

// limits says what leaves objects out of a namespace that the source covers, or with none out of the cluster.
func (src source) limits(namespace string) (limits []string) {
	add := func(applies bool, format, value string) {
		if applies && value != "" {
			limits = append(limits, fmt.Sprintf(format, value))
		}
	}
	add(namespace == "", "only the namespaces %s", strings.Join(src.Namespaces, ", "))
	add(namespace == "", "not the namespaces %s", strings.Join(src.ExcludeNamespaces, ", "))
	add(namespace == "", "only namespaces with %s", src.NamespaceSelector)
	add(true, "only objects with %s", src.LabelSelector)
	add(true, "only objects with %s", src.FieldSelector)
	add(true, "only objects that pass %s", src.Filter)
	return limits
}

func (r *resource) covers(namespace string) bool {
	return slices.ContainsFunc(r.sources, func(src source) bool { return src.covers(namespace) })
}
