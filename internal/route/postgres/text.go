package postgres

import (
	"regexp"
	"strings"
)

// storableText puts U+FFFD in place of what a text column refuses.
func storableText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// escapes finds U+0000 and lone surrogates with its last case. Those before it keep a backslash or a whole pair from passing for one.
var escapes = regexp.MustCompile(`\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|\\u(?i:0000|d[89a-f]..)`)

// storableJSON puts U+FFFD in place of what JSON allows in a string and jsonb does not.
func storableJSON(text string) string {
	text = storableText(text)
	if !strings.Contains(text, `\u`) {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(found string) string {
		if len(found) == len(`\u0000`) {
			return `\ufffd`
		}
		return found
	})
}
