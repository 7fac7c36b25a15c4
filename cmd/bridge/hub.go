package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
)

const (
	hubFlag         = "hub"
	allClustersFlag = "all-clusters"
)

// addHubFlag lets a command read its cluster from a hub.
func addHubFlag(cmd *cobra.Command) {
	cmd.Flags().String(hubFlag, "", "read the hub's `STREAM` instead of the cluster's own")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(hubFlag, cobra.FixedCompletions([]string{cli.DefaultHub}, cobra.ShellCompDirectiveNoFileComp)))
}

// addAllClustersFlags gives cmd --all-clusters and --hub.
func addAllClustersFlags(cmd *cobra.Command) {
	addHubFlag(cmd)
	cmd.Flags().Bool(allClustersFlag, false, "read every cluster of the hub: "+cli.DefaultHub+", or --hub")
}

func allClusters(cmd *cobra.Command) bool {
	all, _ := cmd.Flags().GetBool(allClustersFlag) // false for a command that has no such flag
	return all
}

// readingConfig loads the config of a command that only reads. Its stream is the hub if the command is for every cluster, or names one.
func (g *globals) readingConfig(cmd *cobra.Command, everyCluster bool) (*config.Config, error) {
	input := g.input()
	input.Reading, input.EveryCluster = true, everyCluster
	cfg, err := config.Load(input)
	if err != nil {
		return nil, err
	}
	return cfg, chooseStream(cmd, cfg, everyCluster)
}

// chooseStream puts the hub in place of the config's stream, if --hub names one or the command is for every cluster.
func chooseStream(cmd *cobra.Command, cfg *config.Config, everyCluster bool) error {
	switch {
	case cmd.Flags().Changed(hubFlag):
		cfg.NATS.Stream.Name = cmd.Flags().Lookup(hubFlag).Value.String()
		if err := config.CheckNATSName(cfg.NATS.Stream.Name); err != nil {
			return usagef("--%s: %w", hubFlag, err)
		}
	case everyCluster:
		cfg.NATS.Stream.Name = cli.DefaultHub
	}
	return nil
}

// withClusters calls use with the configured cluster, or with --all-clusters with all of the hub.
func (g *globals) withClusters(cmd *cobra.Command, use func(view) error) error {
	if !allClusters(cmd) {
		return g.withSession(cmd, func(s *cli.Session) error { return use(s) })
	}
	if cmd.Flags().Changed("cluster") {
		return usagef("--all-clusters and --cluster contradict each other; to read one cluster from the hub, use --cluster with --hub %s", cli.DefaultHub)
	}
	cfg, err := g.readingConfig(cmd, true)
	if err != nil {
		return err
	}
	return cli.WithHub(cmd.Context(), cfg, console(cmd), func(h *cli.Hub) error { return use(h) })
}

// view is one cluster, or all of a hub.
type view interface {
	Get(context.Context, cli.GetOptions) error
	Tail(context.Context, cli.TailOptions) error
	History(context.Context, cli.HistoryOptions) error
	Diff(context.Context, cli.DiffOptions) error
	Status(context.Context, cli.StatusOptions) error
	Sources(closed bool) []string
}
