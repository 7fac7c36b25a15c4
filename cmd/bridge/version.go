package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

func init() { commands = append(commands, newVersionCommand) }

func newVersionCommand(*globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "version",
		Short:             "Print the version, the commit and the stream format",
		Example:           "  kubewake version\n  kubewake version -o json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := struct {
			Version      string `json:"version"`
			Commit       string `json:"commit"`
			StreamFormat int    `json:"streamFormat"`
		}{version.Version(), version.Commit(), version.StreamFormat}
		if output.json() {
			return render.JSON(cmd.OutOrStdout(), build)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "kubewake %s, commit %s, stream format %d\n", build.Version, build.Commit, build.StreamFormat)
		return err
	}
	return cmd
}
