package change

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/keypath"
)

// TestApplyingTheChangesGivesTheNewForm goes by what a subscriber has: the earlier form, and the changes as JSON.
func TestApplyingTheChangesGivesTheNewForm(t *testing.T) {
	applied, forms := 0, map[string]int{}
	for seed := range uint64(5000) {
		g := generator{rand.New(rand.NewPCG(seed, 13))}
		spec := g.value(4)
		before := encode(t, map[string]any{"metadata": map[string]any{"resourceVersion": "1", "generation": 1}, "spec": spec})
		after := encode(t, map[string]any{"metadata": map[string]any{"resourceVersion": "2", "managedFields": []int{1}}, "spec": g.alter(spec, 4)})
		capped, omitted := Cap(Between(before, after))
		changes := decode[[]event.Change](t, encode(t, capped))
		if omitted > 0 || slices.ContainsFunc(changes, func(c event.Change) bool { return c.Cut }) {
			continue
		}

		var edits []edit
		for _, c := range changes {
			steps, err := keypath.Parse(c.Path)
			if err != nil || steps[0].Key != "spec" {
				t.Fatalf("seed %d: path %q: %v", seed, c.Path, err)
			}
			edits = append(edits, edit{steps[1:], c})
			for _, form := range []string{`["`, "[0]", "[web]"} {
				forms[form] += strings.Count(c.Path, form)
			}
		}
		got := apply(t, decode[map[string]any](t, before)["spec"], edits)
		if want := decode[map[string]any](t, after)["spec"]; !reflect.DeepEqual(withoutEmptyMaps(got), withoutEmptyMaps(want)) {
			t.Fatalf("seed %d:\nbefore  %s\nchanges %q\nwant    %s\ngot     %s", seed, before, lines(changes), encode(t, want), encode(t, got))
		}
		applied += len(changes)
	}
	if applied < 5000 || len(forms) < 3 || slices.Min(slices.Collect(maps.Values(forms))) < 100 {
		t.Errorf("only %d changes were applied, with these kinds of step: %v", applied, forms)
	}
}

// edit is a change with what is left of its path.
type edit struct {
	steps []keypath.Step
	event.Change
}

// absent stands where there is no value, which is not the same as null.
type absent struct{}

// apply returns a value with the edits made. It holds each From against what was there.
func apply(t *testing.T, value any, edits []edit) any {
	if len(edits) == 0 {
		return value
	}
	if e := edits[0]; len(e.steps) == 0 {
		if len(edits) > 1 || !reflect.DeepEqual(valueOf(t, e.From), value) {
			t.Fatalf("%s is from %s in one of %d changes, but was %v", e.Path, e.From, len(edits), value)
		}
		return valueOf(t, e.To)
	}
	var order []keypath.Step
	below := map[keypath.Step][]edit{}
	for _, e := range edits {
		if below[e.steps[0]] == nil {
			order = append(order, e.steps[0])
		}
		below[e.steps[0]] = append(below[e.steps[0]], edit{e.steps[1:], e.Change})
	}
	if list, ok := value.([]any); ok {
		result := slices.Clone(list)
		for _, s := range order {
			if at := find(list, s); at < 0 {
				result = append(result, apply(t, absent{}, below[s]))
			} else {
				result[at] = apply(t, list[at], below[s])
			}
		}
		return slices.DeleteFunc(result, func(item any) bool { return item == absent{} })
	}
	result := map[string]any{}
	if fields, ok := value.(map[string]any); ok {
		result = maps.Clone(fields)
	}
	for _, s := range order {
		old, ok := result[s.Key]
		if !ok {
			old = absent{}
		}
		result[s.Key] = apply(t, old, below[s])
	}
	maps.DeleteFunc(result, func(_ string, field any) bool { return field == absent{} })
	return result
}

// find returns the position in the earlier list of the item that a step means, or -1.
func find(list []any, s keypath.Step) int {
	if position, _ := strconv.Atoi(s.Key); s.Picks && position < len(list) {
		return position
	}
	for _, key := range []string{"name", "type"} {
		at := map[string]int{}
		for i, item := range list {
			fields, _ := item.(map[string]any)
			if name, _ := fields[key].(string); name != "" {
				at[name] = i
			}
		}
		if i, ok := at[s.Key]; ok && !s.Picks && len(at) == len(list) {
			return i
		} else if len(at) == len(list) {
			break
		}
	}
	return -1
}

func withoutEmptyMaps(value any) any {
	switch v := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, field := range v {
			kept[key] = withoutEmptyMaps(field)
		}
		maps.DeleteFunc(kept, func(_ string, field any) bool { return field == absent{} })
		if len(kept) == 0 {
			return absent{}
		}
		return kept
	case []any:
		kept := []any{}
		for _, item := range v {
			kept = append(kept, withoutEmptyMaps(item))
		}
		return slices.DeleteFunc(kept, func(item any) bool { return item == absent{} })
	}
	return value
}

func valueOf(t *testing.T, text json.RawMessage) any {
	if text == nil {
		return absent{}
	}
	return decode[any](t, text)
}

func encode(t *testing.T, value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func decode[T any](t *testing.T, text []byte) (value T) {
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

type generator struct{ *rand.Rand }

// words serve as keys, names and values. They are few, so that they meet, and many could be misread in a path.
var words = []string{"web", "log", "a", "name", "type", "", "0", "1", "*", "a.b", "a]b", "[0]", `"`, "'", "a b", "é\n", "<\\", "web"}

func (g generator) word() string { return words[g.IntN(len(words))] }

func (g generator) value(depth int) any {
	kind := g.IntN(8)
	switch {
	case depth == 0 || kind == 0:
		return []any{g.word(), g.word(), g.IntN(3), true, nil}[g.IntN(5)]
	case kind < 4:
		return g.fields(depth)
	}
	list := []any{}
	for range g.IntN(4) {
		list = append(list, g.item(depth, []string{"", "name", "name", "type"}[kind-4]))
	}
	return list
}

func (g generator) fields(depth int) map[string]any {
	fields := map[string]any{}
	for range g.IntN(4) {
		fields[g.word()] = g.value(depth - 1)
	}
	return fields
}

func (g generator) item(depth int, key string) any {
	if key == "" {
		return g.value(depth - 1)
	}
	fields := g.fields(depth)
	fields[key] = g.word()
	return fields
}

// alter returns a value that is mostly like the given one, which it leaves as it is.
func (g generator) alter(value any, depth int) any {
	if depth == 0 || g.IntN(10) == 0 {
		return g.value(depth)
	}
	switch v := value.(type) {
	case map[string]any:
		next := map[string]any{}
		if g.IntN(3) == 0 {
			next = g.fields(depth)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if g.IntN(10) > 0 {
				next[key] = g.alter(v[key], depth-1)
			}
		}
		return next
	case []any:
		next := []any{}
		for _, item := range v {
			if g.IntN(6) > 0 {
				next = append(next, g.alter(item, depth))
			}
		}
		if g.IntN(3) == 0 {
			next = slices.Insert(next, g.IntN(len(next)+1), g.item(depth, []string{"", "name", "type"}[g.IntN(3)]))
		}
		if g.IntN(6) == 0 {
			g.Shuffle(len(next), func(i, j int) { next[i], next[j] = next[j], next[i] })
		}
		return next
	}
	return value
}
