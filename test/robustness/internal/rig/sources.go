package rig

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// The resources, as etcd's keys name them. ConfigMaps are served with no watch cache, so a
// compaction expires their watches. Widgets have one, so a restart of the API server expires theirs.
const (
	configMaps = "configmaps"
	group      = "example.com"
	widgets    = group + "/widgets"
)

var namespaces = []string{"shop", "billing"}

// source is an entry of the config, with the views among which reloads choose.
type source struct {
	name, resource string
	namespaces     []string
	resync         string
	views          []history.View

	current  int
	settings []history.Setting
}

// The sources' names. No reload touches Plain.
const (
	Plain     = "plain"
	Selected  = "selected"
	Projected = "projected"
	Optional  = "optional"
)

// newSources returns the sources. Every view holds the beacon: tier web, colour red, and its size.
func newSources() []*source {
	sources := []*source{
		{name: Plain, resource: configMaps, namespaces: namespaces, views: []history.View{{Previous: true}}},
		{name: Selected, resource: configMaps, views: []history.View{
			{Tiers: []string{"web", "api"}},
			{Tiers: []string{"web"}, Previous: true},
			{Tiers: []string{"web", "db"}, MetadataOnly: true},
		}},
		{name: Projected, resource: widgets, views: []history.View{
			{Colours: []string{"red", "green"}, Keep: []string{"size"}, SkipUnchanged: true, Previous: true},
			{Tiers: []string{"web", "api"}, Colours: []string{"red"}, Keep: []string{"size", "blob"}, SkipUnchanged: true},
			{Colours: []string{"red", "blue"}, Keep: []string{"size", "colour"}},
		}},
		{name: Optional, resource: widgets, namespaces: namespaces[:1], resync: "{mode: full, interval: 20s}", views: []history.View{{}, {Off: true}}},
	}
	for _, s := range sources {
		s.settings = []history.Setting{{View: s.views[0]}}
	}
	return sources
}

func (s *source) feeds() []history.Feed {
	feed := history.Feed{Source: s.name, Resource: s.resource, Settings: slices.Clone(s.settings)}
	if s.namespaces == nil {
		return []history.Feed{feed}
	}
	var feeds []history.Feed
	for _, feed.Namespace = range s.namespaces {
		feeds = append(feeds, feed)
	}
	return feeds
}

func (s *source) yaml() string {
	v := s.views[s.current]
	if v.Off {
		return ""
	}
	resource := s.resource
	if in, plural, ok := strings.Cut(resource, "/"); ok {
		resource = plural + "." + in
	}
	text := fmt.Sprintf("  - name: %s\n    resource: %s\n    metadataOnly: %t\n    skipUnchanged: %t\n    previous: %t\n",
		s.name, resource, v.MetadataOnly, v.SkipUnchanged, v.Previous)
	text += fmt.Sprintf("    changes: %t\n", s.current == 1)
	list := func(format, separator string, values []string) {
		if len(values) > 0 {
			text += "    " + fmt.Sprintf(format, strings.Join(values, separator)) + "\n"
		}
	}
	list("namespaces: [%s]", ", ", s.namespaces)
	list("labelSelector: "+history.TierLabel+" in (%s)", ",", v.Tiers)
	list("filter: object.data."+history.ColourKey+` in ["%s"]`, `", "`, v.Colours)
	list("keep: [data.%s]", ", data.", v.Keep)
	if s.resync != "" {
		text += "    resync: " + s.resync + "\n"
	}
	return text
}

// config returns the config file. The caller holds r.mu.
func (r *Rig) config() string {
	var text strings.Builder
	fmt.Fprintf(&text, "cluster: %s\nleaderElection: {enabled: true, namespace: %s}\nnats: {stream: {replicas: %d, maxAge: %s}}\nsources:\n",
		Cluster, LeaseNamespace, len(r.NATS), r.MaxAge)
	for _, s := range r.sources {
		text.WriteString(s.yaml())
	}
	return text.String()
}

// Reload gives another view to the named source and to some others, in both replicas' files.
func (r *Rig) Reload(random *rand.Rand, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sources {
		if len(s.views) > 1 && (s.name == name || random.IntN(3) == 0) {
			s.current = (s.current + 1 + random.IntN(len(s.views)-1)) % len(s.views)
			s.settings = append(s.settings, history.Setting{From: time.Now(), View: s.views[s.current]})
		}
	}
	for _, replica := range r.Replicas {
		replica.Bridge().WriteConfig(r.T, r.config())
	}
}

// Feeds returns every feed with its settings so far.
func (r *Rig) Feeds() []history.Feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	var feeds []history.Feed
	for _, s := range r.sources {
		feeds = append(feeds, s.feeds()...)
	}
	return feeds
}
