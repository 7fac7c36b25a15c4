package main

import (
	"fmt"
	"net"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/serve"
)

func newUICommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the timeline in a browser",
		Long: `Serve the timeline on this machine, and open it in a browser, until stopped.

The address that it prints logs in once. The page shows all that the NATS user may read, and writes nothing.`,
		Example: "  kubewake ui\n  kubewake ui --all-clusters",
		Args:    cobra.NoArgs,
	}
	service := &serve.Service{ParseTime: parsePast}
	addAllClustersFlags(cmd)
	addArchiveFlag(cmd)
	cmd.Flags().StringVar(&service.Listen, "listen", "127.0.0.1:0", "serve on the loopback `ADDRESS`")
	quiet := cmd.Flags().Bool("no-browser", false, "only print the address")
	service.Browse = func(address string) {
		if fmt.Fprintln(cmd.OutOrStdout(), address); *quiet {
			return
		}
		// Some openers return only when the browser is closed.
		go func() {
			if browser.Stdout = cmd.ErrOrStderr(); browser.OpenURL(address) != nil {
				console(cmd).Notice("no browser could be started: open that address in one")
			}
		}()
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if host, _, _ := net.SplitHostPort(service.Listen); !isLoopback(host) {
			return usagef("--listen %q is no loopback address and port, such as 127.0.0.1:7080; for other machines use `kubewake serve`", service.Listen)
		}
		if err := g.configureServing(cmd, service); err != nil {
			return err
		}
		return service.Run(cmd.Context())
	}
	return cmd
}
