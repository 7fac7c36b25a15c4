package main

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/internal/attribution"
	"github.com/kubewake/kubewake/internal/cli"
	"github.com/kubewake/kubewake/internal/config"
)

func newAttributionCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "attribution",
		Short: "Print the webhook configuration by which the bridge learns who makes each change",
		Long: `Print the ValidatingWebhookConfiguration for the config's attribution and sources, as YAML.
The webhook always allows, and fails open. The output has its token, so keep it out of git.
Apply it again when the sources change.`,
		Example: "  kubewake attribution | kubectl apply -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(g.input(config.Input{NeedSources: true}))
			if err != nil {
				return err
			}
			if cfg.Attribution.Listen == "" {
				return usagef("attribution is off; set attribution.listen, service or url, certFile, keyFile and tokenFile")
			}
			known, err := cli.KnownResources(cmd.Context(), cfg, console(cmd))
			if err != nil {
				return err
			}
			webhooks, err := attribution.Configuration(cfg, known)
			if err != nil {
				return err
			}
			text, err := yaml.Marshal(webhooks)
			if err == nil {
				_, err = cmd.OutOrStdout().Write(text)
			}
			return err
		},
	}
}
