package main

import (
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/restore"
)

func newRestoreCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [SOURCE... | SOURCE NAME] --at TIME",
		Short: "Put objects back in the cluster as they were at a past time",
		Long: `Put objects back in the cluster as they were at a past time, with your own kubeconfig. It shows a plan, and asks.
It selects as export does, creates what is missing, and replaces what differs. A claim gets its retained volume back.
It never deletes: it prints the command for each object that is newer, or that only a delete could change.
It exits 1 if an object is blocked or a write fails. A finished Job, or a Secret whose values the stream lacks, is only skipped.

` + queryHelp,
		Example: `  kubewake restore -n shop --at 14:00
  kubewake restore deploy shop/web --at 2h --yes
  kubewake restore -n shop --at 14:00 --dry-run`,
	}
	var options cli.RestoreOptions
	readSelection := g.addSelection(cmd, &options.Selection, "go back to the state at `TIME`")
	cobra.CheckErr(cmd.MarkFlagRequired("at"))
	addOutputFlag(cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "show the plan with its diffs, checked by the API server, and write nothing")
	cmd.Flags().BoolVar(&options.Incomplete, "incomplete", false, "restore a state that has a hole, or is from the middle of a deletion")
	cmd.Flags().BoolVar(&options.AnyCluster, "any-cluster", false, "write to a cluster that is not the stream's, or cannot be identified")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := g.readingConfig(cmd, false)
		if err != nil {
			return err
		}
		rest, err := kube.RESTConfig(cfg.Kubernetes)
		if err != nil {
			return err
		}
		if options.Cluster, err = restore.NewCluster(rest); err != nil {
			return err
		}
		if options.KubectlFlags = kubectlFlags(cfg.Kubernetes); !*yes {
			options.Confirm = func(question string) error {
				if in, ok := cmd.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(in.Fd())) {
					return usagef("nothing was written, since there is no terminal to ask on; pass --yes")
				}
				return confirm(cmd, question, "nothing was written")
			}
		}
		return cli.With(cmd.Context(), cfg, reachOf(cmd, fromThen(options.At)), console(cmd), func(s *cli.Session) error {
			if err := readSelection(s, args); err != nil {
				return err
			}
			return s.Restore(cmd.Context(), options)
		})
	}
	return cmd
}

// kubectlFlags keeps a printed command from reaching another cluster than the restore does.
func kubectlFlags(cfg config.Kubernetes) (flags []string) {
	if cfg.Kubeconfig != "" {
		flags = append(flags, "--kubeconfig="+cfg.Kubeconfig)
	}
	if cfg.Context != "" {
		flags = append(flags, "--context="+cfg.Context)
	}
	return flags
}
