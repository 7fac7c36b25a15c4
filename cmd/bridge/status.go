package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
)

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the writer, and each feed's state, object count and last resync",
		Long: `Show the writer, and each feed's state, object count and last resync.
It asks NATS alone, so it also works when the bridge is down, and says so.`,
		Example: `  kubewake status
  kubewake status --check > /dev/null || echo unhealthy
  kubewake status -o json | jq '.feeds[] | select(.state == "failing")'`,
		Args:              sourceArgs(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also show closed feeds")
	check := cmd.Flags().Bool("check", false, "exit 1 unless the bridge runs with no error and no failing feed")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return g.withStream(cmd.Context(), func(stream *inspect.Stream) error {
			status, err := stream.Status(cmd.Context())
			if err != nil {
				return err
			}
			status.Feeds = slices.DeleteFunc(status.Feeds, func(f inspect.Feed) bool { return f.State == event.StateClosed && !*all })
			if output.json() {
				err = render.JSON(cmd.OutOrStdout(), status)
			} else {
				err = printStatus(render.NewScreen(cmd.OutOrStdout()), status)
			}
			if err == nil && *check && !status.Healthy {
				return errReported
			}
			return err
		})
	}
	return cmd
}

func printStatus(screen render.Screen, s inspect.Status) error {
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
	if s.Writer.State != inspect.WriterRunning {
		rows[0][2].Text = "LAST STATE"
	}
	if slices.ContainsFunc(s.Feeds, func(f inspect.Feed) bool { return f.Error != "" }) {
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

func writerCell(w inspect.Writer, now time.Time) render.Cell {
	switch {
	case w.Heartbeat.IsZero():
		return render.Cell{Text: "down: the stream holds no heartbeat", Color: render.Red}
	case w.State == inspect.WriterRunning:
		return render.Cell{Text: "running, last heartbeat " + ago(now, w.Heartbeat), Color: render.Green}
	case w.State == inspect.WriterStopped:
		return render.Cell{Text: "down: it stopped cleanly " + ago(now, w.Heartbeat), Color: render.Red}
	}
	return render.Cell{Text: "down: it crashed or was cut off, last heartbeat " + ago(now, w.Heartbeat), Color: render.Red}
}

var stateColors = map[event.State]render.Color{event.StateWatching: render.Green, event.StateFailing: render.Red, event.StateClosed: render.Dim}

func stateCell(state event.State) render.Cell {
	return render.Cell{Text: string(state), Color: cmp.Or(stateColors[state], render.Yellow)}
}

func resyncSummary(r *inspect.Resync, now time.Time) string {
	if r == nil {
		return "-"
	}
	notes := []string{string(r.Reason), string(r.Mode)}
	if !r.Finished {
		notes = append(notes, "unfinished")
	} else if r.Gap {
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
