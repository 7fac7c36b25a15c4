package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/verify"
	"github.com/kubewake/kubewake/internal/config"
)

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
	addOutputFlag(cmd)
	wait := cmd.Flags().Duration("wait", 10*time.Second, "how long a running bridge gets to publish a change")
	resources := cmd.Flags().StringSlice("resources", nil, "the `RESOURCES` that were given to run, in place of the file's sources")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *wait < 0 {
			return usagef("--wait cannot be negative")
		}
		input := g.input(config.Input{Resources: *resources})
		return verify.Run(cmd.Context(), input, argument(args, 0), *wait, console(cmd))
	}
	return cmd
}
