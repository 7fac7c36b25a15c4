package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/route"
)

func newRoutesCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "routes",
		Short: "Show each route's backlog, last success, error and events set aside",
		Long: `Show each route's backlog, last success, error and events set aside.
It asks NATS alone, so it also works when no process runs the routes, and says so.`,
		Example: `  kubewake routes
  kubewake routes test rollouts --since 1h
  kubewake routes retry rollouts`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return g.withRoutes(cmd, "", routesCommand.show) },
	}
	addOutputFlag(cmd)

	since := time.Now().Add(-time.Hour)
	test := g.routeCommand("test", "Print what a route would have sent, and send nothing", func(d routesCommand, ctx context.Context, name string) error {
		return d.test(ctx, name, since)
	})
	test.Long = test.Short + ".\nIt goes by the config as it is saved, and needs none of the route's files.\n\n" + momentHelp
	addMomentFlag(test, &since, "since", "start at this `TIME` (default 1h)")
	addOutputFlag(test)

	cmd.AddCommand(test,
		g.routeCommand("retry", "Send again the events that a route has set aside, out of order", routesCommand.retry),
		g.routeCommand("discard", "Drop the events that a route has set aside", routesCommand.discard),
		g.routeCommand("forget", "Remove a stopped route's position, and all else that NATS keeps of it", routesCommand.forget))
	return cmd
}

// routeAction is a subcommand's work on the route with a name.
type routeAction func(routesCommand, context.Context, string) error

func (g *globals) routeCommand(verb, short string, action routeAction) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("name one route, as in `%s rollouts`; `kubewake routes` lists them", cmd.CommandPath())
			}
			return nil
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if cfg, err := g.routesConfig(); err == nil && len(args) == 0 {
				for _, r := range cfg.Routes {
					names = append(names, r.Name)
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error { return g.withRoutes(cmd, args[0], action) },
	}
}

func (g *globals) routesConfig() (*config.Config, error) {
	return config.Load(g.input(config.Input{RoutesSuffice: true}))
}

func (g *globals) withRoutes(cmd *cobra.Command, name string, action routeAction) error {
	cfg, err := g.routesConfig()
	if err != nil {
		return err
	}
	return route.WithAdmin(cmd.Context(), cfg, func(admin *route.Admin) error {
		return action(routesCommand{admin, console(cmd)}, cmd.Context(), name)
	})
}
