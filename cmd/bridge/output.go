package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const (
	formatText = "text"
	formatJSON = "json"
	formatYAML = "yaml"
)

// outputFlag is -o.
type outputFlag struct {
	format  string
	formats []string
}

// addOutputFlag gives cmd a -o that takes text, json and any more formats.
func addOutputFlag(cmd *cobra.Command, more ...string) *outputFlag {
	o := &outputFlag{format: formatText, formats: append([]string{formatText, formatJSON}, more...)}
	cmd.Flags().VarP(o, "output", "o", "print as `FORMAT`: "+strings.Join(o.formats, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp)))
	return o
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

func (o *outputFlag) json() bool { return o.format == formatJSON }
