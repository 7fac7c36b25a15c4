package change

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
)

// Pattern is a path in which [*] or * stands for any item or key. The zero value matches every change.
type Pattern struct{ steps []step }

// ParsePattern reads a pattern such as spec.template.spec.containers[*].image. It
// refuses one that would quietly never match, and its error says what to write.
func ParsePattern(text string) (Pattern, error) {
	steps, err := parsePath(strings.TrimPrefix(strings.TrimSpace(text), "$."))
	if err == nil {
		err = checkPattern(steps)
	}
	if err != nil {
		return Pattern{}, fmt.Errorf("path %q: %w", text, err)
	}
	return Pattern{steps}, nil
}

func checkPattern(steps []step) error {
	field := ""
	if len(steps) > 1 && steps[0].name == "metadata" {
		field = steps[1].name
	}
	switch {
	case slices.ContainsFunc(steps, func(s step) bool { return s.kind == byPosition }):
		return errors.New("items with a name have no position in a change; write [*], or the item's name as in containers[web]")
	case slices.ContainsFunc(steps, func(s step) bool { return s.kind == byName && strings.ContainsAny(s.name, "?=") }):
		return errors.New("a condition cannot pick an item; write [*], or the item's name or type as in conditions[Ready]")
	case (field == "labels" || field == "annotations") && len(steps) > 3:
		return errQuoteKey
	case field == "resourceVersion", field == "generation", field == "managedFields":
		return fmt.Errorf("%s is never a change; name the fields that matter, such as spec", field)
	}
	return nil
}

// Matches reports whether anything at or below the pattern changed. It looks inside a value that changed as a whole,
// so containers[*].image matches a reordered list only if an image in it is new or gone. Where such a value was cut, it matches.
func (p Pattern) Matches(changes []event.Change) bool { return slices.ContainsFunc(changes, p.matches) }

func (p Pattern) matches(c event.Change) bool {
	path, err := parsePath(c.Path)
	if err != nil {
		return false
	}
	for i := range min(len(path), len(p.steps)) {
		if !p.steps[i].accepts(path[i]) {
			return false
		}
	}
	return len(path) >= len(p.steps) || c.Cut || differAt(p.steps[len(path):], trim(c.From), trim(c.To))
}

func (s step) accepts(other step) bool {
	return s.kind == every || other.kind != byPosition && s.name == other.name
}

// differAt reports whether two values differ at or below the rest of a pattern.
func differAt(rest []step, before, after string) bool {
	if len(rest) == 0 {
		var w walker
		w.walk(before, after)
		return len(w.changes) > 0
	}
	items, _ := pairItems(only(isList, before), only(isList, after))
	fields := pairFields(only(isMap, before), only(isMap, after))
	return slices.ContainsFunc(append(items, fields...), func(p pair) bool {
		return rest[0].accepts(p.step) && differAt(rest[1:], p.before, p.after)
	})
}

func only(kind func(string) bool, value string) string {
	if kind(value) {
		return value
	}
	return ""
}
