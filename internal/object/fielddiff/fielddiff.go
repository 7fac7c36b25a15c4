// Package fielddiff names the fields in which two versions of an object differ.
package fielddiff

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Change is one field. Old and New are JSON, and empty where the field is absent.
type Change struct{ Path, Old, New string }

// bookkeeping changes along with other fields, and says nothing by itself.
var bookkeeping = []string{"metadata.resourceVersion", "metadata.generation", "metadata.managedFields"}

// Between returns the changes in the order of the new object, without the API server's bookkeeping.
func Between(before, after []byte) []Change {
	var changes []Change
	walk(&changes, "", gjson.ParseBytes(before), gjson.ParseBytes(after))
	return changes
}

func walk(changes *[]Change, path string, before, after gjson.Result) {
	if before.Raw == after.Raw || slices.Contains(bookkeeping, path) {
		return
	}
	// A map that comes or goes is told key by key, as with an object's first label.
	maps := (before.IsObject() || !before.Exists()) && (after.IsObject() || !after.Exists())
	switch {
	case maps && len(before.Map())+len(after.Map()) > 0:
		walkMembers(changes, path, fieldsOf(before), fieldsOf(after))
	case before.IsArray() && after.IsArray():
		old, current := itemsOf(before.Array(), after.Array())
		walkMembers(changes, path, old, current)
	case before.Type != gjson.String || after.Type != gjson.String || before.Str != after.Str:
		*changes = append(*changes, Change{path, before.Raw, after.Raw})
	}
}

// member is a field or a list item, with its step in a path.
type member struct {
	step  string
	value gjson.Result
}

func walkMembers(changes *[]Change, path string, before, after []member) {
	unmatched := make(map[string]gjson.Result, len(before))
	for _, m := range before {
		unmatched[m.step] = m.value
	}
	for _, m := range after {
		walk(changes, extend(path, m.step), unmatched[m.step], m.value)
		delete(unmatched, m.step)
	}
	for _, m := range before {
		if _, gone := unmatched[m.step]; gone {
			walk(changes, extend(path, m.step), m.value, gjson.Result{})
		}
	}
}

func extend(path, step string) string {
	if path == "" || step[0] == '[' {
		return path + step
	}
	return path + "." + step
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

func fieldsOf(object gjson.Result) (fields []member) {
	object.ForEach(func(key, value gjson.Result) bool {
		step := key.Str
		if !plainKey.MatchString(step) {
			step = "[" + strconv.Quote(step) + "]"
		}
		fields = append(fields, member{step, value})
		return true
	})
	return fields
}

// itemsOf pairs list items by name or type where both lists allow it, as for containers and conditions, and else by position.
func itemsOf(before, after []gjson.Result) (old, current []member) {
	for _, key := range []string{"name", "type"} {
		old, okOld := itemsByKey(before, key)
		current, okCurrent := itemsByKey(after, key)
		if okOld && okCurrent {
			return old, current
		}
	}
	return itemsByPosition(before), itemsByPosition(after)
}

func itemsByKey(list []gjson.Result, key string) (items []member, unique bool) {
	seen := map[string]bool{}
	for _, item := range list {
		id := item.Get(key).Str
		if id == "" || seen[id] {
			return nil, false
		}
		seen[id] = true
		items = append(items, member{"[" + id + "]", item})
	}
	return items, true
}

func itemsByPosition(list []gjson.Result) (items []member) {
	for i, item := range list {
		items = append(items, member{"[" + strconv.Itoa(i) + "]", item})
	}
	return items
}
