package render

import (
	"fmt"
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w./:=@+-]+$`)

// ShellWord quotes a word. A role's name may hold any character, and one that [Text] would escape must be spelled so that a shell reads it back.
func ShellWord(word string) string {
	switch {
	case plainWord.MatchString(word):
		return word
	case Text(word) == word && !strings.ContainsAny(word, `'\`):
		return "'" + word + "'"
	}
	quoted := []byte("$'")
	for _, b := range []byte(word) {
		if plainWord.Match([]byte{b}) {
			quoted = append(quoted, b)
		} else {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		}
	}
	return string(quoted) + "'"
}
