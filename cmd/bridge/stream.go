package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/fleet"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/state"
)

const sourceHelp = `SOURCE is a source's name, or its resource as kubectl takes it: deployments.apps, deployment, deploy.`

// withSession loads the config and opens its cluster, or with --all-clusters all of the hub.
func (g *globals) withSession(cmd *cobra.Command, use func(*cli.Session) error) error {
	return g.withWindow(cmd, nil, use)
}

// withWindow is withSession for a question about a window, which may lie in the archive.
func (g *globals) withWindow(cmd *cobra.Command, window *state.Window, use func(*cli.Session) error) error {
	if allClusters(cmd) && cmd.Flags().Changed("cluster") {
		return usagef("--all-clusters and --cluster contradict each other; to read one cluster from the hub, use --cluster with --hub %s", fleet.DefaultHub)
	}
	cfg, err := g.readingConfig(cmd, allClusters(cmd))
	if err != nil {
		return err
	}
	return cli.With(cmd.Context(), cfg, reachOf(cmd, window), console(cmd), use)
}

func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// sourceArgs takes from least to most arguments. An empty one, as from an unset variable, would mean everything.
func sourceArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case slices.Contains(args, ""):
			return fmt.Errorf("an argument is empty; use %s", cmd.UseLine())
		case len(args) < least:
			return fmt.Errorf("name a source, as in `%s pods`; `kubewake status` lists them", cmd.CommandPath())
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q; use %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// completeSource offers the stream's sources, or nothing if NATS does not answer soon.
func (g *globals) completeSource(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		cmd.SetContext(ctx)
		_ = g.withSession(cmd, func(s *cli.Session) error {
			for _, name := range s.Whole.SourceNames(true) {
				if strings.HasPrefix(name, typed) {
					names = append(names, render.Text(name))
				}
			}
			return nil
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
