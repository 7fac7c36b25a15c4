package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/kube/rbac"
)

func init() { commands = append(commands, newRBACCommand) }

func newRBACCommand(g *globals) *cobra.Command {
	var serviceAccount string
	cmd := &cobra.Command{
		Use:   "rbac --service-account NAMESPACE:NAME",
		Short: "Print the least roles that the config needs, and their bindings",
		Long: `Print the least roles that the config needs, and their bindings, as YAML.

Resource names are looked up in the current cluster. With no cluster, built-in resources are
known by any of their names, and a custom one must be written as <plural>.<group>.`,
		Example: "  kubewake rbac --service-account kubewake:kubewake | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			account, err := rbac.ParseAccount(serviceAccount)
			if err != nil {
				return usagef("--service-account: %w", err)
			}
			input := g.input()
			input.NeedSources = true
			cfg, err := config.Load(input)
			if err != nil {
				return err
			}
			known, err := discoverResources(cmd.Context(), cfg.Kubernetes)
			if err != nil {
				if cmd.Context().Err() != nil {
					return cmd.Context().Err()
				}
				if !errors.Is(err, kube.ErrNoCluster) {
					fmt.Fprintln(cmd.ErrOrStderr(), "note: only built-in resources are known:", render.Lines(err.Error()))
				}
				known = rbac.BuiltIn()
			}
			needs, err := rbac.For(cfg, known, account.Namespace)
			if err != nil {
				return err
			}
			roles, err := needs.YAML(cfg.Cluster, account)
			if err != nil {
				return err
			}
			// The comments in the YAML are never seen when it is piped to kubectl.
			for _, note := range needs.Notes {
				fmt.Fprintln(cmd.ErrOrStderr(), "note:", render.Lines(note))
			}
			_, err = cmd.OutOrStdout().Write(roles)
			return err
		},
	}
	cmd.Flags().StringVar(&serviceAccount, "service-account", "", "bind the roles to the ServiceAccount `NAMESPACE:NAME`")
	cobra.CheckErr(cmd.MarkFlagRequired("service-account"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("service-account", cobra.NoFileCompletions))
	return cmd
}

func discoverResources(ctx context.Context, cfg config.Kubernetes) (*catalog.Catalog, error) {
	rc, err := kube.RESTConfig(cfg)
	if err != nil {
		return nil, err
	}
	reader, err := catalog.NewReader(rc, 0)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return reader.Read(ctx)
}
