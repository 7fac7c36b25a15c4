package change

import (
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/keypath"
)

// Pattern is a path in which [*] or * stands for any item or key. As in keep, a key crosses a list as if [*] stood before it.
type Pattern struct {
	// Readings are what the path means for the resources that it may meet. Any of them may match.
	Readings [][]keypath.Step
}

// ParsePattern reads a pattern such as spec.template.spec.containers[*].image, with the repairs that keep makes.
// It refuses one that would quietly never match, and its error says what to write.
func ParsePattern(text string, subjects []keypath.Subject) (Pattern, error) {
	readings, err := keypath.ReadPattern(text, subjects)
	if err != nil {
		return Pattern{}, err
	}
	if path := keypath.Format(readings[0][:min(len(readings[0]), 2)]); slices.Contains(neverChanges, path) {
		return Pattern{}, fmt.Errorf("%s is never a change; name the fields that matter, such as spec", path)
	}
	return Pattern{readings}, nil
}

// neverChanges are left out of an event's changes, or are the same for all of an object's life.
var neverChanges = []string{
	"metadata.resourceVersion", "metadata.generation", "metadata.managedFields",
	"kind", "metadata.name", "metadata.namespace", "metadata.uid",
}

// Matches reports whether anything at or below the pattern changed. It looks inside a value that changed as a whole,
// so containers[*].image matches a reordered list only if an image in it is new or gone. Where such a value was cut, it matches.
func (p Pattern) Matches(changes []event.Change) bool {
	return slices.ContainsFunc(changes, func(c event.Change) bool {
		path, err := keypath.Parse(c.Path)
		return err == nil && slices.ContainsFunc(p.Readings, func(pattern []keypath.Step) bool { return matches(pattern, path, c) })
	})
}

// matches compares the rest of a pattern with the rest of a change's path.
func matches(pattern []keypath.Step, path []keypath.Step, c event.Change) bool {
	switch {
	case len(pattern) == 0:
		return true
	case len(path) == 0:
		return c.Cut || differAt(pattern, trim(c.From), trim(c.To))
	}
	// A path quotes an item's name that is a number, just as it quotes such a key.
	at := path[0]
	at.Item = at.Item || keypath.IsNumber(at.Key)
	return advance(pattern, at, func(rest []keypath.Step) bool { return matches(rest, path[1:], c) })
}

// advance reports whether then holds for what can be left of a pattern after a step.
func advance(pattern []keypath.Step, at keypath.Step, then func(rest []keypath.Step) bool) bool {
	next := pattern[0]
	if (next.Every || !at.Picks && next.Key == at.Key) && then(pattern[1:]) {
		return true
	}
	return (at.Item || at.Picks) && !next.Every && !next.Item && then(pattern)
}

// differAt reports whether two values differ at or below the rest of a pattern.
func differAt(rest []keypath.Step, before, after string) bool {
	if len(rest) == 0 {
		var w walker
		w.walk(before, after)
		return len(w.changes) > 0
	}
	items, _ := pairItems(only(isList, before), only(isList, after))
	fields := pairFields(only(isMap, before), only(isMap, after))
	return slices.ContainsFunc(append(items, fields...), func(p pair) bool {
		return advance(rest, p.Step, func(rest []keypath.Step) bool { return differAt(rest, p.before, p.after) })
	})
}

func only(kind func(string) bool, value string) string {
	if kind(value) {
		return value
	}
	return ""
}
