package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/shape"
)

// Check finds, with no cluster, what would make every cluster refuse a config, and returns
// the warnings that hold in all. It takes each custom resource to be installed.
func Check(cfg *config.Config) ([]string, error) {
	// The name of a cluster-scoped resource outside the core group may be a namespaced CRD's in an older cluster.
	known := &catalog.Catalog{Unsettled: "no cluster was asked"}
	known.Entries = slices.DeleteFunc(slices.Clone(catalog.BuiltIn().Entries), func(e catalog.Entry) bool { return !e.Namespaced && e.GVR.Group != "" })
	b := buildAll(inputs{config: cfg, catalog: known})
	if len(b.problems) == 0 {
		wanted := len(b.plan.Feeds)
		for _, i := range b.awaited {
			if entry := cfg.Sources[i]; entry.NamespaceSelector == nil {
				wanted += max(1, len(entry.Namespaces))
			}
		}
		b.limitFeeds(wanted)
	}
	return b.plan.Warnings, b.err()
}

// Review returns all findings on a plan from [Resolve], those that need the resources' schemas included.
// With an error, which says which schemas could not be read, it still returns the others.
func Review(ctx context.Context, kube *rest.Config, cfg *config.Config, p Plan) ([]Finding, error) {
	out := build(inputs{config: cfg, catalog: p.catalog, namespaces: p.namespaces, running: p})
	reader, err := catalog.NewReader(kube, 0)
	if err != nil {
		return out.findings, err
	}
	findings, err := askSchemas(ctx, reader, out.sources, out.fields)
	return append(out.findings, findings...), err
}

// claim is a field that a config entry names. It stands if any of the entry's resources can have the field.
type claim struct {
	// readings are what the name may mean. Only a route's path can have several.
	readings []shape.Reference
	stands   bool
	// objection is the first resource's reason against it.
	objection, resource string
}

// claimsOf leaves out the filter's fields if those were found futile already, which would be said twice.
func claimsOf(s Source) []*claim {
	options := s.shaping()
	if slices.ContainsFunc(options.Futilities(), func(f shape.Futility) bool { return f.Key == "filter" }) {
		options.Filter = ""
	}
	references := options.References()
	if selector, err := fields.ParseSelector(s.Config.FieldSelector); err == nil {
		for _, r := range selector.Requirements() {
			references = append(references, shape.FieldReference(r.Field, r.Value))
		}
	}
	claims := make([]*claim, len(references))
	for i, r := range references {
		claims[i] = &claim{readings: []shape.Reference{r}}
	}
	return claims
}

// askSchemas holds the sources' paths, filters and field selectors, and the fields that routes name, against the OpenAPI documents.
// It holds one document at a time, and fetches none that can no longer change the answer.
func askSchemas(ctx context.Context, reader *catalog.Reader, sources []numbered, named []routeField) ([]Finding, error) {
	claims, entries := map[int][]*claim{}, map[int]config.Source{}
	byVersion := map[schema.GroupVersion][]numbered{}
	for _, s := range sources {
		if _, seen := claims[s.entry]; !seen {
			claims[s.entry], entries[s.entry] = claimsOf(s.Source), s.Config
		}
		version := s.Resource.GVR.GroupVersion()
		byVersion[version] = append(byVersion[version], s)
	}
	routeClaims, byToken := make([]claim, len(named)), map[string][]*claim{}
	for i, field := range named {
		routeClaims[i].readings = field.readings
		for _, s := range field.sources {
			byToken[s.Token] = append(byToken[s.Token], &routeClaims[i])
		}
	}
	about := func(s numbered) []*claim { return slices.Concat(claims[s.entry], byToken[s.Token]) }
	settled := func(s numbered) bool {
		return !slices.ContainsFunc(about(s), func(c *claim) bool { return !c.stands })
	}

	var failures []error
	for _, version := range slices.SortedFunc(maps.Keys(byVersion), func(a, b schema.GroupVersion) int { return cmp.Compare(a.Group, b.Group) }) {
		open := slices.DeleteFunc(byVersion[version], settled)
		if len(open) == 0 {
			continue
		}
		schemas, err := readSchemas(ctx, reader, version)
		for _, s := range open {
			known := schemas[s.Resource.Kind]
			if known == nil {
				err = cmp.Or(err, fmt.Errorf("the API server publishes no schema of %s", s.Resource.Name()))
			}
			for _, c := range about(s) {
				c.hear(known, s.Resource.Name())
			}
		}
		failures = append(failures, err)
	}

	var findings []Finding
	for _, entry := range slices.Sorted(maps.Keys(claims)) {
		said := map[Finding]bool{}
		for _, c := range claims[entry] {
			where := c.resource
			if written := entries[entry].Resource; catalog.ParseName(written).IsWildcard() {
				where = fmt.Sprintf("every resource of %q, such as %s", written, c.resource)
			}
			if f := finding(entry, c.readings[0].Key, true, "in %s, %s", where, c.objection); !c.stands && !said[f] {
				findings, said[f] = append(findings, f), true
			}
		}
	}
	for i, c := range routeClaims {
		if f := named[i].finding(c.resource, c.objection, true); !c.stands && !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	return findings, errors.Join(failures...)
}

// hear takes one resource's word on the claim. Without a schema, nothing speaks against it.
func (c *claim) hear(known *shape.Schema, resource string) {
	objection := ""
	if known != nil && !c.stands && !slices.ContainsFunc(c.readings, func(r shape.Reference) bool { return known.Objection(r) == "" }) {
		objection = known.Objection(c.readings[0])
	}
	c.stands = objection == ""
	if c.objection == "" {
		c.objection, c.resource = objection, resource
	}
}

func readSchemas(ctx context.Context, reader *catalog.Reader, version schema.GroupVersion) (map[string]*shape.Schema, error) {
	document, err := reader.OpenAPI(ctx, version)
	if err != nil {
		return nil, err
	}
	return shape.ParseSchemas(document, version.Group, version.Version)
}
