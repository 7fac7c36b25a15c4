package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/version"
	"github.com/kubewake/kubewake/internal/render"
)

const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// globals holds the flags that every command takes.
type globals struct {
	flags      *pflag.FlagSet
	configPath string
}

// input adds the global flags to what a command needs of the config.
func (g *globals) input(in config.Input) config.Input {
	in.Path, in.PathGiven, in.Flags = g.configPath, g.flags.Changed("config"), g.flags
	return in
}

// usageError is a mistake on the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usagef makes an error that exits 2. What cobra refuses before RunE needs no wrapping.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubewake",
		Short: "The Kubernetes watch API as a durable, ordered event log on NATS JetStream",
		Long: `kubewake turns the Kubernetes watch API into a durable, ordered event log on NATS JetStream.

Exit status: 0 fine, 1 failed or differs, 2 bad usage or config.`,
		Example: `  kubewake run pods deployments.apps    # publish, with an embedded NATS server
  kubewake tail                         # in another terminal: follow the events
  kubewake status`,
		Version:       version.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	g := &globals{flags: root.PersistentFlags()}
	root.PersistentFlags().StringVarP(&g.configPath, "config", "c", config.DefaultPath, "read the configuration from `FILE`")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))
	config.AddFlags(root.PersistentFlags())
	addGroup(root, "Record a cluster:", newRunCommand(g), newValidateCommand(g), newRBACCommand(g), newAttributionCommand(g))
	addGroup(root, "Read what was recorded:", newGetCommand(g), newTailCommand(g), newHistoryCommand(g), newDiffCommand(g), newBlameCommand(g), newExportCommand(g), newUICommand(g))
	addGroup(root, "Pass it on to other programs:", newServeCommand(g), newDeliverCommand(g), newRoutesCommand(g))
	addGroup(root, "Check and mend:", newRestoreCommand(g), newStatusCommand(g), newVerifyCommand(g), newResyncCommand(g), newArchiveCommand(g))
	addGroup(root, "Join many clusters:", newFleetCommand(g))
	root.AddCommand(newVersionCommand())
	return root
}

// addGroup adds commands under a heading of --help.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addBuiltins(root)
	started := false
	markStarted(root, &started)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if status, ok := errors.AsType[exitStatusError](err); ok {
		return int(status)
	}
	if errors.Is(err, cli.ErrReported) {
		return exitFailed
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintln(stderr, "kubewake:", render.Lines(strings.TrimSpace(err.Error())))
	switch {
	case errors.As(err, new(*config.Error)):
		return exitUsage
	case !started, errors.As(err, &usageError{}):
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// addBuiltins adds help and completion. Left alone, they exit 0 on a word that they do not know.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

// markStarted tells a command's own errors from cobra's, which have no type: all of those come before RunE.
func markStarted(cmd *cobra.Command, started *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		markStarted(sub, started)
	}
}
