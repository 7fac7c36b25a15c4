package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

func printStatus(screen render.Screen, s state.Status) error {
	size := fmt.Sprintf("%s, %d messages, %s", s.Stream.Name, s.Stream.Messages, byteSize(s.Stream.Bytes))
	if !s.Stream.Oldest.IsZero() {
		size += ", the oldest from " + Ago(s.Time, s.Stream.Oldest)
	}
	head := [][]render.Cell{render.Cells("Cluster:", s.Cluster), render.Cells("Stream:", size), {{Text: "Bridge:"}, writerCell(s.Writer, s.Time)}}
	if s.Writer.Instance != "" {
		head = append(head, render.Cells("Writer:", fmt.Sprintf("%s, version %s, epoch %s", s.Writer.Instance, s.Writer.Version, s.Writer.Epoch)))
	}
	if a := s.Writer.Attribution; a != nil {
		head = append(head, []render.Cell{{Text: "Reviews:"}, Reviews(*a, s.Time)})
	}
	if err := screen.Table(append(append(head, troubleRows(s.Writer)...), nil)); err != nil {
		return err
	}
	return screen.Table(feedRows([]state.Status{s}, false))
}

// Reviews says whether the admission webhook is called: in green if it is, in red if not, and in yellow if nothing has shown that yet.
func Reviews(a event.Attribution, now time.Time) render.Cell {
	const fix = "check `kubewake attribution | kubectl diff -f -`, and that the API server can reach attribution.listen"
	switch missed := words.Counted(a.Unreviewed, "change"); {
	case a.LastReview.IsZero() && a.Unreviewed == 0:
		return render.Cell{Text: "none has arrived yet; a write with `kubectl --dry-run=server` sends one", Color: render.Yellow}
	case a.LastReview.IsZero():
		return render.Cell{Text: "none has arrived, despite " + missed + "; " + fix, Color: render.Red}
	case a.Unreviewed > 0:
		return render.Cell{Text: "the last arrived " + Ago(now, a.LastReview) + ", and " + missed + " since had none; " + fix, Color: render.Yellow}
	}
	return render.Cell{Text: "arriving, the last " + Ago(now, a.LastReview), Color: render.Green}
}

func printStatuses(screen render.Screen, statuses []state.Status) error {
	head := [][]render.Cell{render.Cells("CLUSTER", "BRIDGE")}
	for _, s := range statuses {
		head = append(head, []render.Cell{{Text: s.Cluster}, writerCell(s.Writer, s.Time)})
		for _, row := range troubleRows(s.Writer) {
			head = append(head, []render.Cell{{Text: s.Cluster}, {Text: row[0].Text + " " + row[1].Text, Color: row[1].Color}})
		}
	}
	if err := screen.Table(append(head, nil)); err != nil {
		return err
	}
	return screen.Table(feedRows(statuses, true))
}

// troubleRows has a label and a text for each thing that a writer reports of itself.
func troubleRows(writer state.Writer) (rows [][]render.Cell) {
	if writer.Error != "" {
		rows = append(rows, []render.Cell{{Text: "Error:"}, {Text: writer.Error, Color: render.Red}})
	}
	if writer.ReloadError != "" {
		for line := range strings.Lines("the new config was rejected, and the old one runs on:\n" + writer.ReloadError) {
			rows = append(rows, []render.Cell{{Text: "Reload:"}, {Text: strings.TrimSpace(line), Color: render.Red}})
		}
	}
	for _, warning := range writer.Warnings {
		rows = append(rows, []render.Cell{{Text: "Warning:"}, {Text: warning, Color: render.Yellow}})
	}
	for _, w := range writer.Waiting {
		rows = append(rows, []render.Cell{{Text: "Waiting:"}, {Text: cmp.Or(w.Name, w.Resource) + ": " + w.Reason, Color: render.Yellow}})
	}
	return rows
}

func feedRows(statuses []state.Status, withCluster bool) [][]render.Cell {
	first := 1
	if withCluster {
		first = 0
	}
	var rows [][]render.Cell
	heading, failure := "STATE", ""
	for _, s := range statuses {
		if s.Writer.State != state.WriterRunning {
			heading = "LAST STATE"
		}
		for _, f := range s.Feeds {
			if f.Error != "" {
				failure = "ERROR"
			}
			checked := "-"
			if !f.LastCheck.IsZero() {
				checked = Ago(s.Time, f.LastCheck)
			}
			rows = append(rows, []render.Cell{
				{Text: s.Cluster}, {Text: f.Source}, {Text: cmp.Or(f.Namespace, "*")}, line.State(f.State), {Text: strconv.Itoa(f.Objects)},
				{Text: resyncSummary(f.LastResync, s.Time)}, {Text: checked}, {Text: f.Error, Color: render.Red},
			}[first:])
		}
	}
	if len(rows) == 0 {
		return [][]render.Cell{render.Cells("No feeds.")}
	}
	return slices.Insert(rows, 0, render.Cells("CLUSTER", "SOURCE", "NAMESPACE", heading, "OBJECTS", "LAST RESYNC", "LAST CHECK", failure)[first:])
}

func writerCell(w state.Writer, now time.Time) render.Cell {
	switch {
	case w.Heartbeat.IsZero() && w.State == state.WriterRunning:
		return render.Cell{Text: "running, but the stream holds no heartbeat", Color: render.Yellow}
	case w.Heartbeat.IsZero():
		return render.Cell{Text: "down: the stream holds no heartbeat", Color: render.Red}
	case w.State == state.WriterRunning:
		return render.Cell{Text: "running, last heartbeat " + Ago(now, w.Heartbeat), Color: render.Green}
	case w.State == state.WriterStopped:
		return render.Cell{Text: "down: it stopped cleanly " + Ago(now, w.Heartbeat), Color: render.Red}
	}
	return render.Cell{Text: "down: it crashed or was cut off, last heartbeat " + Ago(now, w.Heartbeat), Color: render.Red}
}

func resyncSummary(r *state.LastResync, now time.Time) string {
	if r == nil {
		return "-"
	}
	notes := []string{string(r.Reason), string(r.Mode)}
	if r.Reason == event.ReasonInitial {
		notes = []string{line.FirstSync}
	}
	if !r.Finished {
		notes = append(notes, "unfinished")
	} else if r.Gap && r.Reason != event.ReasonInitial {
		notes = append(notes, "gap")
	}
	return fmt.Sprintf("%s (%s)", Ago(now, r.Time), strings.Join(notes, ", "))
}

func byteSize(n uint64) string {
	size, units := float64(n)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
