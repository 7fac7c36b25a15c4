package main

import "testing"

func TestEveryCommandHasAGroupInHelp(t *testing.T) {
	for _, cmd := range newRootCommand().Commands() {
		if cmd.GroupID == "" && cmd.Name() != "version" {
			t.Errorf("%s is in none of the groups", cmd.Name())
		}
	}
}
