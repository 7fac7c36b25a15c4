package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/archive"
	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/state"
)

const archiveFlag = "archive"

// addArchiveFlag lets a command read an archive alone.
func addArchiveFlag(cmd *cobra.Command) {
	cmd.Flags().String(archiveFlag, "", "read only the archive at `URL`, with no NATS: s3://bucket/folder or file:///path")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(archiveFlag, cobra.NoFileCompletions))
}

func reachOf(cmd *cobra.Command, window *state.Window) cli.Reach {
	return cli.Reach{Window: window, Alone: cmd.Flags().Changed(archiveFlag) && window != nil}
}

func newArchiveCommand(g *globals) *cobra.Command {
	finish := func(cmd *cobra.Command, use func(context.Context, *archive.Archive, cli.Console) error) *cobra.Command {
		addArchiveFlag(cmd)
		addOutputFlag(cmd)
		cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			cfg, err := g.readingConfig(cmd, false)
			if err != nil {
				return err
			}
			if cfg.Archive.URL == "" {
				return usagef("the config has no archive.url; set it, or name an archive with --archive URL")
			}
			a, err := archive.Find(cmd.Context(), cfg.Archive, cfg.Cluster)
			if err != nil {
				return err
			}
			return use(cmd.Context(), a, console(cmd))
		}
		return cmd
	}
	cmd := finish(&cobra.Command{
		Use:     "archive",
		Short:   "Show the archive's span, size, lag and holes",
		Long:    "Show the archive's span, size, lag and holes. It asks the bucket alone.",
		Example: "  kubewake archive\n  kubewake archive --archive s3://bucket/kubewake -o json",
	}, cli.Archive)
	cmd.AddCommand(finish(&cobra.Command{
		Use:     "verify",
		Short:   "Check every file of the archive",
		Long:    "Check every file of the archive against its manifest, and the feeds' counts and digests. It exits 1 on any damage.",
		Example: "  kubewake archive verify",
	}, cli.VerifyArchive))
	return cmd
}
