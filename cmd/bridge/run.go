package main

import (
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/bridge"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
)

func newRunCommand(g *globals) *cobra.Command {
	var acceptCluster string
	cmd := &cobra.Command{
		Use:   "run [RESOURCE...]",
		Short: "Publish the cluster's changes to the stream",
		Long: `Run the bridge and the config's routes until it is stopped.
With no nats.url it starts a NATS server of its own.

Resources that are named here replace the config's sources, and need no config file.
Sources and routes are read again on SIGHUP and when the file changes.`,
		Example: `  kubewake run
  kubewake run pods deployments.apps
  kubewake run --config /etc/kubewake/config.yaml`,
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, resources []string) error {
			input := g.input(config.Input{Resources: resources, NeedSources: true})
			cfg, err := config.Load(input)
			if err != nil {
				return err
			}
			log := telemetry.NewLogger(cfg.Log, cmd.ErrOrStderr())
			return bridge.Run(cmd.Context(), bridge.Options{Input: input, Config: cfg, AcceptCluster: acceptCluster, Routes: newRoutes(cfg, log), Log: log})
		},
	}
	cmd.Flags().StringVar(&acceptCluster, "accept-cluster", "", "let the cluster with this `ID` take over a stream that holds another")
	return cmd
}
