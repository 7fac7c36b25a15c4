package route

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
)

// narrow returns a reader of a route's selection, and a warning if the stream lacks something that the route names.
// A filter cannot name several clusters, so those are left to the route.
func narrow(ctx context.Context, all log.Reader, route config.Route) (_ log.Reader, warning string, _ error) {
	r := all
	r.Namespaces = slices.Sorted(slices.Values(route.Namespaces))
	if len(route.Sources)+len(route.Clusters) == 0 {
		return r, "", nil
	}
	outline, err := state.ReadOutline(ctx, all)
	if err != nil {
		return r, "", err
	}
	var warnings []string
	for _, typed := range route.Sources {
		name, err := resolve(outline, typed)
		if err != nil {
			warnings = append(warnings, err.Error())
		}
		r.Sources = append(r.Sources, name)
	}
	r.Sources = slices.Compact(slices.Sorted(slices.Values(r.Sources)))
	for _, cluster := range route.Clusters {
		if outline.Bridges[cluster] == nil {
			warnings = append(warnings, fmt.Sprintf("the stream has no cluster %q", cluster))
		} else if len(route.Clusters) == 1 {
			r.Cluster = cluster
		}
	}
	return r, strings.Join(warnings, "; "), nil
}

// resolve returns the source that a name means. For one that the stream lacks, it returns the likeliest name with the error.
func resolve(outline state.Outline, typed string) (string, error) {
	name, err := catalog.Resolve(typed, outline.SourceNames(true), outline.Descriptions.Newest())
	if err == nil {
		return name, nil
	}
	if errors.Is(err, catalog.ErrNoSource) {
		err = fmt.Errorf("the stream has %w", err)
	}
	if entry, unknown := catalog.BuiltIn().Lookup(catalog.ParseName(typed), schema.GroupResource{}); unknown == nil {
		return entry.Name(), err
	}
	return strings.ToLower(typed), err
}
