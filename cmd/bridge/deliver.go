package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/collector"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/route"
)

func newDeliverCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "deliver",
		Short: "Run only the config's routes and its archive",
		Long: `Run the config's routes and write its archive, until it is stopped. It needs NATS but no cluster, and reads a hub's stream too.

Any number of replicas may run the same routes, also beside "kubewake run": one at a time delivers each.
The routes are read again on SIGHUP and when the file changes.`,
		Example:           `  kubewake deliver --config routes.yaml`,
		Args:              sourceArgs(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			input := g.input(config.Input{NeedRoutes: true, RoutesSuffice: true})
			cfg, err := config.Load(input)
			if err != nil {
				return err
			}
			go collector.Tune(cmd.Context())
			return newRoutes(cfg, telemetry.NewLogger(cfg.Log, cmd.ErrOrStderr())).Deliver(cmd.Context(), input)
		},
	}
}

// newRoutes returns what runs a config's routes, and writes its archive.
func newRoutes(cfg *config.Config, logger *slog.Logger) *route.Service {
	return &route.Service{Config: cfg, Log: logger, Beside: func(server config.NATS, metrics *telemetry.Metrics) func() {
		return archive.Start(cfg, server, metrics, logger)
	}}
}
