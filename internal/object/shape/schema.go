package shape

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// node is the part of an OpenAPI v3 schema that says which fields there are. Descriptions,
// which are most of a document, are never held.
type node struct {
	Ref        string            `json:"$ref"`
	AllOf      []*node           `json:"allOf"`
	Type       string            `json:"type"`
	Format     string            `json:"format"`
	Nullable   bool              `json:"nullable"`
	Enum       []json.RawMessage `json:"enum"`
	Properties map[string]*node  `json:"properties"`
	Items      *node             `json:"items"`
	Values     values            `json:"additionalProperties"`
	Open       bool              `json:"x-kubernetes-preserve-unknown-fields"`
	Kinds      []struct {
		Group, Version, Kind string
	} `json:"x-kubernetes-group-version-kind"`
}

// values is the schema of a map's values, or nil for what is no map.
type values struct{ *node }

// UnmarshalJSON also takes true and false, which OpenAPI allows in place of a schema.
func (v *values) UnmarshalJSON(text []byte) error {
	if string(text) != "false" {
		v.node = &node{}
	}
	if text[0] != '{' {
		return nil
	}
	return json.Unmarshal(text, v.node)
}

// Schema says which fields the objects of one kind can have.
type Schema struct {
	kind  string
	root  *node
	named map[string]*node
}

// ParseSchemas reads an API server's OpenAPI v3 document, and returns the schemas of a group version by kind.
func ParseSchemas(document []byte, group, version string) (map[string]*Schema, error) {
	var doc struct {
		Components struct{ Schemas map[string]*node }
	}
	if err := json.Unmarshal(document, &doc); err != nil {
		return nil, fmt.Errorf("decoding the OpenAPI document: %w", err)
	}
	schemas := map[string]*Schema{}
	for _, n := range doc.Components.Schemas {
		for _, id := range cmp.Or(n, &node{}).Kinds {
			if id.Group == group && id.Version == version {
				schemas[id.Kind] = &Schema{kind: id.Kind, root: n, named: doc.Components.Schemas}
			}
		}
	}
	return schemas, nil
}

// resolve follows references. What it cannot follow allows anything.
func (s *Schema) resolve(n *node) *node {
	for range keypath.MaxSteps {
		switch {
		case n == nil:
			return &node{}
		case n.Ref != "":
			n = s.named[strings.TrimPrefix(n.Ref, "#/components/schemas/")]
		case n.Type == "" && len(n.AllOf) == 1 && n.Properties == nil:
			n = n.AllOf[0]
		default:
			return n
		}
	}
	return &node{}
}

// WhyNoMatch says why a reference can never match an object of the kind, with the fix.
// It is empty if the reference can match, or if the schema leaves that open.
func (s *Schema) WhyNoMatch(r Reference) string {
	if r.Key == "filter" && s.kind != "" && len(r.steps) == 1 && r.under("kind") && len(r.values) == 1 && r.needed && r.values[0] != types.String(s.kind) {
		return fmt.Sprintf("kind is never %s; it is %q", literal(r.values[0]), s.kind)
	}
	return s.walk(s.root, r, 0, 0)
}

// walk checks r from its step i on, which is inside n. crossed counts the lists that this step has crossed.
func (s *Schema) walk(n *node, r Reference, i, crossed int) string {
	n = s.resolve(n)
	if i == len(r.steps) {
		return n.compare(r)
	}
	at := r.steps[i]
	why := ""
	switch child, known := n.Properties[at.Key]; {
	case n.Type == "array" && at.Every:
		return s.walk(n.Items, r, i+1, 0)
	case n.Type == "array" && r.Key == "changed" && (at.Item || s.namesItem(n, r, i)):
		if s.itemsHaveNames(n) {
			return s.walk(n.Items, r, i+1, 0)
		}
		why = fmt.Sprintf("the items of %s have no name or type; write %s", keypath.Format(r.steps[:i]), r.with(i, keypath.Step{Every: true}))
	case n.Type == "array" && keypath.IsNumber(at.Key):
		why = fmt.Sprintf("%s is a list, whose single elements have no path; write %s", keypath.Format(r.steps[:i]), r.with(i, keypath.Step{Every: true}))
	case n.Type == "array" && r.Key == "filter":
		why = fmt.Sprintf("%s is a list; write object.%[1]s.exists(x, x.%s …)", keypath.Format(r.steps[:i]), at.Key)
	case n.Type == "array" && crossed < keypath.MaxSteps:
		return s.walk(n.Items, r, i, crossed+1)
	case n.scalar():
		why = fmt.Sprintf("%s is %s and has no fields", keypath.Format(r.steps[:i]), article(n.Type))
		if n.Type == "string" && i > 1 {
			why += "; if the dots are part of a key, write " + keypath.Format(append(slices.Clone(r.steps[:i-1]), keypath.Step{Key: keypath.JoinKeys(r.steps[i-1:], ".")}))
		}
	case at.Loops: // The variable holds a map's keys.
	case known:
		return s.walk(child, r, i+1, 0)
	case n.Values.node != nil:
		return s.walk(n.Values.node, r, i+1, 0)
	case n.Open || len(n.Properties) == 0:
	case at.Every:
		why = fmt.Sprintf("no field of %s has the rest of that path", cmp.Or(keypath.Format(r.steps[:i]), "the object"))
		for _, child := range n.Properties {
			if s.walk(child, r, i+1, 0) == "" {
				return ""
			}
		}
	default:
		why = fmt.Sprintf("%s has no field %q; %s", cmp.Or(keypath.Format(r.steps[:i]), "the object"), at.Key, s.fix(n, r, i))
	}
	// The fields of a selector are not always paths, and the API server checks them itself.
	if why == "" || r.Key == "fieldSelector" {
		return ""
	}
	return keypath.Format(r.steps) + " matches nothing: " + why
}

// itemsHaveNames reports whether a change's path may call a list's items by their name or type.
func (s *Schema) itemsHaveNames(list *node) bool {
	item := s.resolve(list.Items)
	return item.Properties["name"] != nil || item.Properties["type"] != nil || !item.scalar() && (item.Open || len(item.Properties) == 0)
}

// namesItem reports whether step i, a key after a list, is an item's name as in containers.web.image, and no field of each item.
func (s *Schema) namesItem(list *node, r Reference, i int) bool {
	switch {
	case !s.itemsHaveNames(list) || s.walk(list.Items, r, i, 1) == "":
		return false
	case r.steps[i].Quoted:
		return true
	case i+1 < len(r.steps):
		return s.walk(list.Items, r, i+1, 0) == ""
	}
	return nearest(s.resolve(list.Items), r.steps[i].Key) == ""
}

// nearest returns the field of n that a key is a misspelling of, or "".
func nearest(n *node, key string) string {
	key = strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
	names := slices.Sorted(maps.Keys(n.Properties))
	distance := func(name string) int { return levenshtein.ComputeDistance(key, strings.ToLower(name)) }
	if len(names) > 0 {
		if near := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) }); distance(near) <= min(2, len(key)/3) {
			return near
		}
	}
	return ""
}

// fix looks for the field that step i was meant to be: one of nearly that name, or else one further in.
func (s *Schema) fix(n *node, r Reference, i int) string {
	if near := nearest(n, r.steps[i].Key); near != "" {
		return "did you mean " + r.with(i, keypath.Step{Key: near}) + "?"
	}
	for _, way := range []string{"metadata", "spec", "status", "template.spec", "jobTemplate.spec.template.spec"} {
		steps, _ := keypath.ParsePlain(way)
		inner := n
		for _, each := range steps {
			inner = s.resolve(inner.Properties[each.Key])
		}
		if inner.Properties[r.steps[i].Key] != nil {
			return "did you mean " + r.with(i, append(steps, r.steps[i])...) + "?"
		}
	}
	return "`kubectl explain` lists the fields"
}

// with returns the reference's path with step i replaced.
func (r Reference) with(i int, steps ...keypath.Step) string {
	return keypath.Format(slices.Concat(r.steps[:i], steps, r.steps[i+1:]))
}

func (n *node) scalar() bool { return n.Type != "" && n.Type != "object" && n.Type != "array" }

var jsonTypes = map[ref.Type]string{
	types.StringType: "string", types.BoolType: "boolean", types.IntType: "number", types.UintType: "number", types.DoubleType: "number",
}

// compare says why the field, whose schema n is, never has a value that r compares it with.
func (n *node) compare(r Reference) string {
	path, has := keypath.Format(r.steps), strings.Replace(n.Type, "integer", "number", 1)
	if has == "" || n.Format == "int-or-string" {
		return ""
	}
	for _, v := range r.values {
		switch text, isText := v.(types.String); {
		case isNull(v):
			// Go writes some empty lists and times as null, but none in metadata.
			if r.under("metadata") || !n.Nullable && has != "array" && n.Format != "date-time" {
				return fmt.Sprintf("%s is left out when it is not set, so it is never null; write !has(…) for that", path)
			}
		case r.Key == "filter" && jsonTypes[v.Type()] != has:
			return fmt.Sprintf("%s is %s, so it is never %s; %s", path, article(n.Type), literal(v), typeFix(has))
		case isText && text != "" && has == "string" && len(n.Enum) > 0:
			choices := make([]string, len(n.Enum))
			for i, raw := range n.Enum {
				_ = json.Unmarshal(raw, &choices[i]) // A null among the choices stays empty.
			}
			if !slices.Contains(choices, string(text)) {
				return fmt.Sprintf("%s is never %s; it is one of %s", path, literal(v), strings.Join(choices, ", "))
			}
		}
	}
	return ""
}

func typeFix(has string) string {
	switch has {
	case "string":
		return "compare it with a value in quotes, or test for it with has()"
	case "number", "boolean":
		return "compare it with a " + has + ", without quotes"
	}
	return "test it with has(), size(), `in` or exists()"
}

func article(jsonType string) string {
	if name, ok := map[string]string{"array": "a list", "object": "a map", "integer": "a number"}[jsonType]; ok {
		return name
	}
	return "a " + jsonType
}

func literal(v ref.Val) string {
	if text, ok := v.(types.String); ok {
		return strconv.Quote(string(text))
	}
	return fmt.Sprint(v.Value())
}
