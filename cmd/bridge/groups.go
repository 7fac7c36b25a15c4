package main

import (
	"slices"

	"github.com/spf13/cobra"
)

// groups are the headings of --help. cobra lists the commands that are in none after them.
var groups = []struct {
	title    string
	commands []string
}{
	{"Record a cluster:", []string{"run", "validate", "rbac"}},
	{"Read what was recorded:", []string{"get", "tail", "history", "diff", "export"}},
	{"Pass it on to other programs:", []string{"serve", "deliver", "routes"}},
	{"Check and mend:", []string{"status", "verify", "resync"}},
	{"Join many clusters:", []string{"fleet"}},
}

func groupCommands(root *cobra.Command) {
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
}
