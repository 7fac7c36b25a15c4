package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/kube/catalog"
)

// cause is what a new plan follows from.
type cause int

const (
	byConfig cause = iota
	byCluster
)

// markCreated sets [Feed.Created] on a plan that is not handed out yet. complete says
// that the catalog of the plan before came from an API server that had finished starting.
func markCreated(next *Plan, before Plan, complete bool, why cause, now time.Time) {
	known := make(map[feedID]time.Time, len(before.Feeds))
	for i := range before.Feeds {
		known[feedID{before.Feeds[i].Source, before.Feeds[i].Scope}] = before.Feeds[i].Created
	}
	for i := range next.Feeds {
		f := &next.Feeds[i]
		created, ran := known[feedID{f.Source, f.Scope}]
		switch {
		case ran:
			f.Created = created
		case why == byConfig:
		case next.namespaces.created[f.Namespace], complete && lacked(before.catalog, f.Resource.GVR.GroupResource()):
			f.Created = now
		}
	}
}

// lacked reports whether a catalog proves that a resource did not exist. A group whose discovery failed proves nothing.
func lacked(c *catalog.Catalog, resource schema.GroupResource) bool {
	for version := range c.Failed {
		if version.Group == resource.Group {
			return false
		}
	}
	return !c.Serves(resource)
}
