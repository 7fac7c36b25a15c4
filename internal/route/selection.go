package route

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/stream"
)

// newReader returns a reader of every cluster in the configured stream.
func newReader(js jetstream.JetStream, server config.NATS, log *slog.Logger) *stream.Reader {
	return &stream.Reader{Stream: &stream.Stream{JS: js, Name: server.Stream.Name}, Selection: stream.Selection{Prefix: server.SubjectPrefix}, Log: log}
}

// narrow returns a reader of a route's selection, and a warning if the stream lacks something that the route names.
// A filter cannot name several clusters, so those are left to the route.
func narrow(ctx context.Context, all *stream.Reader, route config.Route) (_ *stream.Reader, warning string, _ error) {
	r := *all
	r.Namespaces = slices.Sorted(slices.Values(route.Namespaces))
	if len(route.Sources)+len(route.Clusters) == 0 {
		return &r, "", nil
	}
	outline, err := all.Outline(ctx)
	if err != nil {
		return nil, "", err
	}
	var tokens, warnings []string
	for _, feed := range outline.Feeds {
		tokens = append(tokens, event.Escape(feed.Key.Source))
	}
	tokens = slices.Compact(slices.Sorted(slices.Values(tokens)))
	for _, typed := range route.Sources {
		name, err := resolve(ctx, all, typed, tokens)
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
	return &r, strings.Join(warnings, "; "), nil
}

// resolve returns the source that a name means. For one that the stream lacks, it returns the likeliest name with the error.
func resolve(ctx context.Context, all *stream.Reader, typed string, tokens []string) (string, error) {
	token, err := catalog.ResolveSource(typed, tokens)
	if errors.Is(err, catalog.ErrNoSource) {
		if described, failed := all.Descriptions(ctx); failed == nil {
			token, err = catalog.ResolveDescribed(typed, tokens, described.Newest())
		}
	}
	if err == nil {
		return stream.Name(token), nil
	}
	if errors.Is(err, catalog.ErrNoSource) {
		err = fmt.Errorf("the stream has %w", err)
	}
	if entry, unknown := catalog.BuiltIn().Lookup(catalog.ParseName(typed), schema.GroupResource{}); unknown == nil {
		return entry.Name(), err
	}
	return strings.ToLower(typed), err
}
