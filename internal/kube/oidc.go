package kube

import (
	"log/slog"
	"sync"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Registers the kubeconfig's oidc auth provider, as kubectl does.
	"k8s.io/client-go/rest"
)

// tokenSaver writes refreshed tokens back to the kubeconfig, if it can. The oidc provider throws away
// tokens that it could not save, so a kubeconfig that is mounted read-only would work only until its token expires.
type tokenSaver struct {
	kubeconfig rest.AuthProviderConfigPersister
	warnOnce   sync.Once
}

func (s *tokenSaver) Persist(tokens map[string]string) error {
	if err := s.kubeconfig.Persist(tokens); err != nil {
		s.warnOnce.Do(func() {
			slog.Warn("refreshed tokens cannot be saved in the kubeconfig, so a restart needs the refresh token there to be still valid", "error", err)
		})
	}
	return nil
}
