package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
)

func newTailCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail [SOURCE [NAME]]",
		Short: "Follow the stream's events",
		Long: `Follow the stream's events, from now or from an earlier time, until interrupted.
With -o json, each line is a CloudEvent, and large objects come whole.

` + queryHelp,
		Example: `  kubewake tail
  kubewake tail deploy -n shop --since 10m
  kubewake tail pods -l app=web --since 14:30 --until 14:35 --no-snapshots
  kubewake tail -o json | jq -c '{type, subject}'`,
	}
	var query history.Query
	var options history.TailOptions
	g.addQuery(cmd, &query, 0)
	addUserFlag(cmd, &query)
	addMomentFlag(cmd, &options.Since, "since", "start at `TIME` instead of now")
	addMomentFlag(cmd, &options.Until, "until", "exit at `TIME`; needs --since")
	cmd.Flags().BoolVar(&options.SkipSnapshots, "no-snapshots", false, "leave out snapshots, which are not changes")
	cmd.Flags().BoolVar(&options.NoFollow, "no-follow", false, "exit at the end of the stream; needs --since")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.NoFollow && options.Since.IsZero() {
			return usagef("--no-follow would show nothing; add --since, as in --since 10m")
		}
		if !options.Until.IsZero() && options.Since.IsZero() {
			return usagef("--until would show nothing; add --since, as in --since 10m")
		}
		if err := cmp.Or(readQuery(&query, args), checkWindow(options.Window, "since", "until")); err != nil {
			return err
		}
		err := g.withSession(cmd, func(s *cli.Session) error { return s.Tail(cmd.Context(), query, options) })
		if cmd.Context().Err() != nil && options.Follows() {
			return nil
		}
		return err
	}
	return cmd
}
