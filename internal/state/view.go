package state

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Outline is what a selection says of itself, apart from its objects.
type Outline struct {
	// Feeds is sorted, and has the closed ones too.
	Feeds []*Feed
	// Bridges has an entry for each cluster of which a message was read.
	Bridges      map[string]*Bridge
	Descriptions wire.Descriptions
}

// ReadOutline reads the last heartbeat of each cluster, the last marker and checkpoint of each feed, and the descriptions.
// A feed's Phase then tells only whether it is closed, and its Count is that of the later of those two.
func ReadOutline(ctx context.Context, r log.Reader) (Outline, error) {
	outline, err := log.Try(ctx, r, func() (Outline, error) { return lastOutline(ctx, r) })
	if err == nil {
		outline.Descriptions, err = r.ReadDescriptions(ctx)
	}
	return outline, err
}

func lastOutline(ctx context.Context, r log.Reader) (Outline, error) {
	f := newFold(r.Selection, nil)
	err := r.Events(ctx, log.Span{Filters: r.OutlineFilters(), Start: log.Start{LastOfEach: true}, Sparse: true}, f.apply)
	return f.outline(), err
}

// SourceNames returns those of the feeds' sources, sorted. Closed ones count, if asked for, while the log holds them.
func (o Outline) SourceNames(closed bool) (names []string) {
	for _, feed := range o.Feeds {
		if closed || feed.Phase != Closed {
			names = append(names, feed.Key.Source)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// View is a selection of a log, with its extent and its outline as they were when it was opened.
// Each cluster has its own writer, clock and outages, so all that goes by time needs a view of one cluster.
type View struct {
	log.Reader
	log.Info
	Outline
	// pinged is shared by the views of one cluster.
	pinged *pinged
}

type pinged struct {
	once   sync.Once
	bridge Bridge
}

// Open reads a view.
func Open(ctx context.Context, r log.Reader) (_ *View, err error) {
	v := &View{Reader: r, pinged: new(pinged)}
	if err = v.readInfo(ctx); err == nil {
		v.Outline, err = ReadOutline(ctx, r)
	}
	return v, err
}

func (v *View) readInfo(ctx context.Context) (err error) {
	v.Info, err = log.Try(ctx, v.Reader, func() (log.Info, error) { return v.Log.Info(ctx, v.Selection) })
	return err
}

// ClustersAtOnce bounds the consumers that a command makes at once, since an account may allow few.
const ClustersAtOnce = 4

// Clusters returns a view of each selected cluster, sorted by name. All end at the same offset.
func (v *View) Clusters(ctx context.Context) (clusters []*View, _ error) {
	if v.Cluster != "" {
		return []*View{v}, nil
	}
	for _, name := range slices.Sorted(maps.Keys(v.Bridges)) {
		clusters = append(clusters, v.Of(name))
	}
	return clusters, ForEach(ctx, clusters, func(ctx context.Context, _ int, c *View) error {
		defer func() { c.End = v.End }()
		return c.readInfo(ctx)
	})
}

// Of returns the view of one cluster, which need not be in the log yet. Its extent is the whole log's.
func (v View) Of(cluster string) *View {
	v.Cluster, v.pinged = cluster, new(pinged)
	v.Feeds = slices.DeleteFunc(slices.Clone(v.Feeds), func(fd *Feed) bool { return fd.Key.Cluster != cluster })
	v.Descriptions = maps.Clone(v.Descriptions)
	maps.DeleteFunc(v.Descriptions, func(key wire.Key, _ []wire.Described) bool { return key.Cluster != cluster })
	return &v
}

// ForEach does something for each item, [ClustersAtOnce] at a time. The first error ends all.
func ForEach[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(ClustersAtOnce)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}

// Narrow returns a view of one source, namespace and name, each if it is set. Cluster-scoped objects stay in it.
func (v View) Narrow(source, namespace, name string) *View {
	v.Reader = v.Select(source, namespace)
	if v.Name = name; namespace != "" {
		v.Namespaces = append(v.Namespaces, "")
	}
	return &v
}

// Concerns reports whether a feed may hold what the view is about. With a namespace and no source, that is no cluster-scoped kind but Namespace.
func (v *View) Concerns(feed wire.Key) bool {
	d, described := v.Descriptions.At(feed, time.Time{})
	return feed.Source == "" || v.Has(feed) && (!described || d.Namespaced || len(v.Namespaces) == 0 || len(v.Sources) > 0 || d.Group == "" && d.Kind == "Namespace")
}

// Bridge says who writes the cluster, and whether it is still there. It asks the bridge, once. No listener shows a crash
// at once, and an answer shows a bridge whose heartbeats NATS does not store. If there is no way to ask, heartbeats decide.
func (v *View) Bridge(ctx context.Context) Bridge {
	v.pinged.once.Do(func() {
		b := v.LastBridge()
		beat, err := v.Log.Ping(ctx, v.Selection)
		if err == nil {
			beat.ClusterID = cmp.Or(beat.ClusterID, b.ClusterID)
			b.Heartbeat, b.Heard = beat, v.Now
		}
		b.Down = err != nil && !b.Stopped && (errors.Is(err, log.ErrNoWriter) || v.Now.Sub(b.Beat) > SilenceOf(0))
		v.pinged.bridge = b
	})
	return v.pinged.bridge
}

// LastBridge takes the last heartbeat at its word.
func (v *View) LastBridge() Bridge { return *cmp.Or(v.Bridges[v.Cluster], &Bridge{}) }

// StartProblem says what the log lacks of the time from since on, or returns nil.
func (v *View) StartProblem(since time.Time) *Problem {
	p := &Problem{Cause: BeforeStart, Feed: wire.Key{Cluster: v.Cluster}, Detail: "the stream began at " + words.Clock(v.First) + ", and knows nothing earlier"}
	switch {
	case v.First.IsZero():
		p.Detail = "the stream has no messages"
	case !since.Before(v.First):
		return nil
	case v.Dropped:
		p.Detail = "retention has removed what came before " + words.Clock(v.First)
	}
	return p
}

// Lag says why the log's state may have lagged the cluster's at a time, or with the zero time may lag it now.
func (v *View) Lag(ctx context.Context, at time.Time) (problems []Problem, _ error) {
	if n := len(v.Holes); at.IsZero() && n > 0 && v.Holes[n-1].To.IsZero() {
		return []Problem{{Cause: BridgeFailing, Feed: wire.Key{Cluster: v.Cluster}, Detail: v.Holes[n-1].Text}}, nil
	}
	if at.IsZero() {
		if p := v.Bridge(ctx).Problem(v.Now); p != nil && p.Cause != BridgeSilent {
			p.Feed.Cluster = v.Cluster
			if problems = append(problems, *p); p.Cause != BridgeFailing {
				return problems, nil // What its feeds last said is out of date.
			}
		}
		for _, fd := range v.Feeds {
			if v.Concerns(fd.Key) {
				problems = append(problems, fd.failure()...)
			}
		}
		return problems, nil
	}
	var closed []Problem
	t := &Timeline{View: v, Window: Window{at, at}, OnOutage: func(p Problem) error {
		if p.Cause == FeedClosed {
			closed = append(closed, p)
		} else {
			problems = append(problems, p)
		}
		return nil
	}}
	// One closed feed beside open ones is a namespace that has left the source, which leaves the rest complete.
	if _, err := t.Read(ctx, nil); err != nil || t.Unfollowed() == nil {
		return problems, err
	}
	for _, fd := range v.Feeds {
		if len(closed) == 0 && fd.Phase == Closed && v.Has(fd.Key) && fd.Stored.Before(at) && (fd.Key.Namespace == "" || len(v.Namespaces) > 0) {
			closed = append(closed, Problem{Cause: FeedClosed, Feed: fd.Key, From: fd.Stored})
		}
	}
	if len(closed) == 0 {
		return append(problems, *t.Unfollowed()), nil
	}
	return append(problems, closed[len(closed)-1]), nil
}
