package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	maxValueShown = 40
	// maxLinesShown and maxLineShown bound what is shown of one value that has many lines.
	maxLinesShown = 12
	maxLineShown  = 160

	secretUnpublished = "(a Secret's values are not published, and nothing else changed)"
	nothingPublished  = "(no published field changed)"
)

// changeText tells a modification in one line, and returns apart from it the lines that differ in values that have many.
func changeText(entry history.Entry, most int) (text string, below []render.Cell) {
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
	for _, c := range changes[:min(len(changes), most)] {
		from, to := gjson.ParseBytes(c.From), gjson.ParseBytes(c.To)
		switch {
		case startsDeletion(c):
			shown = append(shown, "deletion requested")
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
			old, current := shortValues(string(c.From), string(c.To))
			shown = append(shown, fmt.Sprintf("%s: %s → %s", c.Path, old, current))
		}
	}
	if more := len(changes) - len(shown) + entry.Omitted; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", "), below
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

// shortValues cuts long values to both their ends, since an image's tag is at the back.
// If that would hide where they differ, it shows that place instead.
func shortValues(before, after string) (string, string) {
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
