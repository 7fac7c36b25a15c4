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
	findings, err := checkSchemas(ctx, reader, out.sources, out.fields)
	return append(out.findings, findings...), err
}

// namedField is a field that a config entry names. It is valid if any of the entry's resources can have the field.
type namedField struct {
	// readings are what the name may mean. Only a route's path can have several.
	readings []shape.Reference
	valid    bool
	// objection says why the first resource cannot have the field.
	objection, resource string
}

// namedFieldsOf leaves out the filter's fields if they already have a warning, so that it is not repeated.
func namedFieldsOf(s Source) []*namedField {
	options := s.shaping()
	if slices.ContainsFunc(options.Problems(), func(f shape.Problem) bool { return f.Key == "filter" }) {
		options.Filter = ""
	}
	references := options.References()
	if selector, err := fields.ParseSelector(s.Config.FieldSelector); err == nil {
		for _, r := range selector.Requirements() {
			references = append(references, shape.FieldReference(r.Field, r.Value))
		}
	}
	byEntry := make([]*namedField, len(references))
	for i, r := range references {
		byEntry[i] = &namedField{readings: []shape.Reference{r}}
	}
	return byEntry
}

// checkSchemas checks the sources' paths, filters and field selectors, and the fields that routes name, against the OpenAPI documents.
// It keeps one document in memory at a time, and fetches none that can no longer change the answer.
func checkSchemas(ctx context.Context, reader *catalog.Reader, sources []entrySource, named []routeField) ([]Finding, error) {
	byEntry, entries := map[int][]*namedField{}, map[int]config.Source{}
	byVersion := map[schema.GroupVersion][]entrySource{}
	for _, s := range sources {
		if _, seen := byEntry[s.entry]; !seen {
			byEntry[s.entry], entries[s.entry] = namedFieldsOf(s.Source), s.Config
		}
		version := s.Resource.GVR.GroupVersion()
		byVersion[version] = append(byVersion[version], s)
	}
	ofRoutes, byToken := make([]namedField, len(named)), map[string][]*namedField{}
	for i, field := range named {
		ofRoutes[i].readings = field.readings
		for _, s := range field.sources {
			byToken[s.Token] = append(byToken[s.Token], &ofRoutes[i])
		}
	}
	about := func(s entrySource) []*namedField { return slices.Concat(byEntry[s.entry], byToken[s.Token]) }
	settled := func(s entrySource) bool {
		return !slices.ContainsFunc(about(s), func(c *namedField) bool { return !c.valid })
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
				c.checkAgainst(known, s.Resource.Name())
			}
		}
		failures = append(failures, err)
	}

	var findings []Finding
	for _, entry := range slices.Sorted(maps.Keys(byEntry)) {
		reported := map[Finding]bool{}
		for _, c := range byEntry[entry] {
			where := c.resource
			if written := entries[entry].Resource; catalog.ParseName(written).IsWildcard() {
				where = fmt.Sprintf("every resource of %q, such as %s", written, c.resource)
			}
			if f := finding(entry, c.readings[0].Key, true, "in %s, %s", where, c.objection); !c.valid && !reported[f] {
				findings, reported[f] = append(findings, f), true
			}
		}
	}
	for i, c := range ofRoutes {
		if f := named[i].finding(c.resource, c.objection, true); !c.valid && !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	return findings, errors.Join(failures...)
}

// checkAgainst checks the field against one resource's schema. Without a schema, it counts as valid.
func (c *namedField) checkAgainst(known *shape.Schema, resource string) {
	objection := ""
	if known != nil && !c.valid && !slices.ContainsFunc(c.readings, func(r shape.Reference) bool { return known.WhyNoMatch(r) == "" }) {
		objection = known.WhyNoMatch(c.readings[0])
	}
	c.valid = objection == ""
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
