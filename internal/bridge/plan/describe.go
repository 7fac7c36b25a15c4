package plan

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
)

// Descriptions returns, by source token, what the config and discovery say of each source that has a feed.
func (p Plan) Descriptions() map[string]event.Description {
	entries := map[schema.GroupVersionResource]catalog.Entry{}
	if p.catalog != nil {
		for _, e := range p.catalog.Entries {
			entries[e.GVR] = e
		}
	}
	all := map[string]event.Description{}
	for i := range p.Feeds {
		f := &p.Feeds[i]
		if _, done := all[f.Source]; !done {
			all[f.Source] = describe(f, entries[f.Resource.GVR])
		}
	}
	return all
}

func describe(f *Feed, entry catalog.Entry) event.Description {
	gvr, c := f.Resource.GVR, &f.Config
	d := event.Description{
		Fingerprint: f.Fingerprint,
		Group:       gvr.Group, Version: gvr.Version, Resource: gvr.Resource, Kind: f.Resource.Kind, Namespaced: f.Resource.Namespaced,
		Singular: entry.Singular, ShortNames: entry.ShortNames, Categories: entry.Categories,
		LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector, Filter: c.Filter,
	}
	if entry.GVR == gvr {
		d.StatusSubresource = &entry.StatusSubresource
	}
	// A wildcard's excludeNamespaces means nothing to the cluster-scoped resources that it matches.
	if f.Resource.Namespaced {
		d.Namespaces, d.ExcludeNamespaces = sortedSet(c.Namespaces), sortedSet(c.ExcludeNamespaces)
		if c.NamespaceSelector != nil {
			d.NamespaceSelector = *c.NamespaceSelector
		}
	}
	for _, cut := range []struct {
		name    string
		applies bool
	}{
		{"keep", len(c.Keep) > 0}, {"drop", len(c.Drop) > 0}, {"metadataOnly", c.MetadataOnly},
		{"redaction", f.Resource.IsSecret() && !c.SecretData},
	} {
		if cut.applies {
			d.Cut = append(d.Cut, cut.name)
		}
	}
	return d
}
