package serve

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/kubewake/kubewake/internal/access"
)

// checkClusters refuses to start with another cluster than the stream's. One that is only down is no cause while there is another way in, or for a service.
func (s *Server) checkClusters(ctx context.Context, d *directory) error {
	for _, name := range d.names() {
		if !s.Gate.AsksCluster() {
			break
		}
		err := s.Gate.Check(ctx, d.clusters[name].identity())
		if errors.Is(err, access.ErrOtherCluster) || err != nil && !s.Waits && s.Credentials.token() == "" {
			return err
		} else if err != nil {
			s.Log.Warn("cannot ask the cluster yet, so its tokens are refused", "error", err)
		}
	}
	return nil
}

func (c *cluster) identity() access.Cluster {
	return access.Cluster{Name: c.name, ID: c.bridge.ClusterID}
}

// identify is [Server.clusterOf] for the gate.
func (s *Server) identify(name string) (access.Cluster, error) {
	c, err := s.clusterOf(name)
	if err != nil {
		return access.Cluster{}, err
	}
	return c.identity(), nil
}

func (s *Server) clusterNames() []string {
	if d := s.directory.Load(); d != nil {
		return d.names()
	}
	return nil
}

// admit finds a request's caller. One who asks to be taken for another would get their own rights, and take those for the other's.
func (s *Server) admit(r *http.Request, cluster string) (*access.Caller, error) {
	caller, err := s.Gate.Admit(r.Context(), access.Bearer(r), func() (access.Cluster, error) { return s.identify(cluster) })
	for name := range r.Header {
		if err == nil && caller.Restricted() && strings.HasPrefix(name, "Impersonate-") {
			return nil, forbidden("kubewake impersonates nobody: use that user's own token")
		}
	}
	return caller, err
}

// right returns what the API server would ask of the same request.
func (r *reading) right(t target) access.Right {
	right := access.Right{Verb: "get", Resource: t.id, Subresource: t.subresource, Namespace: t.namespace, Name: t.name}
	switch {
	case r.options.Watch:
		right.Verb = "watch"
	case t.name == "":
		right.Verb = "list"
	}
	if t.id.GroupResource() == coreNamespaces.GroupResource() && t.namespace == "" {
		right.Namespace = t.name
	}
	if selector := r.options.FieldSelector; t.name == "" && selector != nil {
		right.Name, _ = selector.RequiresExactMatch("metadata.name")
	}
	return right
}
