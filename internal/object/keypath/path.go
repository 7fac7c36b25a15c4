// Package keypath is the one language for paths into an object: those of keep and drop, of changed(), and of an event's changes.
package keypath

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MaxSteps is the length of the longest path in keep or drop.
const MaxSteps = 32

// Step is one part of a path.
type Step struct {
	// Key is a map's key, or a list item's name. With Picks it is what stood in the brackets, if that is known.
	Key string
	// Every stands for each element of a list, or each value of a map.
	Every bool
	// Quoted means that the key was set off by quotes or escapes, so it is meant literally.
	Quoted bool
	// Item means that the key was in brackets without quotes, as in containers[web].
	Item bool
	// Picks marks an index, a range or a condition. Only a change's own path may have an index.
	Picks bool
	// Loops marks a filter's loop variable, which holds a list's elements but a map's keys.
	Loops bool
}

// Format writes steps as [Parse] reads them.
func Format(steps []Step) string {
	var text strings.Builder
	for _, s := range steps {
		switch {
		case s.Every:
			text.WriteString("[*]")
		case s.Item:
			text.WriteString("[" + s.Key + "]")
		case s.Key == "" || IsNumber(s.Key) || strings.ContainsFunc(s.Key, needsQuotes):
			text.WriteString("[" + strconv.Quote(s.Key) + "]")
		default:
			text.WriteString("." + s.Key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
}

// IsNumber reports whether a key could be taken for an index.
func IsNumber(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

// IsItemName reports whether a name can stand bare in brackets, and not be taken for anything else.
func IsItemName(name string) bool {
	return strings.Trim(name, "0123456789") != "" && name != "*" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsPrint(r) || strings.ContainsRune(`[]"'`, r)
	})
}

// Parse reads `spec.containers[*].image`, `containers[web]`, `args[0]` and `metadata.annotations["example.com/x"]`.
// A leading dot, as kubectl's JSONPath has it, means nothing.
func Parse(path string) ([]Step, error) {
	var steps []Step
	rest := strings.TrimSpace(path)
	if strings.HasPrefix(rest, "$.") {
		rest = rest[1:]
	}
	for first := true; first || rest != ""; first = false {
		var s Step
		var err error
		after, dotted := strings.CutPrefix(rest, ".")
		switch {
		case strings.HasPrefix(after, "["):
			s, rest, err = parseBracket(after[1:])
		case dotted || first:
			s, rest, err = parseName(after)
		default:
			err = errors.New(`put "." between "]" and the next key`)
		}
		if err != nil {
			return nil, fmt.Errorf("path %q: %w", path, err)
		}
		steps = append(steps, s)
	}
	return steps, nil
}

// ParsePlain is [Parse] for keep and drop, which cannot tell a list's items apart.
func ParsePlain(path string) ([]Step, error) {
	steps, err := Parse(path)
	switch {
	case err != nil:
		return nil, err
	case slices.ContainsFunc(steps, func(s Step) bool { return s.Item || s.Picks }):
		return nil, fmt.Errorf("path %q: %w; single elements cannot be picked", path, errBracket)
	case len(steps) > MaxSteps:
		return nil, fmt.Errorf("path %q has %d steps; the limit is %d", path, len(steps), MaxSteps)
	// Labels and annotations hold strings, so a longer path is a key with dots that would match nothing.
	case len(steps) > 3 && steps[0].Key == "metadata" && (steps[1].Key == "labels" || steps[1].Key == "annotations"):
		return nil, fmt.Errorf(`path %q: quote a key that has dots, as in metadata.%s["example.com/x"]`, path, steps[1].Key)
	}
	return steps, nil
}

func parseName(text string) (Step, string, error) {
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	name := text[:end]
	switch {
	case name == "":
		return Step{}, "", errors.New("a key is missing; write a path such as spec.containers[*].image")
	case name == "*":
		return Step{Every: true}, text[end:], nil
	case strings.ContainsFunc(name, needsQuotes):
		return Step{}, "", errors.New(`a key with more than letters, digits, "-" and "_" must be quoted whole, ` +
			`as in metadata.annotations["example.com/x"]; give each path as an item of its own`)
	}
	return Step{Key: name}, text[end:], nil
}

var errBracket = errors.New(`"[" must start [*] or a quoted key, such as ["example.com/x"]`)

// parseBracket reads from after "[".
func parseBracket(text string) (Step, string, error) {
	if rest, ok := strings.CutPrefix(text, "*]"); ok {
		return Step{Every: true}, rest, nil
	}
	if inside, ok := strings.CutPrefix(text, "'"); ok {
		if key, rest, closed := strings.Cut(inside, "']"); closed {
			return Step{Key: key, Quoted: true}, rest, nil
		}
	}
	if quoted, err := strconv.QuotedPrefix(text); err == nil && quoted[0] == '"' {
		rest, closed := strings.CutPrefix(text[len(quoted):], "]")
		if key, err := strconv.Unquote(quoted); err == nil && closed {
			return Step{Key: key, Quoted: true}, rest, nil
		}
	}
	switch inside, rest, closed := strings.Cut(text, "]"); {
	case closed && IsItemName(inside):
		return Step{Key: inside, Item: true}, rest, nil
	case closed && IsNumber(inside):
		return Step{Key: inside, Picks: true}, rest, nil
	}
	return Step{}, "", errBracket
}
