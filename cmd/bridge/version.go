package main

import (
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version, the commit and the stream format",
		Example:           "  kubewake version\n  kubewake version -o json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cli.Version(console(cmd)) }
	return cmd
}
