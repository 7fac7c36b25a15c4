// Package words spells counts, lists and times in the same way for every message to a person.
package words

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Counted is a number with its noun.
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ObjectName is "namespace/name", or the name alone.
func ObjectName(namespace, name string) string { return strings.TrimPrefix(namespace+"/", "/") + name }

// Few lists the first of some names.
func Few[T any](set map[string]T) string {
	const most = 5
	names := slices.Sorted(maps.Keys(set))
	if len(names) > most {
		return strings.Join(names[:most], ", ") + " and " + Counted(len(names)-most, "other")
	}
	return strings.Join(names, ", ")
}

// Shorten cuts text to a number of characters, of which the last then says so.
func Shorten(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:max(limit-1, 0)]) + "…"
}

// Clock spells a local time, with its date unless that is today's.
func Clock(t time.Time) string {
	return strings.TrimPrefix(t.Local().Format(time.DateTime), time.Now().Format(time.DateOnly+" "))
}

// Lasting spells a duration to the second, or a long one to the minute.
func Lasting(d time.Duration) string {
	switch {
	case d < time.Second:
		return "under 1s"
	case d < 10*time.Minute:
		return d.Truncate(time.Second).String()
	}
	return strings.TrimSuffix(d.Truncate(time.Minute).String(), "0s")
}

// By is " by alice (kubectl-edit)", with as much of that as is known.
func By(user string, tools []string) string {
	switch named := strings.Join(tools, ", "); {
	case user == "" && named == "":
		return ""
	case user == "" || named == "":
		return " by " + user + named
	default:
		return " by " + user + " (" + named + ")"
	}
}
