// Package change works out how two forms of an object differ, and which tool set each difference. Events,
// commands and routes all use it, so they agree on every path. It does no I/O, and trusts that its input is JSON.
//
// Applying the changes to the earlier form gives the new one, but for empty maps and for resourceVersion,
// generation and managedFields, which are never changes. To that end:
//
//   - A map or a list's item that comes or goes is reported as its leaves. A list that comes or goes is one leaf.
//   - A list's items are matched by name, or else by type, if that is unique, and otherwise by position.
//   - A list whose items changed places, or that gained a named item before its end, is one change of the whole list.
package change

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/keypath"
)

// Past these limits a value is compared whole, so that work and output stay in proportion to the object.
const (
	maxDepth     = 32
	maxPathBytes = 1024
)

// Between returns every change, in the order of the new form, and is never nil. The values are parts of before and after.
func Between(before, after []byte) []event.Change { return Attributed(before, after, nil) }

// Attributed is [Between] with each change's manager, where the new object's [ManagedFields] tell it.
func Attributed(before, after, managedFields []byte) []event.Change {
	w := walker{changes: []event.Change{}, owners: owners{entries: view(managedFields)}}
	w.walk(trim(before), trim(after))
	dropServerWrites(w.changes, view(after), view(managedFields))
	return w.changes
}

// Inside splits a change of a whole list into the changes of its items, whatever their order, for people to read.
// It returns any other change as it is, and so a list in which only the order changed.
func Inside(c event.Change) []event.Change {
	before, after := trim(c.From), trim(c.To)
	if c.Cut || !isList(before) || !isList(after) {
		return []event.Change{c}
	}
	w := walker{path: []byte(c.Path), anyOrder: true}
	w.walk(before, after)
	if len(w.changes) == 0 {
		return []event.Change{c}
	}
	for i, inner := range w.changes {
		if inner.To != nil {
			w.changes[i].Manager = c.Manager
		}
	}
	return w.changes
}

// walker compares two values. Each is JSON, or empty where there is none.
type walker struct {
	// path and trail both lead to the values that are being compared.
	path  []byte
	trail []pair
	// anyOrder makes the order of a list's items no change.
	anyOrder bool
	owners   owners
	changes  []event.Change
}

func (w *walker) walk(before, after string) {
	switch {
	case before == after, w.atBookkeeping():
	case len(w.trail) >= maxDepth || len(w.path) > maxPathBytes:
		w.report(before, after, w.owners.of(w.trail))
	case (isMap(before) || before == "") && (isMap(after) || after == ""):
		pairs := pairFields(before, after)
		if len(pairs) == 0 && (before == "" || after == "") { // an empty map, such as a volume's emptyDir
			w.report(before, after, w.owners.of(w.trail))
		}
		w.walkPairs(pairs)
	case isList(before) && isList(after):
		w.walkLists(before, after)
	case !sameString(before, after):
		w.report(before, after, w.owners.of(w.trail))
	}
}

func (w *walker) walkLists(before, after string) {
	pairs, reordered := pairItems(before, after)
	switch {
	case !reordered:
		w.walkPairs(pairs)
	case w.anyOrder && pairs[0].Picks: // the same items
	case w.anyOrder:
		w.walkPairs(pairs)
	default:
		w.report(before, after, w.managerOfList(pairs))
	}
}

// managerOfList returns the one manager of all that was set in a reordered list. The order of items alone has none, unless the list is atomic.
func (w *walker) managerOfList(pairs []pair) string {
	if w.owners.entries == "" {
		return ""
	}
	// Only an atomic list's owner has an item that no set names.
	unnamed := pair{Step: keypath.Step{Every: true}, after: "null"}
	if manager := w.owners.of(append(w.trail, unnamed)); manager != "" {
		return manager
	}
	inner := walker{path: w.path, trail: w.trail, anyOrder: true, owners: w.owners}
	inner.walkPairs(pairs)
	set := slices.DeleteFunc(inner.changes, func(c event.Change) bool { return c.To == nil })
	if managers := Managers(set); len(managers) == 1 {
		return managers[0]
	}
	return ""
}

func (w *walker) walkPairs(pairs []pair) {
	for _, p := range pairs {
		if p.before == p.after {
			continue
		}
		length := len(w.path)
		w.path, w.trail = appendStep(w.path, p.Step), append(w.trail, p)
		w.walk(p.before, p.after)
		w.path, w.trail = w.path[:length], w.trail[:len(w.trail)-1]
	}
}

func (w *walker) report(before, after, manager string) {
	w.changes = append(w.changes, event.Change{Path: string(w.path), From: bytesOf(before), To: bytesOf(after), Manager: manager})
}

// atBookkeeping reports whether the path is of a field that changes along with others, and says nothing by itself.
func (w *walker) atBookkeeping() bool {
	switch string(w.path) {
	case "metadata.resourceVersion", "metadata.generation", "metadata.managedFields":
		return true
	}
	return false
}

func isMap(value string) bool    { return value != "" && value[0] == '{' }
func isList(value string) bool   { return value != "" && value[0] == '[' }
func isString(value string) bool { return value != "" && value[0] == '"' }

// sameString reports whether two values spell one string with different escapes.
func sameString(a, b string) bool {
	return isString(a) && isString(b) && gjson.Parse(a).Str == gjson.Parse(b).Str
}

func trim(value []byte) string { return strings.TrimSpace(view(value)) }

// view and bytesOf avoid copies between gjson's strings and the callers' bytes, to which nothing here writes.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func bytesOf(text string) []byte {
	if text == "" {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}
