package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/cli/verify"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
)

func init() { commands = append(commands, newVerifyCommand) }

func newVerifyCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [SOURCE]",
		Short: "Compare the stream's state with the cluster's",
		Long: `Compare the stream's state with the cluster's, through the config's selectors, filters and shaping.
It exits 0 if they agree, and else 1, naming each object that is missing from the stream, extra or stale.
Changes that the bridge is just publishing do not count as differences.

` + sourceHelp,
		Example: `  kubewake verify
  kubewake verify pods -o json | jq '.differences[]'
  kubewake verify --resources pods,nodes    # after "kubewake run pods nodes"`,
		Args:              sourceArgs(0, 1),
		ValidArgsFunction: g.completeSource,
	}
	output := addOutputFlag(cmd)
	wait := cmd.Flags().Duration("wait", 10*time.Second, "how long a running bridge gets to publish a change")
	resources := cmd.Flags().StringSlice("resources", nil, "the `RESOURCES` that were given to run, in place of the file's sources")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wait < 0 {
			return usagef("--wait cannot be negative")
		}
		ctx, input := cmd.Context(), g.input()
		input.Resources = *resources
		cfg, err := config.Load(input)
		if err != nil {
			return err
		}
		rest, err := kube.RESTConfig(cfg.Kubernetes)
		if err != nil {
			return err
		}
		return inspect.With(ctx, cfg, func(stream *inspect.Stream) error {
			if len(cfg.Sources) == 0 {
				notices(cmd)("the config has no sources, so the stream's are taken as plain resources")
				if cfg, err = configFromStream(ctx, stream, input); err != nil {
					return err
				}
			}
			progress := render.Progress{Screen: render.NewScreen(cmd.ErrOrStderr())}
			report, err := verify.Run(ctx, stream, verify.Options{Config: cfg, REST: rest, Source: argument(args, 0), Wait: *wait, Progress: progress.Show})
			progress.Clear()
			if err != nil {
				return err
			}
			if output.json() {
				err = render.JSON(cmd.OutOrStdout(), report)
			} else {
				err = printReport(render.NewScreen(cmd.OutOrStdout()), report)
			}
			if err == nil && !report.Agree {
				return errReported
			}
			return err
		})
	}
	return cmd
}

// configFromStream serves a bridge that was started as `run RESOURCE...`, with no file.
func configFromStream(ctx context.Context, stream *inspect.Stream, input config.Input) (_ *config.Config, err error) {
	if input.Resources, err = stream.OpenSources(ctx); err != nil {
		return nil, err
	}
	input.NeedSources = true
	return config.Load(input)
}

func printReport(screen render.Screen, r verify.Report) error {
	var rows [][]render.Cell
	for _, d := range r.Differences {
		problem := render.Cell{Text: string(d.Problem), Color: render.Red}
		rows = append(rows, []render.Cell{problem, {Text: d.Source}, {Text: objectName(d.Namespace, d.Name)}, {Text: differenceDetail(d)}})
	}
	if err := screen.Table(rows); err != nil {
		return err
	}
	rows = nil
	objects, failed := 0, false
	for _, s := range r.Sources {
		objects += s.Objects
		for _, problem := range s.Errors {
			rows, failed = append(rows, []render.Cell{{Text: s.Source + " was not verified: " + problem, Color: render.Red}}), true
		}
	}
	for _, w := range r.Waiting {
		rows = append(rows, []render.Cell{{Text: cmp.Or(w.Name, w.Resource) + " has no feed yet: " + w.Reason, Color: render.Yellow}})
	}
	extent := fmt.Sprintf("%s in %s", counted(objects, "object"), counted(len(r.Sources), "source"))
	verdict := render.Cell{Text: "The stream agrees with the cluster: " + extent + ".", Color: render.Green}
	if len(r.Differences) > 0 {
		verdict = render.Cell{Text: fmt.Sprintf("The stream differs from the cluster: %s among %s.", counted(len(r.Differences), "difference"), extent), Color: render.Red}
	} else if failed {
		verdict = render.Cell{Text: "No difference in what could be compared: " + extent + ".", Color: render.Yellow}
	}
	if r.Writer != inspect.WriterRunning {
		verdict.Text += fmt.Sprintf(" The bridge is %s.", r.Writer)
	}
	return screen.Table(append(rows, []render.Cell{verdict}))
}

func differenceDetail(d verify.Difference) string {
	switch {
	case d.Stream == nil:
		return "not in the stream"
	case d.Unconfigured:
		return "in the stream, but no feed of this config covers it"
	case d.Cluster == nil:
		return "in the stream, but gone from the cluster or no longer selected"
	case d.Stream.UID != d.Cluster.UID:
		return fmt.Sprintf("uid %s in the stream, %s in the cluster", d.Stream.UID, d.Cluster.UID)
	}
	return fmt.Sprintf("resourceVersion %s in the stream, %s in the cluster", d.Stream.ResourceVersion, d.Cluster.ResourceVersion)
}
