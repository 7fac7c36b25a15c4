package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/stream"
)

// DefaultHub is the hub's stream unless --hub names another.
const DefaultHub = "FLEET"

// ClustersAtOnce bounds the consumers that a command makes at once, since an account may allow few.
const ClustersAtOnce = 4

// Hub is a command's view of every cluster in a stream. Each has its own writer, clock and outages, and so its own session.
type Hub struct {
	Console
	// Whole selects every cluster.
	Whole *Session
	// Clusters is sorted by name.
	Clusters []*Session
}

// WithHub opens the configured stream for all its clusters, calls use, and closes the connection.
func WithHub(ctx context.Context, cfg *config.Config, console Console, use func(*Hub) error) error {
	return Connect(ctx, cfg, console, func(reader *stream.Reader) error {
		hub, err := OpenHub(ctx, reader, console)
		if err != nil {
			return err
		}
		if len(hub.Clusters) == 0 {
			return fmt.Errorf("stream %s has no cluster with prefix %q; `kubewake fleet add CLUSTER` adds one", reader.Stream.Name, reader.Prefix)
		}
		return use(hub)
	})
}

// NoHub is the error for a hub that does not exist.
func NoHub(name string) error {
	return fmt.Errorf("there is no hub stream %s; `kubewake fleet add CLUSTER` makes it, and --hub names another", name)
}

// OpenHub finds the clusters in a reader's stream.
func OpenHub(ctx context.Context, reader *stream.Reader, console Console) (_ *Hub, err error) {
	all := *reader
	all.Cluster = ""
	h := &Hub{Console: console, Whole: &Session{Console: console, Reader: &all}}
	if err := h.Whole.read(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, NoHub(all.Stream.Name)
	} else if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(h.Whole.Outline.Bridges)) {
		h.Clusters = append(h.Clusters, h.session(name))
	}
	return h, forEach(ctx, h.Clusters, func(ctx context.Context, _ int, s *Session) error { return s.findExtent(ctx) })
}

// session returns the view of one cluster, which need not be in the hub yet.
func (h *Hub) session(cluster string) *Session {
	s, reader := *h.Whole, *h.Whole.Reader
	reader.Cluster = cluster
	s.Reader, s.Cluster = &reader, cluster
	s.Outline.Feeds = slices.DeleteFunc(slices.Clone(s.Outline.Feeds), func(fd *stream.Feed) bool { return fd.Key.Cluster != cluster })
	s.Descriptions = maps.Clone(s.Descriptions)
	maps.DeleteFunc(s.Descriptions, func(key stream.Key, _ []stream.Described) bool { return key.Cluster != cluster })
	return &s
}

// having returns the clusters that have the source which a user means, and says which do not.
func (h *Hub) having(typed string) (clusters []*Session, _ error) {
	lacking := map[string]bool{}
	for _, s := range h.Clusters {
		switch _, err := s.Source(typed); {
		case err == nil:
			clusters = append(clusters, s)
		case errors.Is(err, catalog.ErrNoSource), errors.Is(err, errNoFeedYet):
			lacking[s.Cluster] = true
		default:
			return nil, s.named(err)
		}
	}
	if len(clusters) == 0 {
		if _, err := h.Whole.Source(typed); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("no cluster has a source %q", typed)
	}
	if len(lacking) > 0 {
		h.Notice(fmt.Sprintf("%q is not recorded in %s", typed, few(lacking)))
	}
	return clusters, nil
}

// forEach does something for each cluster, a few at a time. The first error ends all, and names its cluster.
func forEach(ctx context.Context, clusters []*Session, do func(ctx context.Context, i int, s *Session) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ClustersAtOnce)
	for i, s := range clusters {
		group.Go(func() error { return s.named(do(ctx, i, s)) })
	}
	return group.Wait()
}

// named puts the cluster before an error, where a command reads several.
func (c Console) named(err error) error {
	if err == nil || c.Cluster == "" {
		return err
	}
	return fmt.Errorf("%s: %w", c.Cluster, err)
}

// about puts the cluster before a remark, where a command reads several.
func (c Console) about(text string) string {
	return strings.TrimPrefix(c.Cluster+": ", ": ") + text
}

// allAbout is about for several remarks.
func (c Console) allAbout(texts []string) (named []string) {
	for _, text := range texts {
		named = append(named, c.about(text))
	}
	return named
}

// noticeLateStarts says in one line of which clusters the hub lacks the start of a window.
func (h *Hub) noticeLateStarts(clusters []*Session, window Window) {
	late := map[string]bool{}
	for _, s := range clusters {
		if s.missingStart(window.Since) != "" && (!window.Since.IsZero() || s.Dropped) {
			late[s.Cluster+" before "+clock(s.First)] = true
		}
	}
	if len(late) > 0 {
		h.Notice("the hub has nothing of " + few(late))
	}
}

// Sources returns the names of all clusters' sources, as [Session.Sources] does.
func (h *Hub) Sources(closed bool) []string { return h.Whole.Sources(closed) }
