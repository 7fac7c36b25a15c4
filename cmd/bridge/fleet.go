package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/natsconn"
	"github.com/kubewake/kubewake/internal/fleet"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
)

func newFleetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Join the streams of many clusters in a hub, and look after it",
		Long: `Join the streams of many clusters in a hub stream, and look after it.
Run these commands against the hub's NATS server. They never change a cluster's own stream.`,
		Example: `  kubewake fleet add east
  kubewake fleet add west --domain west    # its bridge writes to a leaf node
  kubewake fleet status
  kubewake get deploy --all-clusters`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().String(hubFlag, fleet.DefaultHub, "the hub's `STREAM`")
	cmd.AddCommand(g.fleetAdd(), g.fleetStatus(), g.fleetRepair(), g.fleetRemove())
	return cmd
}

func (g *globals) fleetAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add CLUSTER",
		Short: "Add a cluster's stream to the hub, which is made if need be",
		Long: `Add a cluster's stream to the hub, which is made if need be, and wait until its history is copied.
It is safe to repeat. It takes over a hub that was made by hand, and mends the settings that would lose objects.`,
		Example: "  kubewake fleet add east\n  kubewake fleet add west --domain west",
		Args:    clusterArg, ValidArgsFunction: cobra.NoFileCompletions,
	}
	var options fleet.AddOptions
	addNATSNameFlag(cmd, &options.Domain, "domain", "the JetStream `DOMAIN` of the leaf node that has the cluster's stream")
	addNATSNameFlag(cmd, &options.Stream, "stream", "the cluster's `STREAM`, if that is not KUBEWAKE_<cluster>")
	cmd.Flags().IntVar(&options.Replicas, "replicas", 0, "give the hub `N` replicas; a new one has 1")
	addWaitFlag(cmd, &options.Wait)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("replicas") && (options.Replicas < 1 || options.Replicas > 5) {
			return usagef("--replicas must be from 1 to 5")
		}
		return g.withFleet(cmd, func(f *fleet.Fleet) error { return f.Add(cmd.Context(), args[0], options) })
	}
	return cmd
}

func (g *globals) fleetStatus() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show each cluster's writer, objects and lag, and each problem with its fix",
		Example: "  kubewake fleet status\n  kubewake fleet status --check > /dev/null || echo unhealthy",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	addOutputFlag(cmd)
	check := cmd.Flags().Bool("check", false, "exit 1 if the hub or a cluster has a problem")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return g.withFleet(cmd, func(f *fleet.Fleet) error { return cli.FleetStatus(cmd.Context(), f, console(cmd), *check) })
	}
	return cmd
}

func (g *globals) fleetRepair() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair CLUSTER",
		Short: "Have the hub copy a cluster's stream again, as when its source is stalled",
		Long: `Take a cluster's source out of the hub, drop the hub's messages of it, and put the source back.
The hub then has as much of the cluster's history as the cluster's own stream. Routes do not send again what they have sent.`,
		Args: clusterArg, ValidArgsFunction: cobra.NoFileCompletions,
	}
	var wait time.Duration
	addWaitFlag(cmd, &wait)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.withFleet(cmd, func(f *fleet.Fleet) error { return f.Repair(cmd.Context(), args[0], wait) })
	}
	return cmd
}

func (g *globals) fleetRemove() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove CLUSTER",
		Short: "Take a cluster and its messages out of the hub",
		Long: `Take a cluster and its messages out of the hub, after asking. The cluster's own stream stays as it is.
Running Mirrors, Reconcilers and Postgres routes drop the cluster's objects about 15 seconds later.`,
		Args: clusterArg, ValidArgsFunction: cobra.NoFileCompletions,
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.withFleet(cmd, func(f *fleet.Fleet) error {
			return f.Remove(cmd.Context(), args[0], func(question string) error {
				if *yes {
					return nil
				}
				return confirm(cmd, question, "nothing was removed")
			})
		})
	}
	return cmd
}

func (g *globals) withFleet(cmd *cobra.Command, use func(*fleet.Fleet) error) error {
	cfg, err := g.readingConfig(cmd, true)
	if err != nil {
		return err
	}
	out := console(cmd)
	return natsconn.WithStream(cmd.Context(), cfg.NATS, func(hub *jslog.Stream) error {
		return use(&fleet.Fleet{Stream: hub, Hub: out.Reader(hub, log.Selection{Prefix: cfg.NATS.SubjectPrefix}), Say: out.Out.Say, Notice: out.Notice})
	})
}

func clusterArg(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("name one cluster, as in `%s east`", cmd.CommandPath())
	}
	if _, err := config.ParseToken(args[0]); err != nil {
		return fmt.Errorf("CLUSTER: %w", err)
	}
	return nil
}

func addNATSNameFlag(cmd *cobra.Command, name *string, flag, usage string) {
	cmd.Flags().Func(flag, usage, func(text string) error {
		*name = text
		return config.CheckNATSName(text)
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.NoFileCompletions))
}

func addWaitFlag(cmd *cobra.Command, wait *time.Duration) {
	cmd.Flags().DurationVar(wait, "wait", time.Minute, "how long to wait for the hub to copy the cluster's history")
}

// confirm asks on standard error, and returns nil for a yes on standard input.
func confirm(cmd *cobra.Command, question, otherwise string) error {
	fmt.Fprint(cmd.ErrOrStderr(), question+" [y/N] ")
	answer := make(chan string, 1)
	// A read of standard input cannot be interrupted. After a signal, this goroutine ends with the process.
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answer <- line
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case line := <-answer:
		if !strings.HasSuffix(line, "\n") {
			fmt.Fprintln(cmd.ErrOrStderr())
		}
		if word := strings.ToLower(strings.TrimSpace(line)); word != "y" && word != "yes" {
			return errors.New(otherwise + "; answer y, or pass --yes")
		}
		return nil
	}
}
