package main

import (
	"cmp"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/export"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/state"
)

func newExportCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [SOURCE... | SOURCE NAME]",
		Short: "Print objects as YAML that kubectl apply takes",
		Long: `Print objects as YAML that kubectl apply takes, now or as they were at a past time, in an order that works.
It strips what the server sets. Unless it is named, it leaves out a finished Job, and what a controller would make again.
With -n it has that Namespace, and nothing else cluster-scoped.
It never prints an object that was cut, such as a Secret without its values: it names each, and exits 1.
It prints nothing for a time that the stream did not follow, or in the middle of a namespace's deletion.
To put objects back in their cluster, use restore.

` + queryHelp,
		Example: `  kubewake export -n shop --at 14:00 > shop.yaml
  kubewake export deploy cm -n shop --at 2h > before.yaml
  kubewake export cm shop/flags --at 14:00`,
	}
	var options cli.ExportOptions
	readSelection := g.addSelection(cmd, &options.Selection, "the state at `TIME` instead of now")
	cmd.Flags().BoolVar(&options.Incomplete, "incomplete", false, "print what there is of an incomplete state, and still exit 1")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.withWindow(cmd, fromThen(options.At), func(s *cli.Session) error {
			if err := readSelection(s, args); err != nil {
				return err
			}
			return s.Export(cmd.Context(), options)
		})
	}
	return cmd
}

// addSelection gives cmd the arguments and flags with which export and restore select. It returns the function that reads them.
func (g *globals) addSelection(cmd *cobra.Command, selection *export.Selection, atUsage string) func(*cli.Session, []string) error {
	cmd.Args = sourceArgs(0, math.MaxInt)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return g.completeSource(cmd, nil, typed)
	}
	var query history.Query
	addQueryFlags(cmd, &query)
	addMomentFlag(cmd, &selection.At, "at", atUsage)
	addHubFlag(cmd)
	addArchiveFlag(cmd)
	return func(s *cli.Session, args []string) error {
		// With two arguments, the second is a NAME unless it names a source.
		if _, err := cli.Source(s.Whole, argument(args, 1)); err != nil && len(args) == 2 {
			if err := readName(&query, args[1]); err != nil {
				return err
			}
			args = args[:1]
		}
		selection.Sources, selection.Namespace, selection.Name, selection.Labels = args, query.Namespace, query.Name, query.Labels
		return nil
	}
}

// fromThen is the window of an export, whose rules also go by what happened later.
func fromThen(at time.Time) *state.Window { return &state.Window{Since: cmp.Or(at, time.Now())} }
