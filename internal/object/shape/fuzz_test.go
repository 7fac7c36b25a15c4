package shape

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// The model below does on decoded values, one path at a time, what Shape does on bytes in one pass.

func decode(text []byte) (object map[string]any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return object, json.Valid(text) && decoder.Decode(&object) == nil && object != nil
}

// tree is a decoded value with marks on it.
type tree struct {
	value    any
	members  map[string]*tree
	elements []*tree
	marks    map[effect]bool
}

func grow(value any) *tree {
	n := &tree{value: value, marks: map[effect]bool{}, members: map[string]*tree{}}
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			n.members[key] = grow(member)
		}
	case []any:
		for _, element := range v {
			n.elements = append(n.elements, grow(element))
		}
	}
	return n
}

// Marks beyond the effects: a value on the way of a keep, or of a blank.
const leads, hides effect = 100, 101

func (n *tree) mark(path []keypath.Step, e effect) {
	if len(path) == 0 {
		n.marks[e] = true
		return
	}
	n.marks[leads] = n.marks[leads] || e == keeps
	n.marks[hides] = n.marks[hides] || e == blanks
	for key, member := range n.members {
		if path[0].Every || path[0].Key == key {
			member.mark(path[1:], e)
		}
	}
	for _, element := range n.elements {
		if path[0].Every {
			element.mark(path[1:], e)
		} else {
			element.mark(path, e)
		}
	}
}

func (n *tree) prune(shown, isMember bool) (any, bool) {
	if n.marks[drops] {
		return nil, false
	}
	shown = shown || n.marks[keeps]
	n.marks[blanks] = n.marks[blanks] && !n.marks[spares]
	_, isObject := n.value.(map[string]any)
	_, isList := n.value.([]any)
	switch {
	case !shown && (!n.marks[leads] || n.marks[blanks]):
		return nil, false
	case n.value != nil && (n.marks[blanks] || n.marks[hides] && !isObject && !isList):
		return "", shown
	case isObject:
		object := map[string]any{}
		for key, member := range n.members {
			if value, ok := member.prune(shown, true); ok {
				object[key] = value
			}
		}
		return object, shown || !isMember || len(object) > 0
	case isList:
		list := []any{}
		for _, element := range n.elements {
			if value, ok := element.prune(shown, false); ok {
				list = append(list, value)
			}
		}
		return list, true
	}
	return n.value, shown
}

func model(object map[string]any, o Options) map[string]any {
	root := grow(object)
	for _, c := range append(redactions(o), annotationRedactions(o)...) {
		root.mark(c.rest, c.effect)
	}
	for e, paths := range map[effect][]string{keeps: o.Keep, drops: o.Drop} {
		for _, path := range paths {
			steps, _ := keypath.ParsePlain(path)
			root.mark(steps, e)
		}
	}
	root.marks[leads] = true
	pruned, _ := root.prune(len(o.Keep) == 0, false)
	return pruned.(map[string]any)
}

// tidy removes what TestShape checks and the model leaves out: identity, and empty metadata.
func tidy(object map[string]any) map[string]any {
	delete(object, "apiVersion")
	delete(object, "kind")
	if metadata, ok := object["metadata"].(map[string]any); ok {
		for key, value := range metadata {
			if m, ok := value.(map[string]any); ok && len(m) == 0 || strings.Contains(identity, `"`+key+`":`) {
				delete(metadata, key)
			}
		}
		if len(metadata) == 0 {
			delete(object, "metadata")
		}
	}
	return object
}

// repeatsAKey reports whether decoding loses a member.
func repeatsAKey(text []byte, object map[string]any) bool {
	again, _ := json.Marshal(object)
	tokens := func(text []byte) (n int) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		for _, err := decoder.Token(); err == nil; _, err = decoder.Token() {
			n++
		}
		return n
	}
	return tokens(again) != tokens(text)
}

func checkAgainstModel(t *testing.T, text []byte, o Options) {
	t.Helper()
	o.Filter, o.Hash = "object == object", true
	s, err := New(o)
	if err != nil {
		return
	}
	result, err := s.Shape(nil, text)
	object, valid := decode(text)
	if !valid {
		return // it only must not panic
	}
	got, ok := decode(result.Object)
	var compact bytes.Buffer
	if err != nil || !ok || json.Compact(&compact, result.Object) != nil || compact.Len() != len(result.Object) {
		t.Fatalf("%s with %+v gave %s, %v", text, o, result.Object, err)
	}
	if _, plain := object["metadata"].(map[string]any); repeatsAKey(text, object) || !plain && object["metadata"] != nil {
		return
	}
	if want := tidy(model(object, o)); !reflect.DeepEqual(tidy(got), want) {
		t.Fatalf("%s with %+v\n got %v\nwant %v", text, o, got, want)
	}
}

func FuzzShape(f *testing.F) {
	f.Add(samplePod(f), "spec.containers[*].image status", "status.conditions.type", false)
	f.Add([]byte(` {"d\u0061ta" : {"a":"\\"}, "l":[[{"a":1e3}],null]}`), "", `l.a data["b"]`, true)
	f.Fuzz(func(t *testing.T, text []byte, keep, drop string, secret bool) {
		checkAgainstModel(t, text, Options{Keep: strings.Fields(keep), Drop: strings.Fields(drop), Secret: secret})
	})
}

func TestShapeAgreesWithTheModel(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 7))
	keys := []string{"a", "b", "data", "annotations", "managedFields", "<"}
	var value func(depth int) any
	object := func(depth int) map[string]any {
		members := map[string]any{}
		for range random.IntN(5) {
			members[keys[random.IntN(len(keys))]] = value(depth + 1)
		}
		return members
	}
	value = func(depth int) any {
		switch n := random.IntN(3 + depth); {
		case n < 2:
			return object(depth)
		case n == 2:
			return []any{value(depth + 1), value(depth + 1)}[:random.IntN(3)]
		}
		return []any{nil, true, -1.5, "", `x "\} y\`}[random.IntN(5)]
	}
	paths := func() (all []string) {
		for range random.IntN(3) {
			path := ""
			for range 1 + random.IntN(3) {
				path += []string{".a", ".b", ".data", ".metadata", "[*]", `["<"]`}[random.IntN(6)]
			}
			all = append(all, path)
		}
		return all
	}
	for i := range 1500 {
		root := object(0)
		root["metadata"] = object(1)
		text, _ := json.Marshal(root)
		if i%2 == 0 {
			text = []byte(indented(t, string(text)))
		}
		checkAgainstModel(t, text, Options{Keep: paths(), Drop: paths(), Secret: i%3 == 0})
	}
}
