package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/rbac"
)

func newRBACCommand(g *globals) *cobra.Command {
	var serviceAccount string
	var serve bool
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
			if serve {
				roles, err := rbac.Serve.YAML("serve", account)
				fmt.Fprintf(cmd.OutOrStdout(), "%s", roles)
				return err
			}
			cfg, err := config.Load(g.input(config.Input{NeedSources: true}))
			if err != nil {
				return err
			}
			return cli.RBAC(cmd.Context(), cfg, account, console(cmd))
		},
	}
	cmd.Flags().StringVar(&serviceAccount, "service-account", "", "bind the roles to the ServiceAccount `NAMESPACE:NAME`")
	cmd.Flags().BoolVar(&serve, "serve", false, "print instead the role of serve --auth cluster, which needs an account of its own")
	cobra.CheckErr(cmd.MarkFlagRequired("service-account"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("service-account", cobra.NoFileCompletions))
	return cmd
}
