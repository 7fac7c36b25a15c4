package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/serve"
)

func newServeCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [flags] [-- COMMAND [ARG...]]",
		Short: "Serve the Kubernetes API from the stream, for kubectl, k9s and informers",
		Long: `Answer get, list and watch as a Kubernetes API server does, now or at a past time. Its page is under /ui/.

With a COMMAND, it runs that with KUBECONFIG set, on a free port, and exits with its status.
Otherwise it serves until it is stopped. Each cluster of the stream is under /clusters/NAME,
and its past under /clusters/NAME/at/TIME. Whoever has the token sees all that the NATS user may read.
With --auth cluster, callers bring their Kubernetes tokens, and see what those may see.

` + momentHelp,
		Example: `  kubewake serve --at 14:05 -- kubectl get pods -n shop -o wide
  kubewake serve --at 2h -- k9s
  kubewake serve --write-kubeconfig ~/.kube/wake`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; put -- before a command, as in `%s -- kubectl get pods`", args[0], cmd.CommandPath())
			}
			return nil
		},
	}
	service := &serve.Service{ParseTime: parsePast}
	flags := cmd.Flags()
	addAllClustersFlags(cmd)
	addArchiveFlag(cmd)
	addMomentFlag(cmd, &service.At, "at", "the state at `TIME` instead of now")
	flags.StringVar(&service.Listen, "listen", "127.0.0.1:7443", "serve on `ADDRESS`; beyond loopback, that needs --tls-cert, --tls-key, and --token-file or --auth cluster")
	flags.StringVar(&service.Kubeconfig, "write-kubeconfig", "", "once ready, write a kubeconfig with a context for each cluster to `FILE`")
	flags.StringVar(&service.CertFile, "tls-cert", "", "use the PEM certificate in `FILE` instead of a fresh one")
	flags.StringVar(&service.KeyFile, "tls-key", "", "the certificate's PEM key is in `FILE`")
	flags.StringVar(&service.TokenFile, "token-file", "", "ask clients for the bearer token in `FILE` instead of a fresh one")
	auth := flags.String("auth", "token", "who may read: `MODE` is token, for the one shared token, or cluster, for each caller's own rights")
	flags.StringVar(&service.Audience, "audience", "", "with --auth cluster, take only tokens that are meant for `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if service.AskCluster = *auth == "cluster"; !service.AskCluster && *auth != "token" {
			return usagef("--auth %q is neither token nor cluster", *auth)
		}
		if len(args) > 0 && !flags.Changed("listen") {
			service.Listen = "127.0.0.1:0"
		}
		if err := checkServing(service); err != nil {
			return err
		}
		if err := g.configureServing(cmd, service); err != nil {
			return err
		}
		if len(args) == 0 {
			return service.Run(cmd.Context())
		}
		return serveFor(cmd, service, args)
	}
	return cmd
}

func (g *globals) configureServing(cmd *cobra.Command, s *serve.Service) (err error) {
	if s.Config, err = config.Load(g.input(config.Input{Reading: true, EveryCluster: true})); err != nil {
		return err
	}
	s.Alone, s.Log = cmd.Flags().Changed(archiveFlag), telemetry.NewLogger(s.Config.Log, cmd.ErrOrStderr())
	return chooseStream(cmd, s.Config, allClusters(cmd))
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func checkServing(s *serve.Service) error {
	host, _, err := net.SplitHostPort(s.Listen)
	switch {
	case err != nil:
		return usagef("--listen %q is no host and port, such as 127.0.0.1:7443", s.Listen)
	case (s.CertFile == "") != (s.KeyFile == ""):
		return usagef("give both --tls-cert and --tls-key, or neither")
	case !isLoopback(host) && (s.CertFile == "" || s.TokenFile == "" && !s.AskCluster):
		return usagef("--listen %s reaches beyond this machine, which needs --tls-cert, --tls-key and --token-file, or --auth cluster in place of the last", s.Listen)
	case s.Audience != "" && !s.AskCluster, len(strings.Fields(s.Audience)) > 1:
		return usagef("--audience takes one name, and needs --auth cluster")
	case s.Kubeconfig == "":
		return nil
	}
	if err := serve.CheckKubeconfigPath(s.Kubeconfig); err != nil {
		return usagef("--write-kubeconfig: %w", err)
	}
	return nil
}

// exitStatusError ends the program with the status of a command that it ran, which has printed its own errors.
type exitStatusError int

func (e exitStatusError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// serveFor serves for as long as a command runs.
func serveFor(cmd *cobra.Command, service *serve.Service, args []string) error {
	child := exec.Command(args[0], args[1:]...)
	if child.Err != nil {
		return child.Err
	}
	child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	// The command owns the terminal, so nothing is logged. It learns of problems through the API's errors and warnings.
	service.Log = slog.New(slog.DiscardHandler)
	ctx, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer cancel()
	keepServing := context.AfterFunc(cmd.Context(), cancel)
	service.Client = func(env []string) error {
		keepServing()
		child.Env = append(os.Environ(), env...)
		return runInForeground(child)
	}
	if err := service.Run(ctx); err != nil || child.Process != nil {
		return err
	}
	return cmd.Context().Err()
}

// runInForeground runs a command and passes signals on to it, as a shell does.
func runInForeground(child *exec.Cmd) error {
	signals := make(chan os.Signal, 1)
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- child.Wait() }()
	for {
		select {
		case sig := <-signals:
			// A terminal has sent its interrupt to the command too.
			if sig != os.Interrupt || !term.IsTerminal(int(os.Stdin.Fd())) {
				_ = child.Process.Signal(sig) // It fails only if the command has ended.
			}
		case err := <-done:
			exit, exited := errors.AsType[*exec.ExitError](err)
			if !exited {
				return err
			}
			if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return exitStatusError(128 + int(status.Signal()))
			}
			return exitStatusError(exit.ExitCode())
		}
	}
}
