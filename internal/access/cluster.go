package access

import (
	"context"
	"errors"
	"fmt"
	"sync"

	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube"
)

// ErrOtherCluster means that no API server is known to be that of a cluster in the stream. Another's rights would mean nothing there.
var ErrOtherCluster = errors.New("--auth cluster asks only the stream's own cluster")

// client asks one API server.
type client struct {
	config *rest.Config
	tokens authentication.TokenReviewInterface
	rights authorization.SubjectAccessReviewInterface
}

// contexts holds a client for each of the kubeconfig's contexts that has been used.
type contexts struct {
	mu      sync.Mutex
	clients map[string]*client
}

func (all *contexts) open(cfg config.Kubernetes) (*client, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := all.clients[cfg.Context]; c != nil {
		return c, nil
	}
	rc, err := kube.RESTConfig(cfg)
	if err != nil {
		return nil, err
	}
	tokens, errTokens := authentication.NewForConfig(rc)
	rights, errRights := authorization.NewForConfig(rc)
	if err := errors.Join(errTokens, errRights); err != nil {
		return nil, err
	}
	if all.clients == nil {
		all.clients = map[string]*client{}
	}
	all.clients[cfg.Context] = &client{rc, tokens.TokenReviews(), rights.SubjectAccessReviews()}
	return all.clients[cfg.Context], nil
}

// Check says why a cluster cannot be asked.
func (g *Gate) Check(ctx context.Context, cluster Cluster) error {
	_, err := g.clientOf(ctx, cluster)
	return err
}

// clientOf tries the context that has the cluster's name, and then the usual one. It takes one only if that is the same cluster.
func (g *Gate) clientOf(ctx context.Context, cluster Cluster) (*client, error) {
	return g.clusters.get(ctx, cluster, func(ctx context.Context) (*client, error) {
		if cluster.ID == "" {
			return nil, fmt.Errorf("%w, and the stream does not say which %q is: let its bridge get the namespace kube-system", ErrOtherCluster, cluster.Name)
		}
		var unreachable error
		problem := "the kubeconfig leads to another"
		for i, name := range []string{cluster.Name, g.kubernetes.Context} {
			c, err := g.contexts.open(config.Kubernetes{Kubeconfig: g.kubernetes.Kubeconfig, Context: name})
			if err != nil {
				if i > 0 {
					problem = err.Error()
				}
				continue
			}
			switch id, err := kube.Identity(ctx, c.config); {
			case id == cluster.ID:
				return c, nil
			case err != nil:
				unreachable = err
			case id == "":
				problem = "serve may not get the namespace kube-system, which `kubewake rbac --serve` allows"
			}
		}
		if unreachable != nil {
			return nil, fmt.Errorf("asking the cluster %q: %w", cluster.Name, unreachable)
		}
		return nil, fmt.Errorf("%w, but %s. Choose it with kubernetes.kubeconfig and kubernetes.context, or give it a context named %q", ErrOtherCluster, problem, cluster.Name)
	})
}
