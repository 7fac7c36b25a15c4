package plan

import (
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
)

// routeField is a field that a route's expression names.
type routeField struct {
	// key is the config key, such as routes[0].when.
	key string
	// readings are what the name may mean, and sources those that the route reads. One pair that fits is enough.
	readings []shape.Reference
	sources  []entrySource
}

// routeFields returns the fields that the routes name, but not for a route that may read sources which this plan lacks.
func (b *builder) routeFields() (fields []routeField) {
	for i, route := range b.config.Routes {
		if route.When == "" && route.Throttle.By == "" {
			continue
		}
		sources := b.sourcesOf(route)
		for _, part := range [][2]string{{"when", route.When}, {"throttle.by", route.Throttle.By}} {
			// The config has refused any expression that does not compile, so an error here is that of an empty one.
			x, err := shape.CompileKey(part[1])
			if err != nil || len(sources) == 0 {
				continue
			}
			key := fmt.Sprintf("routes[%d].%s", i, part[0])
			for _, path := range x.Paths {
				field := routeField{key: key, sources: sources}
				for _, reading := range route.Changed[path].Readings {
					field.readings = append(field.readings, shape.ChangedReference(reading))
				}
				fields = append(fields, field)
			}
			for _, r := range x.References {
				fields = append(fields, routeField{key, []shape.Reference{r}, sources})
			}
		}
	}
	return fields
}

// sourcesOf returns the sources that a route reads, or nil if they are not all known.
func (b *builder) sourcesOf(route config.Route) (sources []entrySource) {
	if len(route.Clusters) > 0 || len(route.Sources) == 0 && len(b.awaited) > 0 {
		return nil
	}
	if len(route.Sources) == 0 {
		return b.sources
	}
	names := make([]string, len(b.sources))
	for i, s := range b.sources {
		names[i] = wire.Name(s.Token)
	}
	for _, name := range route.Sources {
		found, err := catalog.Resolve(name, names, nil)
		if err != nil {
			return nil
		}
		sources = append(sources, b.sources[slices.Index(names, found)])
	}
	return sources
}

// warnOfRoutes finds the fields that none of a route's sources publishes.
func (b *builder) warnOfRoutes() {
	b.fields = b.routeFields()
	for _, field := range b.fields {
		published := slices.ContainsFunc(field.sources, func(s entrySource) bool {
			return slices.ContainsFunc(field.readings, func(r shape.Reference) bool { return s.shaping().Hides(r).Message == "" })
		})
		if published {
			continue
		}
		first := field.sources[0]
		why := first.shaping().Hides(field.readings[0])
		if f := field.finding(first.Resource.Name(), why.Message, why.Severity != shape.Harmless); !slices.Contains(b.findings, f) {
			b.findings = append(b.findings, f)
		}
	}
}

// finding formats the warning for a field that fits none of the route's sources.
func (f routeField) finding(resource, objection string, mistake bool) Finding {
	if len(f.sources) > 1 {
		resource = "every source of the route, such as " + resource
	}
	return Finding{Text: fmt.Sprintf("%s: in %s, %s", f.key, resource, objection), Mistake: mistake}
}
