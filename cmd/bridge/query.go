package main

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/state"
)

const queryHelp = sourceHelp + "\nNAME is an object's name, or NAMESPACE/NAME.\n" + momentHelp

// addQuery gives cmd the arguments SOURCE and NAME, of which minArgs are required, and the flags that go with them.
func (g *globals) addQuery(cmd *cobra.Command, query *history.Query, minArgs int, moreFormats ...cli.Format) {
	cmd.Args, cmd.ValidArgsFunction = sourceArgs(minArgs, 2), g.completeSource
	addOutputFlag(cmd, moreFormats...)
	addQueryFlags(cmd, query)
	addAllClustersFlags(cmd)
}

// addQueryFlags gives cmd -n and -l, and kubectl's -A for those who type it by habit.
func addQueryFlags(cmd *cobra.Command, query *history.Query) {
	cmd.Flags().StringVarP(&query.Namespace, "namespace", "n", "", "only objects in this `NAMESPACE`")
	cmd.Flags().BoolP("all-namespaces", "A", false, "")
	cobra.CheckErr(cmd.Flags().MarkHidden("all-namespaces"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("namespace", cobra.NoFileCompletions))
	cmd.Flags().FuncP("selector", "l", "only objects with these `LABELS`, as kubectl takes them: app=web,tier!=db", func(text string) (err error) {
		query.Labels, err = labels.Parse(text)
		return err
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("selector", cobra.NoFileCompletions))
}

// readQuery takes SOURCE and NAME from the arguments.
func readQuery(query *history.Query, args []string) error {
	query.Source = argument(args, 0)
	return readName(query, argument(args, 1))
}

func readName(query *history.Query, typed string) error {
	query.Name = typed
	if namespace, name, ok := strings.Cut(typed, "/"); ok {
		if name == "" || cmp.Or(query.Namespace, namespace) != namespace {
			return usagef("give the object as NAMESPACE/NAME, or as NAME with -n NAMESPACE")
		}
		query.Namespace, query.Name = namespace, name
	}
	return nil
}

// checkWindow spells out both times, because a time of day that is still to come means yesterday's.
func checkWindow(window state.Window, start, end string) error {
	if !window.Until.IsZero() && window.Until.Before(window.Since) {
		return usagef("--%s (%s) is before --%s (%s); leave it out to go up to now",
			end, window.Until.Local().Format(time.DateTime), start, window.Since.Local().Format(time.DateTime))
	}
	return nil
}

// addUserFlag gives cmd --user.
func addUserFlag(cmd *cobra.Command, query *history.Query) {
	cmd.Flags().StringVar(&query.User, "user", "", "only what the user of this `NAME` changed; needs attribution")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("user", cobra.NoFileCompletions))
}
