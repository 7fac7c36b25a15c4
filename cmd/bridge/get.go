package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
)

func init() { commands = append(commands, newGetCommand) }

func newGetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get SOURCE [NAME]",
		Short: "Show objects as the stream has them, now or in the past",
		Long: `Show objects as the stream has them, now or at a past time. It asks NATS alone.
If retention makes the answer incomplete, it shows what is left, says so and exits 1.

` + sourceHelp + "\nNAME is an object's name, or NAMESPACE/NAME.\n" + momentHelp,
		Example: `  kubewake get pods -n shop
  kubewake get deploy shop/web --at 2h -o yaml
  kubewake get nodes --at 14:30 -o json | jq -r '.objects[].ref.name'`,
		Args:              sourceArgs(1, 2),
		ValidArgsFunction: g.completeSource,
	}
	var query cli.Query
	addOutputFlag(cmd, cli.YAML)
	addNamespaceFlag(cmd, &query.Namespace)
	addMomentFlag(cmd, &query.At, "at", "the state at `TIME` instead of now")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query.Source, query.Name = args[0], argument(args, 1)
		if namespace, name, ok := strings.Cut(query.Name, "/"); ok {
			if name == "" || cmp.Or(query.Namespace, namespace) != namespace {
				return usagef("give the object as NAMESPACE/NAME, or as NAME with -n NAMESPACE")
			}
			query.Namespace, query.Name = namespace, name
		}
		return g.withSession(cmd, func(s *cli.Session) error { return s.Get(cmd.Context(), query) })
	}
	return cmd
}
