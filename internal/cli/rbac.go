package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/kube/rbac"
	"github.com/kubewake/kubewake/internal/render"
)

// RBAC prints the least roles that a config needs, bound to an account.
func RBAC(ctx context.Context, cfg *config.Config, account rbac.Account, console Console) error {
	known, err := KnownResources(ctx, cfg, console)
	if err != nil {
		return err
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
		fmt.Fprintln(console.Err, "note:", render.Lines(note))
	}
	_, err = console.Out.Write(roles)
	return err
}

// KnownResources returns those of the cluster, or if that cannot be asked the built-in ones.
func KnownResources(ctx context.Context, cfg *config.Config, console Console) (*catalog.Catalog, error) {
	known, err := discoverResources(ctx, cfg.Kubernetes)
	if err == nil || ctx.Err() != nil {
		return known, ctx.Err()
	}
	if !errors.Is(err, kube.ErrNoCluster) {
		fmt.Fprintln(console.Err, "note: only built-in resources are known:", render.Lines(err.Error()))
	}
	return catalog.BuiltIn(), nil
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
