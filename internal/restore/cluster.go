package restore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/kube"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/manifest"
)

const (
	// requestTimeout is longer than the 30 s that an admission webhook may take.
	requestTimeout = 40 * time.Second
	requestsAtOnce = 8
)

// Cluster is the API server that a restore writes to.
type Cluster struct {
	config *rest.Config
	client dynamic.Interface
	// kinds has the resource of each kind, in its preferred version.
	kinds map[string]catalog.Resource
}

// NewCluster makes no request.
func NewCluster(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	// A warning from an admission webhook can quote a Secret.
	config.Timeout, config.WarningHandlerWithContext = requestTimeout, rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	return &Cluster{config: config, client: client, kinds: map[string]catalog.Resource{}}, err
}

// Mismatch says why this may not be the cluster with an ID, or returns "".
func (c *Cluster) Mismatch(ctx context.Context, want string) (string, error) {
	switch got, err := kube.Identity(ctx, c.config); {
	case err != nil:
		return "", fmt.Errorf("cannot ask the API server; check --kubeconfig and --context: %w", err)
	case want == "":
		return "the stream does not say which cluster it is of, since its bridge may not get the namespace kube-system", nil
	case got == "":
		return "the kubeconfig's cluster cannot be identified, since you may not get the namespace kube-system", nil
	case got != want:
		return fmt.Sprintf("the stream is of cluster %s, and the kubeconfig leads to cluster %s", want, got), nil
	}
	return "", nil
}

// Plan reads the cluster and decides what to write. It has the API server try each update, and with dryRun each creation too.
func (c *Cluster) Plan(ctx context.Context, in Input, dryRun bool) (*Plan, error) {
	live, err := c.read(ctx, in.lookups())
	if err != nil {
		return nil, err
	}
	p := newPlan(in, live)
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	var checked []*Step
	for _, s := range p.Steps {
		if s.Action == Create && manifest.IsCRD(s.Ref) {
			c.expectKind(s.object.Body)
		}
		if (s.Action == Update || s.Action == Create && dryRun) && p.prerequisite(s) == nil {
			checked = append(checked, s)
		}
	}
	for _, s := range checked {
		group.Go(func() error {
			c.check(ctx, s, dryRun)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, s := range p.Steps {
		if _, known := live.autoscalers[s.Ref.Namespace]; !known && s.changes("spec.replicas") {
			live.autoscalers[s.Ref.Namespace] = c.list(ctx, autoscalerKind, s.Ref.Namespace, "")
		}
	}
	p.warn()
	return p, ctx.Err()
}

// snapshot is what the cluster had when the plan was made.
type snapshot struct {
	objects map[id]lookup
	// autoscalers has those of the namespaces in which the plan changes replicas.
	autoscalers map[string][]json.RawMessage
}

// lookup is an object, or why there is none. It is empty for one that does not exist.
type lookup struct {
	body     json.RawMessage
	err      error
	unserved bool
}

func (s snapshot) absent(key id) bool { return s.objects[key].body == nil && s.objects[key].err == nil }

// read gets each object by name, which needs fewer rights than a list, and reads nothing that is not selected.
func (c *Cluster) read(ctx context.Context, versions map[id]string) (snapshot, error) {
	live := snapshot{map[id]lookup{}, map[string][]json.RawMessage{}}
	reader, err := catalog.NewReader(c.config, 0)
	if err != nil {
		return live, err
	}
	served, err := reader.Read(ctx)
	if err != nil {
		return live, err
	}
	for _, e := range served.Preferred() {
		c.kinds[schema.GroupKind{Group: e.GVR.Group, Kind: e.Kind}.String()] = e.Resource
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for key, version := range versions {
		group.Go(func() error {
			var found lookup
			if _, known := c.kinds[key.kind]; known {
				found.body, found.err = c.get(ctx, key, version)
			} else {
				found.err = served.Incomplete(func(group string) bool { return group == schema.ParseGroupKind(key.kind).Group })
				found.unserved = true
			}
			mu.Lock()
			defer mu.Unlock()
			live.objects[key] = found
			return ctx.Err()
		})
	}
	return live, group.Wait()
}

// expectKind learns a kind from the CRD that is about to be created.
func (c *Cluster) expectKind(crd json.RawMessage) {
	spec := gjson.GetBytes(crd, "spec")
	c.kinds[manifest.DefinedKind(crd)] = catalog.Resource{
		GVR: schema.GroupVersionResource{Group: spec.Get("group").Str, Resource: spec.Get("names.plural").Str}, Namespaced: spec.Get("scope").Str == "Namespaced",
	}
}

// Resource returns the name by which kubectl knows a step's kind, and no other.
func (c *Cluster) Resource(s *Step) string { return c.kinds[s.id().kind].GVR.GroupResource().String() }

// resource returns the client for an object in an API version, or with "" in the preferred one.
func (c *Cluster) resource(key id, apiVersion string) dynamic.ResourceInterface {
	r := c.kinds[key.kind]
	r.GVR.Version = cmp.Or(schema.FromAPIVersionAndKind(apiVersion, "").Version, r.GVR.Version)
	if !r.Namespaced {
		return c.client.Resource(r.GVR)
	}
	return c.client.Resource(r.GVR).Namespace(key.namespace)
}

// get returns nil for an object that does not exist.
func (c *Cluster) get(ctx context.Context, key id, apiVersion string) (json.RawMessage, error) {
	object, err := c.resource(key, apiVersion).Get(ctx, key.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return object.MarshalJSON()
}

// list is for objects that a restore can do without, so it returns none if they cannot be read.
func (c *Cluster) list(ctx context.Context, kind, namespace, labels string) (bodies []json.RawMessage) {
	list, err := c.resource(id{kind: kind, namespace: namespace}, "").List(ctx, metav1.ListOptions{LabelSelector: labels})
	if err != nil {
		return nil
	}
	for _, item := range list.Items {
		if body, err := item.MarshalJSON(); err == nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}
