package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
)

func init() { commands = append(commands, newGetCommand) }

// getResult is the output of get -o json.
type getResult struct {
	Source     string           `json:"source"`
	At         time.Time        `json:"at,omitzero"`
	Complete   bool             `json:"complete"`
	Incomplete []string         `json:"incomplete,omitempty"`
	Objects    []inspect.Object `json:"objects"`
}

func newGetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get SOURCE [NAME]",
		Short: "Show objects as the stream has them, now or in the past",
		Long: `Show objects as the stream has them, now or at a past time. It asks NATS alone.
If retention makes the answer incomplete, it shows what is left, says so and exits 1.

` + sourceHelp + "\nNAME is an object's name, or NAMESPACE/NAME.\n" + momentHelp,
		Example: `  kubewake get pods -n shop
  kubewake get deploy shop/web --at 2h -o yaml
  kubewake get nodes --at 14:30 -o json | jq -r '.objects[].ref.name'`,
		Args:              sourceArgs(1, 2),
		ValidArgsFunction: g.completeSource,
	}
	var query inspect.Query
	output := addOutputFlag(cmd, formatYAML)
	addNamespaceFlag(cmd, &query.Namespace)
	addMomentFlag(cmd, &query.At, "at", "the state at `TIME` instead of now")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query.Name = argument(args, 1)
		if namespace, name, ok := strings.Cut(query.Name, "/"); ok {
			if name == "" || cmp.Or(query.Namespace, namespace) != namespace {
				return usagef("give the object as NAMESPACE/NAME, or as NAME with -n NAMESPACE")
			}
			query.Namespace, query.Name = namespace, name
		}
		return g.withSource(cmd.Context(), args, func(stream *inspect.Stream, source string) error {
			query.Source = source
			return get(cmd, stream, query, output)
		})
	}
	return cmd
}

func get(cmd *cobra.Command, stream *inspect.Stream, query inspect.Query, output *outputFlag) error {
	notice := notices(cmd)
	state, err := inspect.Read(cmd.Context(), stream, query, func(o inspect.Object) inspect.Object {
		if output.format == formatText {
			o.Body = nil
		}
		return o
	})
	if err != nil {
		return err
	}
	result := getResult{inspect.Name(query.Source), query.At, len(state.Incomplete) == 0, state.Incomplete, state.Objects}
	if err := printObjects(render.NewScreen(cmd.OutOrStdout()), result, output.format); err != nil {
		return err
	}
	if query.At.IsZero() {
		if err := warnIfBehind(cmd.Context(), stream, query, notice); err != nil {
			return err
		}
	}
	switch {
	case !result.Complete:
		return fmt.Errorf("the answer is incomplete: %s", strings.Join(result.Incomplete, "; "))
	case len(result.Objects) == 0 && query.Name != "":
		return fmt.Errorf("%s has no object %q%s", result.Source, objectName(query.Namespace, query.Name), atTime(query.At))
	case len(result.Objects) == 0 && output.format == formatText:
		notice(fmt.Sprintf("%s has no objects%s", inspect.FeedName(result.Source, query.Namespace), atTime(query.At)))
	}
	return nil
}

func warnIfBehind(ctx context.Context, stream *inspect.Stream, query inspect.Query, notice func(string)) error {
	reasons, err := stream.Behind(ctx, query.Source, query.Namespace)
	for _, reason := range reasons {
		notice("this may be out of date: " + reason)
	}
	return err
}

func atTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return " at " + at.Local().Format(time.RFC3339)
}

func printObjects(screen render.Screen, result getResult, format string) error {
	switch {
	case format == formatJSON:
		return render.JSON(screen, result)
	case format == formatYAML:
		for _, o := range result.Objects {
			if o.Body == nil {
				continue
			}
			if err := render.YAML(screen, o.Body); err != nil {
				return err
			}
		}
		return nil
	case len(result.Objects) == 0:
		return nil
	}
	first := 1
	if slices.ContainsFunc(result.Objects, func(o inspect.Object) bool { return o.Ref.Namespace != "" }) {
		first = 0
	}
	rows := [][]render.Cell{render.Cells("NAMESPACE", "NAME", "RESOURCE VERSION", "PUBLISHED")[first:]}
	for _, o := range result.Objects {
		rows = append(rows, render.Cells(o.Ref.Namespace, o.Ref.Name, o.Ref.ResourceVersion, o.Time.Local().Format(time.DateTime))[first:])
	}
	return screen.Table(rows)
}
