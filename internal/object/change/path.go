package change

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/kubewake/kubewake/internal/object/keypath"
)

// appendStep writes .key or ["any key"] for a field, and [name], ["any name"] or [0] for an item, as [keypath.Parse] reads them.
// Streams store these paths, and they differ from [keypath.Format]'s: a numeric key is bare, and a key beyond ASCII is quoted.
func appendStep(path []byte, s keypath.Step) []byte {
	switch {
	case s.Picks || s.Item && keypath.IsItemName(s.Key):
		return append(append(append(path, '['), s.Key...), ']')
	case s.Item || !isPlainKey(s.Key):
		return append(strconv.AppendQuote(append(path, '['), s.Key), ']')
	case len(path) > 0:
		path = append(path, '.')
	}
	return append(path, s.Key...)
}

func isPlainKey(key string) bool {
	return key != "" && !strings.ContainsFunc(key, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
}
