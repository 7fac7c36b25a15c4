package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/fielddiff"
)

func init() { commands = append(commands, newTailCommand) }

const (
	maxChangesShown = 6
	maxValueShown   = 40
)

func newTailCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail [SOURCE]",
		Short: "Follow the stream's events",
		Long: `Follow the stream's events, from now or from an earlier time, until interrupted.
With -o json, each line is a CloudEvent, and large objects come whole.

` + sourceHelp + "\n" + momentHelp,
		Example: `  kubewake tail
  kubewake tail deploy -n shop --since 10m
  kubewake tail pods --since 14:30 --no-follow --no-snapshots
  kubewake tail -o json | jq -c '{type, subject}'`,
		Args:              sourceArgs(0, 1),
		ValidArgsFunction: g.completeSource,
	}
	var options inspect.Tail
	output := addOutputFlag(cmd)
	addNamespaceFlag(cmd, &options.Namespace)
	addMomentFlag(cmd, &options.Since, "since", "start at `TIME` instead of now")
	cmd.Flags().BoolVar(&options.SkipSnapshots, "no-snapshots", false, "leave out snapshots, which are not changes")
	cmd.Flags().BoolVar(&options.NoFollow, "no-follow", false, "exit at the end of the stream; needs --since")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.NoFollow && options.Since.IsZero() {
			return usagef("--no-follow would show nothing; add --since, as in --since 10m")
		}
		ctx, screen := cmd.Context(), render.NewScreen(cmd.OutOrStdout())
		options.Before, options.Notice = !output.json(), notices(cmd)
		err := g.withSource(ctx, args, func(stream *inspect.Stream, source string) error {
			columns := render.Columns{0, len("resync.begin"), len(source), 28}
			if options.Source = source; source == "" {
				sources, err := stream.Sources(ctx)
				if err != nil {
					return err
				}
				for _, token := range sources {
					columns[2] = min(max(columns[2], len(token)), 24)
				}
			}
			return stream.Tail(ctx, options, func(e inspect.Event) error {
				if output.json() {
					return render.JSONLine(screen, e.Envelope)
				}
				return screen.Row(&columns, eventLine(e)...)
			})
		})
		if ctx.Err() != nil && !options.NoFollow {
			return nil
		}
		return err
	}
	return cmd
}

var eventColors = map[event.Type]render.Color{
	event.TypeSnapshot: render.Dim, event.TypeAdded: render.Green, event.TypeModified: render.Yellow,
	event.TypeDeleted: render.Red, event.TypeReleased: render.Blue,
	event.TypeResyncBegin: render.Cyan, event.TypeResyncEnd: render.Cyan,
}

// eventLine returns the time, what happened, the source, the object or feed, and the details.
func eventLine(e inspect.Event) []render.Cell {
	kind := strings.TrimPrefix(strings.TrimPrefix(string(e.Envelope.Type), "io.kubewake."), "object.")
	what := render.Cell{Text: kind, Color: eventColors[e.Envelope.Type]}
	who := render.Cell{Text: objectName(e.Namespace, "*")}
	var detail render.Cell
	switch {
	case e.Object != nil:
		who.Text, detail.Text = objectName(e.Object.Ref.Namespace, e.Object.Ref.Name), objectDetail(e)
	case e.Marker != nil && e.Envelope.Type == event.TypeResyncBegin:
		detail.Text = fmt.Sprintf("%s, %s", e.Marker.Reason, e.Marker.Mode)
	case e.Marker != nil:
		detail.Text = markerDetail(*e.Marker)
	case e.Checkpoint != nil:
		what, detail.Text = stateCell(e.Checkpoint.State), e.Checkpoint.Error
	case e.Heartbeat != nil:
		what, who.Text = render.Cell{Text: "bridge", Color: render.Cyan}, e.Heartbeat.Instance
		detail.Text = "running, epoch " + e.Heartbeat.Epoch
		if e.Heartbeat.Stopped {
			detail = render.Cell{Text: "stopped", Color: render.Red}
		} else if e.Heartbeat.Error != "" {
			detail = render.Cell{Text: e.Heartbeat.Error, Color: render.Red}
		}
	}
	return []render.Cell{{Text: e.Envelope.Time.Local().Format("15:04:05.000"), Color: render.Dim}, what, {Text: e.Source}, who, detail}
}

func markerDetail(m event.Marker) string {
	gap := "no gap"
	if m.Gap {
		gap = "gap"
	}
	return fmt.Sprintf("%s, %s, %s, %s, digest %s", m.Reason, m.Mode, gap, counted(m.Count, "object"), m.Digest)
}

func objectDetail(e inspect.Event) string {
	var notes []string
	if e.Object.Inferred {
		notes = append(notes, "(inferred)")
	}
	if e.Object.Reason != "" {
		notes = append(notes, "reason: "+string(e.Object.Reason))
	}
	if e.Envelope.Type == event.TypeModified && e.Object.Object != nil {
		notes = append(notes, changedFields(e))
	}
	return strings.Join(notes, " ")
}

func changedFields(e inspect.Event) string {
	if e.Before == nil {
		return "(the earlier form has left the stream)"
	}
	changes := fielddiff.Between(e.Before, e.Object.Object)
	if len(changes) == 0 {
		return "(no published field changed)"
	}
	secret := e.Object.Ref.APIVersion == "v1" && e.Object.Ref.Kind == "Secret"
	var shown []string
	for _, c := range changes[:min(len(changes), maxChangesShown)] {
		// An annotation can repeat a Secret's values.
		if secret && !strings.HasPrefix(c.Path, "metadata.labels") {
			shown = append(shown, c.Path)
		} else {
			shown = append(shown, fmt.Sprintf("%s: %s → %s", c.Path, shortValue(c.Old), shortValue(c.New)))
		}
	}
	if more := len(changes) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}

// shortValue keeps both ends of a long value: an image's tag is at the back.
func shortValue(value string) string {
	if runes := []rune(value); len(runes) > maxValueShown {
		return string(runes[:maxValueShown/2-1]) + "…" + string(runes[len(runes)-maxValueShown/2:])
	}
	return cmp.Or(value, "none")
}
