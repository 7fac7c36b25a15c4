package main

import (
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
)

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
	var options cli.StatusOptions
	addOutputFlag(cmd)
	cmd.Flags().BoolVar(&options.All, "all", false, "also show closed feeds")
	cmd.Flags().BoolVar(&options.Check, "check", false, "exit 1 unless the bridge runs with no error and no failing feed")
	cmd.Flags().BoolVar(&options.Strict, "strict", false, "as --check, and also exit 1 on a waiting source, a warning or a rejected reload")
	addAllClustersFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return g.withSession(cmd, func(s *cli.Session) error { return s.Status(cmd.Context(), options) })
	}
	return cmd
}
