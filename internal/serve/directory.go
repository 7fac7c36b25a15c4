package serve

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/columns"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// directory says what the stream has now. It never changes: a new one takes its place.
type directory struct{ clusters map[string]*cluster }

// cluster is what can be served of one cluster at one moment.
type cluster struct {
	name      string
	bridge    state.Bridge
	resources map[schema.GroupVersionResource]*resource
	// undescribed names the sources that cannot be served, since it is not known which resource they hold.
	undescribed []string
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

func newDirectory(outline state.Outline) *directory {
	d := &directory{clusters: map[string]*cluster{}}
	for name := range outline.Bridges {
		d.clusters[name] = newCluster(name, outline, time.Time{})
	}
	return d
}

// newCluster goes by the descriptions that held at a time, or with the zero time by the newest.
func newCluster(name string, outline state.Outline, at time.Time) *cluster {
	c := &cluster{name: name, resources: map[schema.GroupVersionResource]*resource{}}
	if bridge := outline.Bridges[name]; bridge != nil {
		c.bridge = *bridge
	}
	scopes := map[string]map[string]bool{}
	for _, fd := range outline.Feeds {
		if fd.Key.Cluster != name || fd.Phase == state.Closed {
			continue
		}
		if scopes[fd.Key.Source] == nil {
			scopes[fd.Key.Source] = map[string]bool{}
		}
		scopes[fd.Key.Source][fd.Key.Namespace] = true
	}
	sources := map[schema.GroupVersionResource][]source{}
	for _, sourceName := range slices.Sorted(maps.Keys(scopes)) {
		if d, ok := outline.Descriptions.At(wire.Key{Cluster: name, Source: sourceName}, at); !ok {
			c.undescribed = append(c.undescribed, sourceName)
		} else {
			src := source{sourceName, d, scopes[sourceName]}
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

func (s *Server) readerOf(cluster string, sources ...string) log.Reader {
	reader := s.Reader
	reader.Cluster, reader.Sources = cluster, sources
	return reader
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
	if len(c.undescribed) > 0 {
		return nil, notFound(fmt.Sprintf("it is not known whether the stream has %s, since it does not describe %s: a running bridge of this release does", id.GroupResource(), strings.Join(c.undescribed, ", ")))
	}
	return nil, notFound(fmt.Sprintf("the stream has no %s: the bridge needs a source for them", id.GroupResource()))
}
