package main

import (
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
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

` + queryHelp,
		Example: `  kubewake export -n shop --at 14:00 | kubectl apply -f -
  kubewake export deploy cm -n shop --at 2h > before.yaml
  kubewake export cm shop/flags --at 14:00`,
		Args: sourceArgs(0, math.MaxInt),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return g.completeSource(cmd, nil, typed)
		},
	}
	var query history.Query
	var at time.Time
	addQueryFlags(cmd, &query)
	addMomentFlag(cmd, &at, "at", "the state at `TIME` instead of now")
	incomplete := cmd.Flags().Bool("incomplete", false, "print what there is of an incomplete state, and still exit 1")
	addHubFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.withSession(cmd, func(s *cli.Session) error {
			// With two arguments, the second is a NAME unless it names a source.
			if _, err := cli.Source(s.Whole, argument(args, 1)); err != nil && len(args) == 2 {
				if err := readName(&query, args[1]); err != nil {
					return err
				}
				args = args[:1]
			}
			return s.Export(cmd.Context(), cli.ExportOptions{
				Sources: args, Namespace: query.Namespace, Name: query.Name, Labels: query.Labels, At: at, Incomplete: *incomplete,
			})
		})
	}
	return cmd
}
