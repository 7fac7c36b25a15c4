package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/restore"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	// plannedChanges is how many fields a line of the plan names. --dry-run has the rest.
	plannedChanges = 3
	noteIndent     = "    "
)

var actionColors = map[restore.Action]render.Color{restore.Create: render.Green, restore.Update: render.Cyan, restore.Blocked: render.Red}

func (r *restoreReport) printPlan(screen render.Screen, plan *restore.Plan) error {
	var steps []restoreStep
	for i, step := range r.Steps {
		if r.Steps[i].notesShown = len(step.Notes); step.Action != restore.Unchanged || len(step.Notes) > 0 {
			steps = append(steps, step)
		}
	}
	if err := r.printSteps(screen, steps); err != nil {
		return err
	}
	var lines []render.Cell
	for _, warning := range slices.Concat(r.Incomplete, r.Warnings) {
		lines = append(lines, render.Cell{Text: "Warning: " + warning, Color: render.Yellow})
	}
	counts := tally{
		{plan.Count(restore.Create), "to create"}, {plan.Count(restore.Update), "to update"}, {plan.Count(restore.Blocked), "blocked"},
		{plan.Count(restore.Skip), "skipped"}, {plan.Count(restore.Newer), "newer and kept"}, {plan.Count(restore.Unchanged), "unchanged"},
	}
	return screen.Lines("", append(lines, render.Cell{Text: fmt.Sprintf("Plan for %s: %s.", words.Clock(r.At), cmp.Or(counts.String(), "the cluster makes all of it by itself"))}))
}

// printSteps prints a line for each step, with its notes below it, and in a dry run its diff.
func (r *restoreReport) printSteps(screen render.Screen, steps []restoreStep) error {
	columns := make(render.Columns, 3)
	for _, step := range steps {
		for i, cell := range step.cells()[:len(columns)] {
			columns[i] = max(columns[i], min(len(cell.Text), 48))
		}
	}
	for _, step := range steps {
		below := render.Cells(step.Notes...)
		if step.Action == restore.Blocked && step.Delete != "" {
			below = append(below, render.Cell{Text: step.Delete})
		}
		if r.DryRun && step.Action != restore.Unchanged {
			before, after := step.Forms()
			old, errOld := render.DiffableYAML(before)
			restored, err := render.DiffableYAML(after)
			if err := cmp.Or(errOld, err); err != nil {
				return fmt.Errorf("%s: %w", step.Name(), err)
			}
			below = append(below, render.Diff(old, restored, diffContext)...)
		}
		if err := cmp.Or(screen.Row(&columns, step.cells()...), screen.Lines(noteIndent, below)); err != nil {
			return err
		}
	}
	return nil
}

func (s restoreStep) cells() []render.Cell {
	word, detail := render.Cell{Text: string(s.Action), Color: actionColors[s.Action]}, s.Reason
	switch {
	case s.Result == restore.Failed:
		word = render.Cell{Text: "failed", Color: render.Red}
	case s.Action == restore.Newer:
		detail = s.Delete
	case s.Action == restore.Update:
		detail = plannedText(s.Ref, s.Changes)
	}
	return append([]render.Cell{word}, render.Cells(s.Source, words.ObjectName(s.Ref.Namespace, s.Ref.Name), detail)...)
}

func plannedText(ref event.Ref, changes []event.Change) string {
	var texts []string
	for _, whole := range changes {
		for _, c := range change.Inside(whole) {
			if manifest.IsSecret(ref) {
				texts = append(texts, c.Path)
			} else {
				old, restored := line.ShortValues(string(c.From), string(c.To))
				texts = append(texts, fmt.Sprintf("%s: %s → %s", c.Path, old, restored))
			}
		}
	}
	if more := len(texts) - plannedChanges; more > 0 {
		texts = append(texts[:plannedChanges], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, ", ")
}

// printOutcome names each object that is not back although the plan had it, and each that has a new note.
func (r *restoreReport) printOutcome(screen render.Screen, plan *restore.Plan) error {
	results := map[restore.Result]int{}
	var rows [][]render.Cell
	for _, step := range r.Steps {
		if !step.Action.Writes() {
			continue
		}
		row := func(word string, color render.Color, text string) {
			rows = append(rows, append([]render.Cell{{Text: word, Color: color}}, render.Cells(step.Source, words.ObjectName(step.Ref.Namespace, step.Ref.Name), text)...))
		}
		switch results[step.Result]++; {
		case r.DryRun:
		case step.Result == restore.Failed:
			row("failed", render.Red, step.Reason)
		case step.Result == "":
			row("not tried", render.Yellow, "")
		case len(step.Notes) > step.notesShown:
			row("restored", render.Yellow, strings.Join(step.Notes[step.notesShown:], "; "))
		}
	}
	verdict := render.Cell{Text: "Nothing to write.", Color: render.Green}
	missing := tally{{results[restore.Failed], "failed"}, {results[""], "not tried before the interrupt"}, {plan.Count(restore.Blocked), "blocked"}, {plan.Count(restore.Skip), "skipped"}}
	switch {
	case len(results) == 0:
	case r.DryRun:
		checked := tally{{results[restore.Accepted], "accepted by the API server"}, {results[restore.Failed], "refused"}, {results[""], "not checked, for want of an earlier step"}}
		verdict.Text = "Dry run: " + checked.String() + "."
	default:
		verdict.Text = "Restored " + words.Counted(results[restore.Done], "object") + "."
	}
	if !r.DryRun && missing.String() != "" {
		verdict.Text += " Not back: " + missing.String() + "."
	}
	if !r.OK {
		verdict.Color = render.Red
	}
	return screen.Table(append(rows, []render.Cell{verdict}))
}

// tally is a list of counts, of which only those above zero are spelled.
type tally []struct {
	n    int
	what string
}

func (t tally) String() string {
	var parts []string
	for _, count := range t {
		if count.n > 0 {
			parts = append(parts, fmt.Sprint(count.n, " ", count.what))
		}
	}
	return strings.Join(parts, ", ")
}

// deleteCommand names the object as RESOURCE/NAME, so that no name can pass for a flag.
func deleteCommand(flags []string, resource string, ref event.Ref) string {
	args := slices.Concat([]string{"kubectl"}, flags, []string{"delete", resource + "/" + ref.Name})
	if ref.Namespace != "" {
		args = append(args, "-n", ref.Namespace)
	}
	for i, arg := range args {
		args[i] = render.ShellWord(arg)
	}
	return strings.Join(args, " ")
}
