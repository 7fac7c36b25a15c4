package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
)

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
	addOutputFlag(cmd)
	full := cmd.Flags().Bool("full", false, "publish every object, not only those that differ")
	timeout := cmd.Flags().Duration("timeout", 5*time.Minute, "how long to wait for the end markers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return usagef("--timeout must be above zero, as in --timeout 10m")
		}
		return g.withSession(cmd, func(s *cli.Session) error { return s.Resync(cmd.Context(), argument(args, 0), *full, *timeout) })
	}
	return cmd
}
