package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/stream/control"
)

func init() { commands = append(commands, newResyncCommand) }

func newResyncCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resync [SOURCE]",
		Short: "Ask the running bridge for a resync, and wait for its end marker",
		Long: `Ask the running bridge to list one source again, or all, and wait for each feed's end marker.
The request goes to KUBEWAKE.<prefix>.<cluster>.resync, so NATS permissions decide who may ask.

` + sourceHelp,
		Example: `  kubewake resync pods           # publish what differs
  kubewake resync --full         # publish every object of every source again`,
		Args:              sourceArgs(0, 1),
		ValidArgsFunction: g.completeSource,
	}
	output := addOutputFlag(cmd)
	full := cmd.Flags().Bool("full", false, "publish every object, not only those that differ")
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to wait for the end markers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return usagef("--timeout must be above zero, as in --timeout 10m")
		}
		notice := notices(cmd)
		return g.withSource(cmd.Context(), args, func(stream *inspect.Stream, source string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("gave up after %s, but the request stands; see `kubewake status`", *timeout))
			defer cancel()
			done, err := stream.Resync(ctx, control.ResyncRequest{Source: source, Full: *full}, func(feed, problem string) {
				notice(fmt.Sprintf("waiting for %s, which is failing: %s", feed, problem))
			})
			if len(done) == 0 {
				return err
			}
			return cmp.Or(err, printResynced(render.NewScreen(cmd.OutOrStdout()), done, output))
		})
	}
	return cmd
}

func printResynced(screen render.Screen, done []inspect.Resynced, output *outputFlag) error {
	if output.json() {
		return render.JSON(screen, struct {
			Feeds []inspect.Resynced `json:"feeds"`
		}{done})
	}
	var rows [][]render.Cell
	for _, r := range done {
		rows = append(rows, render.Cells("resynced", inspect.FeedName(r.Source, r.Namespace), markerDetail(r.Marker)))
	}
	return screen.Table(rows)
}
