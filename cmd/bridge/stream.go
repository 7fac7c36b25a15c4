package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/cli/inspect"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/config"
)

const sourceHelp = `SOURCE is a source's name, or its resource as kubectl takes it: deployments.apps, deployment, deploy.`

// withStream loads the config and opens its stream.
func (g *globals) withStream(ctx context.Context, use func(*inspect.Stream) error) error {
	cfg, err := config.Load(g.input())
	if err != nil {
		return err
	}
	return inspect.With(ctx, cfg, use)
}

// withSource also finds the token of the source in the first argument, if there is one.
func (g *globals) withSource(ctx context.Context, args []string, use func(stream *inspect.Stream, source string) error) error {
	return g.withStream(ctx, func(stream *inspect.Stream) error {
		source, err := stream.Source(ctx, argument(args, 0))
		if err != nil {
			return err
		}
		return use(stream, source)
	})
}

func argument(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

// sourceArgs takes from least to most arguments. An empty one, as from an unset variable, would mean everything.
func sourceArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		for _, arg := range args {
			if arg == "" {
				return fmt.Errorf("an argument is empty; use %s", cmd.UseLine())
			}
		}
		if len(args) < least {
			return fmt.Errorf("name a source, as in `%s pods`; `kubewake status` lists them", cmd.CommandPath())
		} else if len(args) > most {
			return fmt.Errorf("unexpected argument %q; use %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

// completeSource offers the stream's sources, or nothing if NATS does not answer soon.
func (g *globals) completeSource(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	var names []string
	if len(args) == 0 {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		_ = g.withStream(ctx, func(stream *inspect.Stream) error {
			tokens, err := stream.Sources(ctx)
			for _, name := range inspect.Names(tokens) {
				if strings.HasPrefix(name, typed) {
					names = append(names, render.Text(name))
				}
			}
			return err
		})
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// addNamespaceFlag gives cmd -n, and kubectl's -A for those who type it by habit.
func addNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "", "only objects in this `NAMESPACE`")
	cmd.Flags().BoolP("all-namespaces", "A", false, "")
	cobra.CheckErr(cmd.Flags().MarkHidden("all-namespaces"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", cobra.NoFileCompletions))
}

// notices returns a function that writes remarks apart from the output.
func notices(cmd *cobra.Command) func(string) {
	stderr := render.NewScreen(cmd.ErrOrStderr())
	return func(text string) { stderr.Say("kubewake: " + text) }
}

func ago(now, then time.Time) string { return duration.HumanDuration(max(0, now.Sub(then))) + " ago" }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func objectName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return namespace + "/" + name
}
