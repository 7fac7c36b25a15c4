// Package catalog knows which resources an API server serves, and by which names.
package catalog

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is one version of a resource.
type Resource struct {
	GVR        schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// Name is the plural and the group: "pods", "deployments.apps".
func (r Resource) Name() string { return r.GVR.GroupResource().String() }

// APIVersion is what the resource's objects have as theirs.
func (r Resource) APIVersion() string { return r.GVR.GroupVersion().String() }

// IsSecret reports whether the resource is the core group's Secret.
func (r Resource) IsSecret() bool { return r.GVR.Group == "" && r.GVR.Resource == "secrets" }

// Entry is a resource as discovery describes it.
type Entry struct {
	Resource
	Singular   string
	ShortNames []string
	// Categories are the names under which kubectl gets several resources at once.
	Categories []string
	// Watchable means that it has the verbs list and watch.
	Watchable bool
	// StatusSubresource means that status is written apart from the rest of an object.
	StatusSubresource bool
}

// Catalog is what discovery says at one time. It is immutable.
type Catalog struct {
	// Entries has each group's versions in the server's order of preference.
	Entries []Entry
	// Failed says why a group version's resources are not known.
	Failed map[schema.GroupVersion]string
	// Unsettled says why whole groups may still be missing, or is empty.
	Unsettled string
}

// Preferred returns each resource once, in the most preferred version that serves it.
func (c *Catalog) Preferred() []Entry {
	return firstVersions(c.Entries)
}

func firstVersions(entries []Entry) []Entry {
	var first []Entry
	seen := map[schema.GroupResource]bool{}
	for _, e := range entries {
		if id := e.GVR.GroupResource(); !seen[id] {
			seen[id] = true
			first = append(first, e)
		}
	}
	return first
}

// Serves reports whether any version of a resource is served.
func (c *Catalog) Serves(id schema.GroupResource) bool {
	return slices.ContainsFunc(c.Entries, func(e Entry) bool { return e.GVR.GroupResource() == id })
}

// Incomplete says why the catalog may lack resources of the matching groups, or returns nil.
func (c *Catalog) Incomplete(group func(string) bool) error {
	var reasons []string
	for version, why := range c.Failed {
		if group(version.Group) {
			reasons = append(reasons, "discovery of "+version.String()+" fails: "+why)
		}
	}
	switch {
	case len(reasons) > 0:
		return errors.New(slices.Min(reasons))
	case c.Unsettled != "":
		return errors.New(c.Unsettled)
	}
	return nil
}
