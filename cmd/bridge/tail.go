package main

import (
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
)

func init() { commands = append(commands, newTailCommand) }

func newTailCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tail [SOURCE]",
		Short: "Follow the stream's events",
		Long: `Follow the stream's events, from now or from an earlier time, until interrupted.
With -o json, each line is a CloudEvent, and large objects come whole.

` + sourceHelp + "\n" + momentHelp,
		Example: `  kubewake tail
  kubewake tail deploy -n shop --since 10m
  kubewake tail pods --since 14:30 --no-follow --no-snapshots
  kubewake tail -o json | jq -c '{type, subject}'`,
		Args:              sourceArgs(0, 1),
		ValidArgsFunction: g.completeSource,
	}
	var options cli.TailOptions
	addOutputFlag(cmd)
	addNamespaceFlag(cmd, &options.Namespace)
	addMomentFlag(cmd, &options.Since, "since", "start at `TIME` instead of now")
	cmd.Flags().BoolVar(&options.SkipSnapshots, "no-snapshots", false, "leave out snapshots, which are not changes")
	cmd.Flags().BoolVar(&options.NoFollow, "no-follow", false, "exit at the end of the stream; needs --since")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.NoFollow && options.Since.IsZero() {
			return usagef("--no-follow would show nothing; add --since, as in --since 10m")
		}
		options.Source = argument(args, 0)
		err := g.withSession(cmd, func(s *cli.Session) error { return s.Tail(cmd.Context(), options) })
		if cmd.Context().Err() != nil && !options.NoFollow {
			return nil
		}
		return err
	}
	return cmd
}
