package change

import (
	"errors"
	"strconv"
	"strings"
	"unicode"
)

// stepKind is how a step finds its value.
type stepKind uint8

const (
	byKey stepKind = iota
	byName
	byPosition
	// every is a pattern's * or [*].
	every
)

// step is one part of a path. It has a name, unless it goes by position.
type step struct {
	kind     stepKind
	name     string
	position int
}

// appendTo writes .key or ["any key"] for a field, and [name], ["any name"] or [0] for an item.
func (s step) appendTo(path []byte) []byte {
	switch {
	case s.kind == byPosition:
		return append(strconv.AppendInt(append(path, '['), int64(s.position), 10), ']')
	case s.kind == byName && isPlainName(s.name):
		return append(append(append(path, '['), s.name...), ']')
	case s.kind == byName || !isPlainKey(s.name):
		return append(strconv.AppendQuote(append(path, '['), s.name), ']')
	case len(path) > 0:
		path = append(path, '.')
	}
	return append(path, s.name...)
}

func isPlainKey(key string) bool {
	return key != "" && !strings.ContainsFunc(key, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}

// isPlainName reports whether a name can stand bare in brackets, and not be taken for anything else.
func isPlainName(name string) bool {
	return !isDigits(name) && name != "*" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsPrint(r) || strings.ContainsRune(`[]"'`, r)
	})
}

// isDigits is true of the empty string too.
func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

// parsePath reads what [step.appendTo] writes, and a pattern's wildcards. A quoted name is read as a key.
func parsePath(path string) (steps []step, err error) {
	for rest := path; rest != "" || len(steps) == 0; {
		var s step
		after, dotted := strings.CutPrefix(rest, ".")
		switch {
		case strings.HasPrefix(after, "["):
			s, rest, err = parseBracket(after[1:])
		case dotted || len(steps) == 0:
			s, rest, err = parseKey(after)
		default:
			err = errors.New(`put "." between "]" and the next key`)
		}
		if err != nil {
			return nil, err
		}
		steps = append(steps, s)
	}
	return steps, nil
}

var errQuoteKey = errors.New(`quote a key that has more than letters, digits, "-" and "_", as in metadata.labels["example.com/tier"]`)

func parseKey(text string) (s step, rest string, _ error) {
	key := text
	if end := strings.IndexAny(text, ".["); end >= 0 {
		key, rest = text[:end], text[end:]
	}
	switch {
	case key == "":
		return s, "", errors.New("a key is missing; write a path such as spec.containers[*].image")
	case key == "*":
		return step{kind: every}, rest, nil
	case !isPlainKey(key):
		return s, "", errQuoteKey
	}
	return step{kind: byKey, name: key}, rest, nil
}

var errBracket = errors.New(`"[" must start [*], an item's name as in [web], or a quoted key as in ["example.com/tier"]`)

// parseBracket reads from behind "[".
func parseBracket(text string) (s step, rest string, err error) {
	if inside, ok := strings.CutPrefix(text, "'"); ok {
		if key, rest, closed := strings.Cut(inside, "']"); closed {
			return step{kind: byKey, name: key}, rest, nil
		}
	}
	if quoted, err := strconv.QuotedPrefix(text); err == nil && quoted[0] == '"' {
		rest, closed := strings.CutPrefix(text[len(quoted):], "]")
		if key, err := strconv.Unquote(quoted); err == nil && closed {
			return step{kind: byKey, name: key}, rest, nil
		}
	}
	inside, rest, closed := strings.Cut(text, "]")
	switch {
	case closed && inside == "*":
		return step{kind: every}, rest, nil
	case closed && isPlainName(inside):
		return step{kind: byName, name: inside}, rest, nil
	case closed && isDigits(inside):
		if s.position, err = strconv.Atoi(inside); err == nil {
			s.kind = byPosition
			return s, rest, nil
		}
	}
	return s, "", errBracket
}
