// Package rbac works out the least Kubernetes rights that a config needs, and prints them as roles.
package rbac

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/bridge/election"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

// Right is one verb on one resource.
type Right struct {
	// Namespace is empty for a right in the whole cluster.
	Namespace string
	schema.GroupResource
	// Name is empty for a right on every object.
	Name string
	Verb string
}

// String reads like "list deployments.apps in namespace shop".
func (r Right) String() string {
	text := strings.TrimSpace(r.Verb + " " + r.GroupResource.String() + " " + r.Name)
	if r.Namespace == "" {
		return text + " cluster-wide"
	}
	return text + " in namespace " + r.Namespace
}

// Namespaces is the resource that a namespaceSelector follows.
var Namespaces = schema.GroupResource{Resource: "namespaces"}

// Identity lets the bridge tell one cluster from another. It runs without.
var Identity = Right{GroupResource: Namespaces, Name: metav1.NamespaceSystem, Verb: "get"}

// Follow returns the rights to follow a resource.
func Follow(resource schema.GroupResource, namespace string) []Right {
	return []Right{{namespace, resource, "", "list"}, {namespace, resource, "", "watch"}}
}

// Lease returns the rights that the election needs, if it is on. own is the pod's namespace.
func Lease(cfg *config.Config, own string) []Right {
	if !cfg.LeaderElection.Enabled {
		return nil
	}
	leases := schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}
	namespace, name := cmp.Or(cfg.LeaderElection.Namespace, own), election.LeaseName(cfg.NATS.Stream.Name)
	// RBAC cannot limit create to a name.
	return []Right{{namespace, leases, "", "create"}, {namespace, leases, name, "get"}, {namespace, leases, name, "update"}}
}

// Needs is what a config needs.
type Needs struct {
	Rights []Right
	// Notes are what a reviewer of the roles should know.
	Notes []string
}

// Serve is what `serve --auth cluster` needs: to ask who a caller is and what they may do, and which cluster it asks.
var Serve = Needs{Rights: []Right{
	{GroupResource: schema.GroupResource{Group: "authentication.k8s.io", Resource: "tokenreviews"}, Verb: "create"},
	{GroupResource: schema.GroupResource{Group: "authorization.k8s.io", Resource: "subjectaccessreviews"}, Verb: "create"},
	Identity,
}}

// For returns a config's needs in a cluster that serves known. own is the pod's namespace.
// A source that cannot be turned into a rule gives a [*config.Error].
func For(cfg *config.Config, known *catalog.Catalog, own string) (Needs, error) {
	var n Needs
	var problems []config.Problem
	for i, source := range cfg.Sources {
		if err := n.addSource(source, known); err != nil {
			problems = append(problems, config.Problem{Key: fmt.Sprintf("sources[%d]", i), Message: fmt.Sprintf("resource %q: %v", source.Resource, err)})
		}
	}
	if problems != nil {
		return Needs{}, &config.Error{Problems: problems}
	}
	if slices.ContainsFunc(n.Rights, func(r Right) bool { return r.Namespace == "" }) {
		n.Rights = append(append(n.Rights, Identity), definitions(n.Rights)...)
	} else {
		n.note("These Roles do not allow `get` on the namespace kube-system, so the bridge cannot notice a kubeconfig that points at another cluster.")
	}
	n.Rights = append(n.Rights, Lease(cfg, own)...)
	return n, nil
}

// definitions returns the rights to get the CRDs of the followed resources that may have one. The bridge runs without.
func definitions(followed []Right) []Right {
	crds := schema.GroupResource{Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions"}
	var rights []Right
	for _, r := range followed {
		// A CRD's group has a dot.
		if r.Verb != "list" || !strings.ContainsAny(r.Group, ".*") || catalog.BuiltIn().Serves(r.GroupResource) {
			continue
		}
		right := Right{GroupResource: crds, Verb: "get"}
		if r.Resource != "*" {
			right.Name = r.GroupResource.String()
		}
		if !slices.Contains(rights, right) {
			rights = append(rights, right)
		}
	}
	return rights
}

func (n *Needs) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(n.Notes, text) {
		n.Notes = append(n.Notes, text)
	}
}

// Resources returns those that a source follows. A wildcard gives whole groups, with "*" as the resource.
func Resources(source config.Source, known *catalog.Catalog) ([]schema.GroupResource, error) {
	return new(Needs).resolve(source, known)
}

func (n *Needs) resolve(source config.Source, known *catalog.Catalog) ([]schema.GroupResource, error) {
	if catalog.ParseName(source.Resource).IsWildcard() {
		return n.wildcard(source, known)
	}
	return n.named(source, known)
}

func (n *Needs) addSource(source config.Source, known *catalog.Catalog) error {
	resources, err := n.resolve(source, known)
	if err != nil {
		return err
	}
	// A selector can come to match any namespace, and RBAC cannot leave some out.
	namespaces := []string{""}
	if len(source.Namespaces) > 0 {
		namespaces = slices.DeleteFunc(slices.Clone(source.Namespaces), func(name string) bool { return slices.Contains(source.ExcludeNamespaces, name) })
	}
	for _, namespace := range namespaces {
		for _, resource := range resources {
			n.Rights = append(n.Rights, Follow(resource, namespace)...)
		}
	}
	if source.NamespaceSelector != nil {
		n.Rights = append(n.Rights, Follow(Namespaces, "")...)
	}
	return nil
}

func perNamespace(source config.Source) bool {
	return len(source.Namespaces) > 0 || source.NamespaceSelector != nil
}

func (n *Needs) named(source config.Source, known *catalog.Catalog) ([]schema.GroupResource, error) {
	found, err := known.Lookup(catalog.ParseName(source.Resource), schema.GroupResource{})
	switch written := asWritten(source.Resource); {
	case errors.Is(err, catalog.ErrUnknown) && written.Group != "":
		n.note("%q is not a known resource, so its rule is as written. It works only if %q is the plural.", source.Resource, written.Resource)
		return []schema.GroupResource{written}, nil
	case errors.Is(err, catalog.ErrUnknown):
		return nil, fmt.Errorf("%w; for a rule, write a custom resource as <plural>.<group>, or use a kubeconfig for a cluster that has it", err)
	case err != nil:
		return nil, err
	case !found.Watchable:
		return nil, fmt.Errorf("%s cannot be watched; remove this source", found.Name())
	case !found.Namespaced && (perNamespace(source) || len(source.ExcludeNamespaces) > 0):
		return nil, fmt.Errorf("%s is cluster-scoped; remove namespaces, namespaceSelector and excludeNamespaces", found.Name())
	case found.IsSecret():
		n.note("The right to list Secrets is the right to read their values, whatever the bridge publishes.")
	}
	return []schema.GroupResource{found.GVR.GroupResource()}, nil
}

// wildcard grants whole groups, since it must also cover the CRDs that come later.
func (n *Needs) wildcard(source config.Source, known *catalog.Catalog) ([]schema.GroupResource, error) {
	name, written := catalog.ParseName(source.Resource), asWritten(source.Resource)
	if strings.TrimSpace(source.Resource) == "*" {
		n.note(`The rule for "*" COVERS SECRETS, values included, although the bridge does not read them: RBAC cannot leave a resource out. Name groups, such as "*.apps", to avoid it.`)
		return []schema.GroupResource{{Group: "*", Resource: "*"}}, nil
	}
	var resources []schema.GroupResource
	if written.Group != "" {
		resources = append(resources, written)
		n.note("%q also follows groups under %s. RBAC cannot match those: run this again when a new one is installed.", source.Resource, written.Group)
	}
	for _, e := range known.Matching(name) {
		excluded := slices.ContainsFunc(source.ExcludeResources, func(text string) bool { return catalog.ParseName(text).Matches(e) })
		switch {
		case e.GVR.Group != "":
			resources = append(resources, schema.GroupResource{Group: e.GVR.Group, Resource: "*"})
		case e.Watchable && !excluded && !e.IsSecret() && e.GVR.Resource != "events" && (e.Namespaced || !perNamespace(source)):
			// The core group has Secrets and no CRDs, so its resources are named.
			resources = append(resources, e.GVR.GroupResource())
		}
	}
	return resources, nil
}

// asWritten reads plural.group, plural.version.group, version/plural or group/version/plural.
func asWritten(text string) schema.GroupResource {
	text = strings.ToLower(strings.TrimSpace(text))
	var id schema.GroupResource
	switch parts := strings.Split(text, "/"); len(parts) {
	case 1:
		id = schema.ParseGroupResource(text)
	default:
		id = schema.GroupResource{Group: parts[0], Resource: parts[len(parts)-1]}
	}
	id.Group = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`).ReplaceAllString(id.Group, "")
	if id.Group == "core" {
		id.Group = ""
	}
	return id
}
