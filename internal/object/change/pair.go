package change

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// pair is a map's field or a list's item in both forms. before or after is empty where a form lacks it.
type pair struct {
	// Step has Item set for an item that is matched by name, and Picks for one that is matched by position.
	keypath.Step
	before, after string
}

// member is a map's field or a list's item in one form.
type member struct{ name, value string }

func appendMembers(members []member, container string) []member {
	gjson.Parse(container).ForEach(func(key, value gjson.Result) bool {
		members = append(members, member{key.Str, value.Raw})
		return true
	})
	return members
}

// usualMembers is how many members fit in a buffer on the stack.
const usualMembers = 24

// pairFields returns the fields of two maps that may differ: those of after, and then those that only before has.
func pairFields(before, after string) []pair {
	var old, current [usualMembers]member
	pairs, _ := pairByName(appendMembers(old[:0], before), appendMembers(current[:0], after), false)
	return pairs
}

// pairItems is [pairFields] for lists. reordered says that changes to single items cannot lead to the new order.
// Then pairs is not empty.
func pairItems(before, after string) (pairs []pair, reordered bool) {
	old, current := appendMembers(nil, before), appendMembers(nil, after)
	// The earlier form chooses the key, so that whoever has it knows what a path means.
	chooser := old
	if len(old) == 0 {
		chooser = current
	}
	for _, key := range [...]string{"name", "type"} {
		if !nameItems(chooser, key) {
			continue
		}
		if nameItems(current, key) {
			return pairByName(old, current, true)
		}
		break
	}
	return pairByPosition(old, current)
}

// nameItems names each item by the string in one of its fields, and reports whether that tells all of them apart.
func nameItems(items []member, key string) bool {
	seen := make(map[string]bool)
	for i := range items {
		if !isMap(items[i].value) {
			return false
		}
		name := gjson.Get(items[i].value, key).Str
		if name == "" || seen[name] {
			return false
		}
		items[i].name, seen[name] = name, true
	}
	return true
}

// pairByName also reports whether current has an order other than that of old with the new members at its end.
func pairByName(old, current []member, inList bool) (pairs []pair, reordered bool) {
	// Most containers have the same members in the same order, and need no map.
	for len(old) > 0 && len(current) > 0 && old[0].name == current[0].name {
		if old[0].value != current[0].value {
			pairs = append(pairs, pair{keypath.Step{Key: old[0].name, Item: inList}, old[0].value, current[0].value})
		}
		old, current = old[1:], current[1:]
	}
	unmatched := make(map[string]int, len(old))
	for i, m := range old {
		unmatched[m.name] = i
	}
	last := -1 // the earlier position of the member before, which for a new one is past the end
	for _, m := range current {
		p, at := pair{Step: keypath.Step{Key: m.name, Item: inList}, after: m.value}, len(old)
		if i, ok := unmatched[m.name]; ok {
			p.before, at = old[i].value, i
			delete(unmatched, m.name)
		}
		pairs, reordered, last = append(pairs, p), reordered || at < last, at
	}
	for _, m := range old {
		if _, gone := unmatched[m.name]; gone {
			pairs = append(pairs, pair{Step: keypath.Step{Key: m.name, Item: inList}, before: m.value})
		}
	}
	return pairs, reordered
}

// pairByPosition also reports whether the lists have the same items in another order.
func pairByPosition(old, current []member) (pairs []pair, reordered bool) {
	var went, came []string
	for i := range max(len(old), len(current)) {
		var p pair
		if i < len(old) {
			p.before = old[i].value
		}
		if i < len(current) {
			p.after = current[i].value
		}
		if p.before != p.after {
			p.Step = keypath.Step{Key: strconv.Itoa(i), Picks: true}
			pairs, went, came = append(pairs, p), append(went, p.before), append(came, p.after)
		}
	}
	slices.Sort(went)
	slices.Sort(came)
	return pairs, len(pairs) > 0 && slices.Equal(went, came)
}
