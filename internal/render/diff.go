package render

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

var diffColors = map[byte]Color{'-': Red, '+': Green, '@': Cyan}

// Diff returns the lines of a unified diff of two texts, without its two headings.
func Diff(before, after string, context int) []Cell {
	// It fails only on edits that do not belong to the text.
	diff, _ := udiff.ToUnified("before", "after", before, udiff.Lines(before, after), context)
	var lines []Cell
	for line := range strings.Lines(diff) {
		lines = append(lines, Cell{strings.TrimSuffix(line, "\n"), diffColors[line[0]]})
	}
	return lines[min(2, len(lines)):]
}

var escape = regexp.MustCompile(`\\.`)

// DiffableYAML returns a JSON value as YAML to be compared by [Diff], or nothing for nil. A text with a tab or a trailing
// space must be quoted, which would put a whole file on one line. So such a line is broken after each \n, and is only for reading.
func DiffableYAML(value json.RawMessage) (string, error) {
	if value == nil {
		return "", nil
	}
	var doc bytes.Buffer
	if err := YAML(&doc, value); err != nil {
		return "", err
	}
	var text strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(doc.String(), "---\n")) {
		if strings.HasSuffix(line, "\"\n") {
			indent := strings.Repeat(" ", 2+len(line)-len(strings.TrimLeft(line, " ")))
			line = escape.ReplaceAllStringFunc(line, func(pair string) string {
				if pair == `\n` {
					return pair + "\n" + indent
				}
				return pair
			})
		}
		text.WriteString(line)
	}
	return text.String(), nil
}

// Lines writes each cell on a line of its own, after an indent.
func (s Screen) Lines(indent string, lines []Cell) error {
	for _, line := range lines {
		if err := s.Row(new(Columns), Cell{indent + line.Text, line.Color}); err != nil {
			return err
		}
	}
	return nil
}
