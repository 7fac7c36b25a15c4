package serve

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/kube/columns"
	"github.com/kubewake/kubewake/internal/stream"
)

// directory says what the stream has now. It never changes: a new one takes its place.
type directory struct{ clusters map[string]*cluster }

// cluster is what can be served of one cluster at one moment.
type cluster struct {
	name      string
	bridge    stream.Bridge
	resources map[schema.GroupVersionResource]*resource
	// serverVersion is empty if no description has it.
	serverVersion string
}

func (d *directory) names() []string { return slices.Sorted(maps.Keys(d.clusters)) }

// main returns the cluster that is served with no name in the path.
func (d *directory) main(wanted string) (string, error) {
	switch names := d.names(); {
	case d.clusters[wanted] != nil:
		return wanted, nil
	case len(names) == 1:
		return names[0], nil
	case len(names) == 0:
		return "", notFound("the stream has no cluster yet: check cluster and nats.subjectPrefix, and that the bridge runs")
	default:
		return "", notFound("put /clusters/<name> before the path, with one of " + strings.Join(names, ", "))
	}
}

// newDirectory keeps in guesses what it has found out about sources that have no description.
func (s *Server) newDirectory(ctx context.Context, outline stream.Outline, described stream.Descriptions, guesses map[stream.Key]source) *directory {
	d := &directory{clusters: map[string]*cluster{}}
	for name := range outline.Bridges {
		d.clusters[name] = newCluster(name, outline, func(key stream.Key) (source, bool) {
			if _, ok := described[key]; !ok && guesses[key].name != "" {
				return guesses[key], true
			}
			found, ok := s.describe(ctx, key, described, time.Time{})
			if found.guessed {
				guesses[key] = found
			}
			return found, ok
		})
	}
	return d
}

func newCluster(name string, outline stream.Outline, describe func(stream.Key) (source, bool)) *cluster {
	c := &cluster{name: name, resources: map[schema.GroupVersionResource]*resource{}}
	if bridge := outline.Bridges[name]; bridge != nil {
		c.bridge = *bridge
	}
	scopes := map[string]map[string]bool{}
	for _, fd := range outline.Feeds {
		if fd.Key.Cluster != name || fd.Phase == stream.Closed {
			continue
		}
		if scopes[fd.Key.Source] == nil {
			scopes[fd.Key.Source] = map[string]bool{}
		}
		scopes[fd.Key.Source][fd.Key.Namespace] = true
	}
	sources := map[schema.GroupVersionResource][]source{}
	for _, sourceName := range slices.Sorted(maps.Keys(scopes)) {
		if src, ok := describe(stream.Key{Cluster: name, Source: sourceName}); ok {
			src.scopes = scopes[sourceName]
			id := schema.GroupVersionResource{Group: src.Group, Version: src.Version, Resource: src.Resource}
			sources[id], c.serverVersion = append(sources[id], src), max(c.serverVersion, src.ServerVersion)
		}
	}
	for id, all := range sources {
		r := &resource{id: id, sources: chooseSources(all)}
		r.Description = r.sources[0].Description
		r.table = columns.For(r.Description)
		c.resources[id] = r
	}
	return c
}

// describe falls back on a source's name or one of its objects, since a bridge from before descriptions wrote none.
func (s *Server) describe(ctx context.Context, key stream.Key, described stream.Descriptions, at time.Time) (source, bool) {
	if d, ok := described.At(key, at); ok {
		return source{name: key.Source, Description: d}, true
	}
	builtIn := catalog.BuiltIn().Preferred()
	var ref event.Ref
	err := s.readerOf(key.Cluster, key.Source).Subscribe(ctx, stream.Subscription{Finite: true}, func(_ context.Context, e *stream.Event) error {
		if !e.IsObject() {
			return nil
		}
		ref = e.Ref
		return stream.ErrEnough
	})
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("could not tell which resource a source holds", "source", key.Source, "error", err)
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	i := slices.IndexFunc(builtIn, func(e catalog.Entry) bool {
		return ref.Kind == "" && e.Name() == key.Source || e.GVR.Group == kind.Group && e.Kind == kind.Kind
	})
	d := event.Description{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespaced: ref.Namespace != ""}
	switch named := schema.ParseGroupResource(key.Source); {
	case i >= 0:
		e := builtIn[i]
		d.Group, d.Resource, d.Kind, d.Namespaced, d.ShortNames = e.GVR.Group, e.GVR.Resource, e.Kind, e.Namespaced, e.ShortNames
		if d.Version == "" {
			d.Version = e.GVR.Version
		}
	case ref.Kind == "":
		return source{}, false
	case named.Group == kind.Group:
		d.Resource = named.Resource
	default:
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		d.Resource = plural.Resource
	}
	d.Singular = strings.ToLower(d.Kind)
	return source{name: key.Source, Description: d, guessed: true}, true
}

func (s *Server) readerOf(cluster string, sources ...string) *stream.Reader {
	reader := *s.Reader
	reader.Cluster, reader.Sources = cluster, sources
	return &reader
}

func (c *cluster) resource(id schema.GroupVersionResource) (*resource, error) {
	if r := c.resources[id]; r != nil {
		return r, nil
	}
	for other := range c.resources {
		if other.GroupResource() == id.GroupResource() {
			return nil, notFound(fmt.Sprintf("the stream has %s as %s, and kubewake converts no versions", id.GroupResource(), other.GroupVersion()))
		}
	}
	return nil, notFound(fmt.Sprintf("the stream has no %s: the bridge needs a source for them", id.GroupResource()))
}
