package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/state"
)

func newHistoryCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [SOURCE [NAME]]",
		Short: "Show what changed, and by whom",
		Long: `Show what changed, and by what user and tool: in the last hour, or in all of a named object's life.
It hides snapshots, changes to status alone, objects with a controller and Normal Events, and says how many.
Where the stream did not follow the cluster, it says so. With -o json, each line is a CloudEvent with its changes.

` + queryHelp,
		Example: `  kubewake history -n shop --since 14:00 --until 14:20
  kubewake history deploy shop/web --related
  kubewake history -o json | jq -c '[.subject, .data.managers]'`,
	}
	var query history.Query
	var options history.Options
	g.addQuery(cmd, &query, 0)
	addUserFlag(cmd, &query)
	addMomentFlag(cmd, &options.Since, "since", "start at `TIME`")
	addMomentFlag(cmd, &options.Until, "until", "end at `TIME` instead of now")
	cmd.Flags().BoolVar(&options.All, "all", false, "hide nothing")
	cmd.Flags().BoolVar(&options.Related, "related", false, "add what NAME owns, and the Events about those")
	addArchiveFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(readQuery(&query, args), checkWindow(options.Window, "since", "until")); err != nil {
			return err
		}
		if options.Related && (query.Name == "" || query.Labels != nil) {
			return usagef("--related takes one object and no -l, as in `kubewake history deploy shop/web --related`")
		}
		window := options.Window
		if options.Related {
			window = state.Window{}
		} else if query.Name == "" {
			window.Since = cmp.Or(window.Since, cmp.Or(window.Until, time.Now()).Add(-time.Hour))
		}
		return g.withWindow(cmd, &window, func(s *cli.Session) error { return s.History(cmd.Context(), query, options) })
	}
	return cmd
}
