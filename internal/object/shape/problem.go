package shape

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// Problem is a path or a filter that cannot do what it says, whatever the cluster holds.
type Problem struct {
	// Key is the config key: keep, drop or filter.
	Key string
	// Message gives the cause and the fix.
	Message  string
	Severity Severity
}

// Severity says how much of a source a [Problem] breaks.
type Severity uint8

// The severities, mildest first.
const (
	// Harmless has no effect, and may be deliberate.
	Harmless Severity = iota
	// Partial is a part that can never match, in a source whose other parts work.
	Partial
	// Total leaves the source with no object, or with nothing of what it keeps.
	Total
)

func totalIf(total bool) Severity {
	if total {
		return Total
	}
	return Partial
}

var identityFields = []string{"name", "namespace", "uid", "resourceVersion"}

// anyObject is what the objects of all resources have in common.
var anyObject = func() *Schema {
	text, list := &node{Type: "string"}, &node{Type: "array", Items: &node{}}
	texts := &node{Type: "object", Values: values{text}}
	return &Schema{root: &node{Open: true, Properties: map[string]*node{"metadata": {Open: true, Properties: map[string]*node{
		"name": text, "namespace": text, "deletionTimestamp": text,
		"labels": texts, "annotations": texts, "ownerReferences": list, "finalizers": list,
	}}}}}
}()

// Problems returns what in Keep, Drop and Filter is made useless by the other options, or by what all objects have in common.
func (o Options) Problems() []Problem {
	var all []Problem
	keepsSomething := false
	for _, r := range o.References() {
		f := o.problem(r)
		keepsSomething = keepsSomething || r.Key == "keep" && f.Severity != Total
		if f.Message != "" && !slices.Contains(all, f) {
			all = append(all, f)
		}
	}
	for i, f := range all {
		if f.Key == "keep" && keepsSomething {
			all[i].Severity = min(f.Severity, Partial)
		}
	}
	return all
}

func (o Options) problem(r Reference) Problem {
	found := func(severity Severity, message string, args ...any) Problem {
		return Problem{Key: r.Key, Severity: severity, Message: keypath.Format(r.steps) + " " + fmt.Sprintf(message, args...)}
	}
	if len(r.steps) == 0 {
		return Problem{}
	}
	last := r.steps[len(r.steps)-1]
	typeField := r.under("apiVersion") || r.under("kind")
	if len(r.steps) == 3 && !last.Every && (r.under("metadata", "labels") || r.under("metadata", "annotations")) &&
		validation.IsQualifiedName(strings.ToLower(last.Key)) != nil {
		return found(Partial, "matches nothing, since Kubernetes allows no such key; name one key in full")
	}
	if r.Key == "drop" {
		if typeField || len(r.steps) == 2 && r.under("metadata") && slices.Contains(identityFields, last.Key) {
			return found(Harmless, "is not dropped, since it identifies the object; remove the path")
		}
		return Problem{}
	}
	filter := r.Key == "filter"
	// A missing field fails a filter, unless it has an alternative, a condition or an optional field.
	absent := totalIf(!filter || !r.presence && !strings.ContainsAny(o.Filter, "|?"))
	switch {
	case o.MetadataOnly && !typeField && !r.under("metadata") && !r.steps[0].Every:
		return found(absent, "is never there with metadataOnly; remove one of them (`keep: metadata` also publishes only that, and lets a filter see the rest)")
	case !o.ManagedFields && r.under("metadata", "managedFields"):
		return found(absent, "is left out first; add `managedFields: true`")
	case !o.LastApplied && r.under("metadata", "annotations", lastApplied):
		return found(absent, "is left out first; add `lastApplied: true`")
	case filter && o.hidesValues() && r.under("data") && len(r.steps) > 1 && !r.presence && !last.Loops:
		return found(Partial, "is always empty, since a filter sees no Secret's values; test for the key with has() or `in`, or add `secretData: true`")
	case !filter && o.hidesValues() && len(r.steps) == 3 && r.under("metadata", "annotations") && !last.Every &&
		last.Key != lastApplied && !slices.Contains(o.ShownAnnotations(), last.Key):
		return found(Harmless, "is published with an empty value; add it to secretAnnotations if it never holds a secret")
	case !filter:
		return Problem{}
	}
	if why := anyObject.WhyNoMatch(r); why != "" {
		return Problem{Key: r.Key, Message: why, Severity: totalIf(r.needed && len(r.values) == 1)}
	}
	if r.under("metadata", "name") || r.under("metadata", "namespace") || r.under("metadata", "labels") {
		for _, v := range r.values {
			if text, ok := v.(types.String); ok && strings.Contains(string(text), "*") {
				return found(totalIf(r.needed && len(r.values) == 1), "is compared with %q letter by letter; use startsWith() or matches() for a pattern", string(text))
			}
		}
	}
	return Problem{}
}
