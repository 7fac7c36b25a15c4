package change

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// ManagedFields returns the part of an object that is its metadata.managedFields, or nil.
func ManagedFields(object []byte) []byte {
	return bytesOf(gjson.Get(view(object), "metadata.managedFields").Raw)
}

// Managers returns the managers of the changes, sorted and each once.
func Managers(changes []event.Change) []string {
	var names []string
	for _, c := range changes {
		if c.Manager != "" {
			names = append(names, c.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Owners returns the managers that [ManagedFields] name, sorted and each once.
func Owners(managedFields []byte) []string {
	var names []string
	for _, entry := range gjson.Parse(view(managedFields)).ForEach {
		if name := entry.Get("manager").Str; name != "" {
			names = append(names, strings.Clone(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// owners finds the manager of a path. It reads only as much of managedFields as it is asked about, and that once.
//
// Whoever gives a field a new value becomes its only owner, so ownership names the tool that made a change. The
// entries' times do not: they have whole seconds, and that of the scale subresource has none.
type owners struct {
	entries string
	// sets is nil until the first lookup.
	sets []ownedSet
}

type ownedSet struct {
	manager string
	root    *fieldSet
}

// of returns the one manager that owns the value at the end of a trail, or "".
func (o *owners) of(trail []pair) string {
	if o.entries == "" || len(trail) == 0 || trail[len(trail)-1].after == "" {
		return ""
	}
	if o.sets == nil {
		for _, entry := range gjson.Parse(o.entries).ForEach {
			o.sets = append(o.sets, ownedSet{strings.Clone(entry.Get("manager").Str), &fieldSet{raw: entry.Get("fieldsV1").Raw}})
		}
	}
	sets := slices.Clone(o.sets)
	for depth, p := range trail {
		var deeper []ownedSet
		for _, s := range sets {
			if child := s.root.child(p); child != nil {
				deeper = append(deeper, ownedSet{s.manager, child})
			}
		}
		if deeper != nil {
			sets = deeper
			continue
		}
		// An atomic map or list is owned as a whole, with nothing named inside. So is any map that
		// was written empty, whose owner has no part in what admission or defaulting put there later.
		if depth == 0 || trail[depth-1].before == "{}" || slices.ContainsFunc(sets, func(s ownedSet) bool { return !s.root.isLeaf() }) {
			return ""
		}
		break
	}
	return soleOwner(sets)
}

// soleOwner returns the manager of a value, given the sets that reach it. All must agree,
// and one that only leads through the value to something inside does not own it.
func soleOwner(sets []ownedSet) string {
	for _, s := range sets {
		if s.manager != sets[0].manager {
			return ""
		}
	}
	if slices.ContainsFunc(sets, func(s ownedSet) bool { return s.root.isLeaf() || s.root.named["."] != nil }) {
		return sets[0].manager
	}
	return ""
}

// fieldSet is a node of the FieldsV1 format. Its keys are f:<field>, k:<an item's key fields>,
// v:<an item's value>, i:<an item's position>, and "." for the node itself if it has others.
type fieldSet struct {
	raw string
	// named has the children by key. It is nil until raw has been read.
	named map[string]*fieldSet
	// keyed has the k: and v: children by their [identity], and keyFields each list of fields that one of them has.
	keyed     map[string]*fieldSet
	keyFields [][]string
}

func (s *fieldSet) read() {
	if s.named != nil {
		return
	}
	s.named = map[string]*fieldSet{}
	for key, value := range gjson.Parse(s.raw).ForEach {
		child := &fieldSet{raw: value.Raw}
		s.named[key.Str] = child
		if prefix, item, _ := strings.Cut(key.Str, ":"); prefix == "k" || prefix == "v" {
			s.addItem(gjson.Parse(item), child)
		}
	}
}

func (s *fieldSet) addItem(key gjson.Result, child *fieldSet) {
	var fields []string
	if key.IsObject() {
		for _, m := range appendMembers(nil, key.Raw) {
			fields = append(fields, m.name)
		}
	}
	if !slices.ContainsFunc(s.keyFields, func(other []string) bool { return slices.Equal(other, fields) }) {
		s.keyFields = append(s.keyFields, fields)
	}
	if s.keyed == nil {
		s.keyed = map[string]*fieldSet{}
	}
	s.keyed[identity(key, fields)] = child
}

// identity spells an item's key fields, or with none its value, in a way that does not depend on JSON's escapes.
func identity(item gjson.Result, fields []string) string {
	if fields == nil {
		return item.String()
	}
	var id []byte
	for _, field := range fields {
		id = strconv.AppendQuote(append(id, field...), item.Get(gjson.Escape(field)).String())
	}
	return string(id)
}

func (s *fieldSet) isLeaf() bool {
	s.read()
	return len(s.named) == 0
}

// child returns the node of a pair's new value, or nil.
func (s *fieldSet) child(p pair) *fieldSet {
	s.read()
	if !p.Item && !p.Picks && !p.Every {
		return s.named["f:"+p.Key]
	}
	for _, fields := range s.keyFields {
		if child := s.keyed[identity(gjson.Parse(p.after), fields)]; child != nil {
			return child
		}
	}
	if p.Picks {
		return s.named["i:"+p.Key]
	}
	return nil
}
