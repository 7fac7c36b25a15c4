package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
)

func printStatus(screen render.Screen, s Status) error {
	size := fmt.Sprintf("%s, %d messages, %s", s.Stream.Name, s.Stream.Messages, byteSize(s.Stream.Bytes))
	if !s.Stream.Oldest.IsZero() {
		size += ", the oldest from " + ago(s.Time, s.Stream.Oldest)
	}
	head := [][]render.Cell{render.Cells("Cluster:", s.Cluster), render.Cells("Stream:", size), {{Text: "Bridge:"}, writerCell(s.Writer, s.Time)}}
	if s.Writer.Instance != "" {
		head = append(head, render.Cells("Writer:", fmt.Sprintf("%s, version %s, epoch %s", s.Writer.Instance, s.Writer.Version, s.Writer.Epoch)))
	}
	if s.Writer.Error != "" {
		head = append(head, []render.Cell{{Text: "Error:"}, {Text: s.Writer.Error, Color: render.Red}})
	}
	if s.Writer.ReloadError != "" {
		for line := range strings.Lines("the new config was rejected, and the old one runs on:\n" + s.Writer.ReloadError) {
			head = append(head, []render.Cell{{Text: "Reload:"}, {Text: strings.TrimSpace(line), Color: render.Red}})
		}
	}
	for _, warning := range s.Writer.Warnings {
		head = append(head, []render.Cell{{Text: "Warning:"}, {Text: warning, Color: render.Yellow}})
	}
	for _, w := range s.Writer.Waiting {
		head = append(head, []render.Cell{{Text: "Waiting:"}, {Text: cmp.Or(w.Name, w.Resource) + ": " + w.Reason, Color: render.Yellow}})
	}
	if err := screen.Table(append(head, nil)); err != nil {
		return err
	}
	if len(s.Feeds) == 0 {
		return screen.Table([][]render.Cell{render.Cells("No feeds.")})
	}
	rows := [][]render.Cell{render.Cells("SOURCE", "NAMESPACE", "STATE", "OBJECTS", "LAST RESYNC")}
	if s.Writer.State != WriterRunning {
		rows[0][2].Text = "LAST STATE"
	}
	if slices.ContainsFunc(s.Feeds, func(f Feed) bool { return f.Error != "" }) {
		rows[0] = append(rows[0], render.Cell{Text: "ERROR"})
	}
	for _, f := range s.Feeds {
		rows = append(rows, []render.Cell{
			{Text: f.Source}, {Text: cmp.Or(f.Namespace, "*")}, stateCell(f.State), {Text: strconv.Itoa(f.Objects)},
			{Text: resyncSummary(f.LastResync, s.Time)}, {Text: f.Error, Color: render.Red},
		})
	}
	return screen.Table(rows)
}

func writerCell(w Writer, now time.Time) render.Cell {
	switch {
	case w.Heartbeat.IsZero() && w.State == WriterRunning:
		return render.Cell{Text: "running, but the stream holds no heartbeat", Color: render.Yellow}
	case w.Heartbeat.IsZero():
		return render.Cell{Text: "down: the stream holds no heartbeat", Color: render.Red}
	case w.State == WriterRunning:
		return render.Cell{Text: "running, last heartbeat " + ago(now, w.Heartbeat), Color: render.Green}
	case w.State == WriterStopped:
		return render.Cell{Text: "down: it stopped cleanly " + ago(now, w.Heartbeat), Color: render.Red}
	}
	return render.Cell{Text: "down: it crashed or was cut off, last heartbeat " + ago(now, w.Heartbeat), Color: render.Red}
}

var stateColors = map[event.State]render.Color{event.StateWatching: render.Green, event.StateFailing: render.Red, event.StateClosed: render.Dim}

func stateCell(state event.State) render.Cell {
	return render.Cell{Text: string(state), Color: cmp.Or(stateColors[state], render.Yellow)}
}

func resyncSummary(r *Resync, now time.Time) string {
	if r == nil {
		return "-"
	}
	notes := []string{string(r.Reason), string(r.Mode)}
	if r.Reason == event.ReasonInitial {
		notes = []string{firstSync}
	}
	if !r.Finished {
		notes = append(notes, "unfinished")
	} else if r.Gap && r.Reason != event.ReasonInitial {
		notes = append(notes, "gap")
	}
	return fmt.Sprintf("%s (%s)", ago(now, r.Time), strings.Join(notes, ", "))
}

func byteSize(n uint64) string {
	size, units := float64(n)/1024, []string{"KiB", "MiB", "GiB", "TiB"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return fmt.Sprintf("%.1f %s", size, units[0])
}
