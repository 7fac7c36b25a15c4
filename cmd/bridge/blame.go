package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/state"
)

func newBlameCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "blame SOURCE NAME",
		Short: "Show an object with who last set each field, and when",
		Long: `Show an object with who last set each field, and when. Users need attribution, and tools a source with changes: true.
A ^ marks what is older than the stream. A Secret's values are masked.
` + queryHelp,
		Example: `  kubewake blame deploy shop/web
  kubewake blame cm flags -n shop --at 14:00 -o json`,
		Args: sourceArgs(1, 2), ValidArgsFunction: g.completeSource,
	}
	var query history.Query
	var at time.Time
	cmd.Flags().StringVarP(&query.Namespace, "namespace", "n", "", "the object's `NAMESPACE`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", cobra.NoFileCompletions))
	addMomentFlag(cmd, &at, "at", "the object at `TIME` instead of now")
	addOutputFlag(cmd)
	addHubFlag(cmd)
	addArchiveFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := readQuery(&query, args); err != nil {
			return err
		}
		if query.Name == "" {
			return usagef("name one object, as in `kubewake blame deploy shop/web`")
		}
		return g.withWindow(cmd, &state.Window{Until: at}, func(s *cli.Session) error { return s.Blame(cmd.Context(), query, at) })
	}
	return cmd
}
