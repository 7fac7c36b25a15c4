package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/preflight"
	"github.com/kubewake/kubewake/internal/config"
)

func newValidateCommand(g *globals) *cobra.Command {
	var live, show bool
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the configuration",
		Long: `Check the configuration, with the variables that override it, and report every mistake at once.
Without --live, no server is reached.`,
		Example: `  kubewake validate --config prod.yaml
  kubewake validate --live`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("validate takes no arguments; name the file with --config")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			in := g.input(config.Input{NeedSources: true, RoutesSuffice: true})
			cfg, err := config.Load(in)
			if err != nil {
				return err
			}
			if err := cfg.CheckURLFiles(); err != nil {
				return err
			}
			verdict := cmd.OutOrStdout()
			if show {
				if err := cfg.Print(cmd.OutOrStdout()); err != nil {
					return err
				}
				verdict = cmd.ErrOrStderr() // keeps standard output YAML
			}
			if live && len(cfg.Sources) == 0 && len(cfg.Routes) > 0 {
				return usagef("--live checks sources, and this file has only routes; try one with `kubewake routes test NAME`")
			}
			if live {
				return preflight.Check(cmd.Context(), cfg, verdict)
			}
			if err := preflight.CheckOffline(cfg, cmd.ErrOrStderr()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(verdict, in.Path, "is valid")
			return err
		},
	}
	cmd.Flags().BoolVar(&live, "live", false, "also check resources, paths, RBAC and NATS permissions on the servers")
	cmd.Flags().BoolVar(&show, "print", false, "print the configuration with its defaults and variables, credentials hidden")
	return cmd
}
