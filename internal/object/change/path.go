package change

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// stepKind is how a step finds its value.
type stepKind uint8

const (
	byKey stepKind = iota
	byName
	byPosition
	// every stands for any item.
	every
)

// step is one part of a path. It has a name, unless it goes by position.
type step struct {
	kind     stepKind
	name     string
	position int
}

// appendTo writes .key or ["any key"] for a field, and [name], ["any name"] or [0] for an item, as [keypath.Parse] reads them.
func (s step) appendTo(path []byte) []byte {
	switch {
	case s.kind == byPosition:
		return append(strconv.AppendInt(append(path, '['), int64(s.position), 10), ']')
	case s.kind == byName && keypath.IsItemName(s.name):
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

// parsePath reads a change's path. A quoted name is read as a key.
func parsePath(path string) ([]step, error) {
	parsed, err := keypath.Parse(path)
	steps := make([]step, len(parsed))
	for i, s := range parsed {
		switch {
		case s.Picks:
			steps[i].kind = byPosition
			steps[i].position, _ = strconv.Atoi(s.Key) // The parser has seen that it is a number.
		case s.Item:
			steps[i] = step{kind: byName, name: s.Key}
		default:
			steps[i] = step{kind: byKey, name: s.Key}
		}
	}
	return steps, err
}
