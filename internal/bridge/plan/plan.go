// Package plan works out which feeds should exist, from the config, discovery and the namespaces.
package plan

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// Feed is one resource in one namespace, or in all.
type Feed struct {
	// Source and Scope are subject tokens.
	Source, Scope string
	// Namespace is empty for all namespaces, and for a cluster-scoped resource.
	Namespace string
	Resource  catalog.Resource
	// LabelSelector and FieldSelector are as sent to the server. The latter includes excludeNamespaces.
	LabelSelector, FieldSelector string
	// Leavable says that a selector is on something that can change, so DELETED may not mean deleted.
	Leavable bool
	// Fingerprint is 16 hex digits that stand for all that decides the feed's content, but the cluster.
	Fingerprint string
	Shaper      *shape.Shaper
	Config      config.Source
	// Created is when the feed joined the plan, if that was because its namespace or
	// its resource had been created since the bridge started. Otherwise it is zero.
	Created time.Time
}

// Source is a config entry with one resource that it stands for. A wildcard gives many.
type Source struct {
	// Token is the source's subject token.
	Token    string
	Resource catalog.Resource
	Config   config.Source
}

// Plan is the feeds that should exist at one time. It is not changed once it is handed out.
type Plan struct {
	// Feeds is sorted by source and scope.
	Feeds []Feed
	// Sources is sorted by token. It also has those with no feed because no namespace matches.
	Sources []Source
	// Waiting has the sources that lack feeds, or some of them, and why.
	Waiting []event.Waiting
	// Warnings name what runs, but probably not as it was meant. Each says the fix.
	Warnings []string

	holds      []hold
	catalog    *catalog.Catalog
	namespaces namespaces
}

// hold is a reason not to close the stored feeds that it covers.
type hold struct {
	covers func(source, scope string) bool
	why    error
}

// Undecided is for a stored feed that is not in Feeds. If it returns an error, the
// feed may still be wanted and must be kept, not closed; the error says why that is not known.
func (p Plan) Undecided(source, scope string) error {
	for _, d := range p.holds {
		if d.covers(source, scope) {
			return d.why
		}
	}
	return nil
}

// Vanished reports whether a feed of an earlier plan is missing from this one because its
// namespace or resource is gone. Its objects need not be: a resource can just stop being served.
func (p Plan) Vanished(f Feed) bool {
	if p.catalog == nil {
		return false
	}
	if !p.catalog.Serves(f.Resource.GVR.GroupResource()) {
		return true
	}
	_, exists := p.namespaces.labels[f.Namespace]
	return f.Config.NamespaceSelector != nil && p.namespaces.known() && !exists
}

// same reports whether the plans ask for the same.
func (p Plan) same(other Plan) bool {
	return slices.Equal(p.Waiting, other.Waiting) && slices.Equal(p.Warnings, other.Warnings) &&
		reflect.DeepEqual(p.Sources, other.Sources) &&
		(p.catalog == other.catalog || reflect.DeepEqual(p.Descriptions(), other.Descriptions())) &&
		slices.EqualFunc(p.Feeds, other.Feeds, func(a, b Feed) bool { return a.Source == b.Source && a.Scope == b.Scope }) &&
		slices.EqualFunc(p.holds, other.holds, func(a, b hold) bool { return a.why.Error() == b.why.Error() })
}

// defaultResource returns the resource whose source has this token when it has no explicit name.
func defaultResource(token string) schema.GroupResource {
	name, _ := event.Unescape(token)
	return schema.ParseGroupResource(name)
}
