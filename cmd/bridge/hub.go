package main

import (
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/fleet"
)

const (
	hubFlag         = "hub"
	allClustersFlag = "all-clusters"
)

// addHubFlag lets a command read its cluster from a hub.
func addHubFlag(cmd *cobra.Command) {
	cmd.Flags().String(hubFlag, "", "read the hub's `STREAM` instead of the cluster's own")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(hubFlag, cobra.FixedCompletions([]string{fleet.DefaultHub}, cobra.ShellCompDirectiveNoFileComp)))
}

// addAllClustersFlags gives cmd --all-clusters and --hub.
func addAllClustersFlags(cmd *cobra.Command) {
	addHubFlag(cmd)
	cmd.Flags().Bool(allClustersFlag, false, "read every cluster of the hub: "+fleet.DefaultHub+", or --hub")
}

func allClusters(cmd *cobra.Command) bool {
	all, _ := cmd.Flags().GetBool(allClustersFlag) // false for a command that has no such flag
	return all
}

// readingConfig loads the config of a command that only reads. Its stream is the hub if the command is for every cluster, or names one.
func (g *globals) readingConfig(cmd *cobra.Command, everyCluster bool) (*config.Config, error) {
	cfg, err := config.Load(g.input(config.Input{Reading: true, EveryCluster: everyCluster || cmd.Flags().Changed(archiveFlag)}))
	if err != nil {
		return nil, err
	}
	if everyCluster {
		cfg.Cluster = ""
	}
	return cfg, chooseStream(cmd, cfg, everyCluster)
}

// chooseStream puts the hub in place of the config's stream, if --hub names one or the command is for every cluster. It reads --archive too.
func chooseStream(cmd *cobra.Command, cfg *config.Config, everyCluster bool) error {
	switch {
	case cmd.Flags().Changed(archiveFlag) && (cmd.Flags().Changed(hubFlag) || everyCluster):
		return usagef("--archive reads one cluster's archive, and no hub; choose the cluster with --cluster")
	case cmd.Flags().Changed(archiveFlag):
		var err error
		if cfg.Archive.URL, err = config.ParseArchiveURL(cmd.Flags().Lookup(archiveFlag).Value.String()); err != nil {
			return usagef("--archive %w", err)
		}
	case cmd.Flags().Changed(hubFlag):
		cfg.NATS.Stream.Name = cmd.Flags().Lookup(hubFlag).Value.String()
		if err := config.CheckNATSName(cfg.NATS.Stream.Name); err != nil {
			return usagef("--%s: %w", hubFlag, err)
		}
	case everyCluster:
		cfg.NATS.Stream.Name = fleet.DefaultHub
	}
	return nil
}
