package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/render"
)

// outputFlag is -o.
type outputFlag struct {
	format  string
	formats []string
}

// addOutputFlag gives cmd a -o that takes text, json and any more formats.
func addOutputFlag(cmd *cobra.Command, more ...cli.Format) {
	o := &outputFlag{format: string(cli.Text)}
	for _, format := range append([]cli.Format{cli.Text, cli.JSON}, more...) {
		o.formats = append(o.formats, string(format))
	}
	cmd.Flags().VarP(o, "output", "o", "print as `FORMAT`: "+strings.Join(o.formats, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp)))
}

func (o *outputFlag) String() string { return o.format }

func (*outputFlag) Type() string { return "string" }

func (o *outputFlag) Set(format string) error {
	format = strings.ToLower(format)
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

// console returns a command's outputs, with the format that -o chose.
func console(cmd *cobra.Command) cli.Console {
	c := cli.Console{Out: render.NewScreen(cmd.OutOrStdout()), Err: render.NewScreen(cmd.ErrOrStderr()), Format: cli.Text}
	if output := cmd.Flags().Lookup("output"); output != nil {
		c.Format = cli.Format(output.Value.String())
	}
	return c
}
