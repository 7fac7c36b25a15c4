package line

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	maxValueShown = 40
	// maxListed is how many changes are listed below a line that has no room for them. More are summed up.
	maxListed = 8
	// maxLinesShown and maxLineShown bound what is shown of one value that has many lines.
	maxLinesShown = 12
	maxLineShown  = 160

	secretUnpublished = "(a Secret's values are not published, and nothing else changed)"
	nothingPublished  = "(no published field changed)"
)

// changeText tells a modification in a line of so many characters. Below that go the changes that do not fit, and the lines that differ in values that have many.
func changeText(entry history.Entry, room int) (text string, below []render.Cell) {
	switch {
	case entry.Changes == nil:
		return "(the earlier form has left the stream)", nil
	case len(entry.Changes)+entry.Omitted == 0 && manifest.Redacted(entry.Event.Ref, entry.Event.Object):
		return secretUnpublished, nil
	case len(entry.Changes)+entry.Omitted == 0:
		return nothingPublished, nil
	}
	var changes, status []event.Change
	for _, c := range entry.Changes {
		if manifest.IsStatus(c.Path) {
			status = append(status, change.Inside(c)...)
		} else {
			changes = append(changes, change.Inside(c)...)
		}
	}
	changes = append(changes, status...)
	if slices.ContainsFunc(changes, startsDeletion) {
		changes = slices.DeleteFunc(changes, func(c event.Change) bool { return c.Path == "metadata.deletionGracePeriodSeconds" })
	}
	var shown []string
	for _, c := range changes {
		from, to := gjson.ParseBytes(c.From), gjson.ParseBytes(c.To)
		switch {
		case startsDeletion(c):
			shown = append(shown, "deletion requested")
		case history.IsRestart(c):
			shown = append(shown, "restart requested")
		case history.IsSecret(entry.Event.Ref, c):
			shown = append(shown, c.Path)
		case c.Cut && string(c.From) == string(c.To):
			shown = append(shown, c.Path+": a long value changed")
		case from.Type == gjson.String && to.Type == gjson.String && !c.Cut && strings.Contains(strings.TrimSpace(from.Str)+strings.TrimSpace(to.Str), "\n"):
			lines := differingLines(from.Str, to.Str)
			if len(changes) > 1 {
				below = append(below, render.Cell{Text: c.Path + ":", Color: render.Dim})
			}
			shown, below = append(shown, c.Path+": lines differ"), append(below, lines...)
		default:
			old, current := ShortValues(string(c.From), string(c.To))
			shown = append(shown, fmt.Sprintf("%s: %s → %s", c.Path, old, current))
		}
	}
	if entry.Omitted > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", entry.Omitted))
	}
	switch text = strings.Join(shown, ", "); {
	case utf8.RuneCountInString(text) <= room:
		return text, below
	case len(shown) <= maxListed:
		return words.Counted(len(changes)+entry.Omitted, "field") + ", below,", append(render.Cells(shown...), below...)
	}
	// An image is what people look for first.
	below = nil
	for i, c := range changes {
		if strings.HasSuffix(c.Path, "].image") && len(below) < maxListed {
			below = append(below, render.Cell{Text: shown[i]})
		}
	}
	const hint = " (`kubewake diff` shows them)"
	return words.Shorten(sumUp(changes, entry.Omitted), room-len(hint)) + hint, below
}

func startsDeletion(c event.Change) bool {
	return c.Path == "metadata.deletionTimestamp" && c.From == nil
}

func differingLines(before, after string) []render.Cell {
	// With a line break added to both, the diff has no remark on a missing one.
	lines := slices.DeleteFunc(render.Diff(before+"\n", after+"\n", 0), func(line render.Cell) bool { return line.Text[0] == '@' })
	for i, line := range lines {
		lines[i].Text = line.Text[:1] + " " + words.Shorten(strings.ReplaceAll(line.Text[1:], "\t", "    "), maxLineShown)
	}
	if more := len(lines) - maxLinesShown; more > 1 {
		lines = append(lines[:maxLinesShown], render.Cell{Text: fmt.Sprintf("and %d more lines, which `kubewake diff` shows", more), Color: render.Dim})
	}
	return lines
}

// ShortValues cuts long values to both their ends, since an image's tag is at the back.
// If that would hide where they differ, it shows that place instead.
func ShortValues(before, after string) (string, string) {
	if old, current := shortValue(before), shortValue(after); old != current {
		return old, current
	}
	old, current, same := []rune(before), []rune(after), 0
	for same < min(len(old), len(current)) && old[same] == current[same] {
		same++
	}
	from := max(same-maxValueShown/4, 0)
	return "…" + words.Shorten(string(old[from:]), maxValueShown), "…" + words.Shorten(string(current[from:]), maxValueShown)
}

func shortValue(value string) string {
	if runes := []rune(value); len(runes) > maxValueShown {
		return string(runes[:maxValueShown/2-1]) + "…" + string(runes[len(runes)-maxValueShown/2:])
	}
	return cmp.Or(value, "none")
}

// section matches the start of a path, up to the part that tells what it is about.
var section = regexp.MustCompile(`^((spec\.)?(template\.)?(spec\.|metadata\.))?[^.[]*`)

// sumUp counts changes by the part of the object that they are in.
func sumUp(changes []event.Change, omitted int) string {
	counts := map[string]int{}
	for _, c := range changes {
		counts[section.FindString(c.Path)]++
	}
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprintf("%d in %s", counts[name], name))
	}
	return fmt.Sprintf("%d fields: %s", len(changes)+omitted, strings.Join(parts, ", "))
}
