package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/state"
)

func newDiffCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [SOURCE [NAME]] --from TIME",
		Short: "Show the net difference between two times",
		Long: `Show the net difference between two times, as a unified diff of YAML.
It hides status, objects with a controller and Events, and says how many.
It exits 1 if there is a difference, or if the state at either time is not known.

` + queryHelp,
		Example: `  kubewake diff -n shop --from 14:00 --to 14:20
  kubewake diff deploy shop/web --from 2h
  kubewake diff --from 1h -o json | jq -c '.differences[] | [.action, .ref.name]'`,
	}
	var query history.Query
	var window state.Window
	g.addQuery(cmd, &query, 0)
	addUserFlag(cmd, &query)
	addMomentFlag(cmd, &window.Since, "from", "compare the state at `TIME`")
	addMomentFlag(cmd, &window.Until, "to", "with that at `TIME` instead of now")
	all := cmd.Flags().Bool("all", false, "hide nothing")
	addArchiveFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if window.Since.IsZero() {
			return usagef("say what to compare with, as in --from 1h or --from 14:00")
		}
		if err := cmp.Or(readQuery(&query, args), checkWindow(window, "from", "to")); err != nil {
			return err
		}
		return g.withWindow(cmd, &window, func(s *cli.Session) error { return s.Diff(cmd.Context(), query, window, *all) })
	}
	return cmd
}
