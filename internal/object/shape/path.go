package shape

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

const maxSteps = 32

// step is one part of a path: a key, or every element of a list or value of a map.
type step struct {
	key   string
	every bool
	// quoted means that the key was set off by quotes or escapes, so it is meant letter by letter.
	quoted bool
	// picks marks an index or a condition in another tool's path. No rule is made of such a step.
	picks bool
	// loops marks a filter's loop variable, which holds a list's elements but a map's keys.
	loops bool
}

// format writes steps as [parsePath] reads them.
func format(steps []step) string {
	var text strings.Builder
	for _, s := range steps {
		switch {
		case s.every:
			text.WriteString("[*]")
		case s.key == "" || isNumber(s.key) || strings.ContainsFunc(s.key, needsQuotes):
			text.WriteString("[" + strconv.Quote(s.key) + "]")
		default:
			text.WriteString("." + s.key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
}

func isNumber(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

// CheckPath says what is wrong with a path for Keep or Drop, if anything.
func CheckPath(path string) error {
	_, err := parsePath(path)
	return err
}

// parsePath reads `spec.containers[*].image` and `metadata.annotations["example.com/x"]`.
// A leading dot, as kubectl's JSONPath has it, means nothing.
func parsePath(path string) ([]step, error) {
	var steps []step
	rest := strings.TrimSpace(path)
	if strings.HasPrefix(rest, "$.") {
		rest = rest[1:]
	}
	for first := true; first || rest != ""; first = false {
		var s step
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
	if len(steps) > maxSteps {
		return nil, fmt.Errorf("path %q has %d steps; the limit is %d", path, len(steps), maxSteps)
	}
	// Labels and annotations hold strings, so a longer path is a key with dots that would match nothing.
	if len(steps) > 3 && steps[0].key == "metadata" && (steps[1].key == "labels" || steps[1].key == "annotations") {
		return nil, fmt.Errorf(`path %q: quote a key that has dots, as in metadata.%s["example.com/x"]`, path, steps[1].key)
	}
	return steps, nil
}

func parseName(text string) (step, string, error) {
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	name := text[:end]
	switch {
	case name == "":
		return step{}, "", errors.New("a key is missing; write a path such as spec.containers[*].image")
	case name == "*":
		return step{every: true}, text[end:], nil
	case strings.ContainsFunc(name, needsQuotes):
		return step{}, "", errors.New(`a key with more than letters, digits, "-" and "_" must be quoted whole, ` +
			`as in metadata.annotations["example.com/x"]; give each path as an item of its own`)
	}
	return step{key: name}, text[end:], nil
}

// parseBracket reads from behind "[".
func parseBracket(text string) (step, string, error) {
	if rest, ok := strings.CutPrefix(text, "*]"); ok {
		return step{every: true}, rest, nil
	}
	if inside, ok := strings.CutPrefix(text, "'"); ok {
		if key, rest, closed := strings.Cut(inside, "']"); closed {
			return step{key: key, quoted: true}, rest, nil
		}
	}
	if quoted, err := strconv.QuotedPrefix(text); err == nil && quoted[0] == '"' {
		rest, closed := strings.CutPrefix(text[len(quoted):], "]")
		if key, err := strconv.Unquote(quoted); err == nil && closed {
			return step{key: key, quoted: true}, rest, nil
		}
	}
	return step{}, "", errors.New(`"[" must start [*] or a quoted key, such as ["example.com/x"]; single elements cannot be picked`)
}
