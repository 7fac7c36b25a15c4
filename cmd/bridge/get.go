package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/state"
)

func newGetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get SOURCE [NAME]",
		Short: "Show objects as the stream has them, now or in the past",
		Long: `Show objects as the stream has them, now or at a past time. It asks NATS alone.
If retention or an outage makes the answer incomplete, it shows what there is, says so and exits 1.
For YAML that is safe to apply, use export.

` + queryHelp,
		Example: `  kubewake get pods -n shop -l app=web -o wide
  kubewake get deploy shop/web --at 2h -o yaml
  kubewake get deploy --all-clusters
  kubewake get cm -n shop --deleted
  kubewake get nodes --at 14:30 -o name`,
	}
	var options cli.GetOptions
	g.addQuery(cmd, &options.Query, 1, cli.Wide, cli.YAML, cli.Name)
	addMomentFlag(cmd, &options.At, "at", "the state at `TIME` instead of now")
	cmd.Flags().BoolVar(&options.Deleted, "deleted", false, "show the last form of objects that are gone instead")
	addArchiveFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := readQuery(&options.Query, args); err != nil {
			return err
		}
		window := state.Window{Since: cmp.Or(options.At, time.Now()), Until: options.At}
		if options.Deleted {
			window.Since = time.Time{}
		}
		return g.withWindow(cmd, &window, func(s *cli.Session) error { return s.Get(cmd.Context(), options) })
	}
	return cmd
}
