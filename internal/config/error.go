package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/kubewake/kubewake/internal/words"
)

// Error is everything that is wrong with a configuration. Commands exit with status 2 on it.
type Error struct {
	Problems []Problem
}

// Problem is one mistake.
type Problem struct {
	// Origin is the file, variable or flag that holds the mistake, if one does.
	Origin string
	// Line is the line in the file, or 0.
	Line int
	// Key is the key's full path, such as "sources[1].resource".
	Key string
	// Message gives the cause and the fix. It never holds a credential.
	Message string
}

// Errorf returns an error with one problem. The key may be empty.
func Errorf(key, format string, args ...any) *Error {
	return &Error{Problems: []Problem{{Key: key, Message: fmt.Sprintf(format, args...)}}}
}

// maxShown keeps the report on a file that is no config at all readable.
const maxShown = 100

// Error lists the problems, one a line.
func (e *Error) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0].String()
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%d problems in the configuration:", len(e.Problems))
	for _, p := range e.Problems[:min(len(e.Problems), maxShown)] {
		b.WriteString("\n  " + p.String())
	}
	if more := len(e.Problems) - maxShown; more > 0 {
		fmt.Fprintf(&b, "\n  and %d more", more)
	}
	return b.String()
}

// String formats the problem as "file:line: key: message", on one line.
func (p Problem) String() string {
	where := p.Origin
	if p.Line > 0 {
		where += ":" + strconv.Itoa(p.Line)
	}
	parts := slices.DeleteFunc([]string{where, p.Key, p.Message}, func(s string) bool { return s == "" })
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, strings.Join(parts, ": "))
}

// place is where a value was written.
type place struct {
	origin string
	line   int
}

// report collects problems, so that all of them are reported at once.
type report struct {
	problems []Problem
}

func (r *report) add(at place, key, format string, args ...any) {
	r.problems = append(r.problems, Problem{Origin: at.origin, Line: at.line, Key: key, Message: fmt.Sprintf(format, args...)})
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return &Error{Problems: slices.Compact(r.problems)}
}

// showable is false for what could be a URL with a password, put under the wrong key.
func showable(text string) bool {
	return !strings.Contains(text, "@") && !strings.Contains(text, "://")
}

// show quotes a value for a message.
func show(text string) string {
	if !showable(text) {
		return "the value"
	}
	const most = 61 // with the ellipsis
	return strconv.Quote(words.Shorten(text, most))
}

// nearest returns the name that text is most likely a typo for, or "".
func nearest(text string, names []string) string {
	text = fold(text)
	best, least := "", len(text)/3+2
	for _, name := range names {
		if d := levenshtein.ComputeDistance(text, fold(name)); d < least && d < len(name) {
			best, least = name, d
		}
	}
	return best
}

// join lists names as prose: "a, b or c".
func join(names []string, conjunction string) string {
	last := len(names) - 1
	if last < 1 {
		return strings.Join(names, "")
	}
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}
