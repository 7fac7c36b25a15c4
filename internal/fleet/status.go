package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// Status is the output of fleet status -o json.
type Status struct {
	Hub string `json:"hub"`
	// Healthy means that neither the hub nor any cluster has a problem.
	Healthy bool      `json:"healthy"`
	Time    time.Time `json:"time"`
	// Problems are those of the hub itself.
	Problems []Problem  `json:"problems"`
	Clusters []*Cluster `json:"clusters"`
}

// Cluster is how one cluster stands in the hub.
type Cluster struct {
	Cluster string `json:"cluster"`
	// Stream and Domain say where its source is. Stream is empty if the hub has its messages and no source for it.
	Stream  string `json:"stream,omitempty"`
	Domain  string `json:"domain,omitempty"`
	Healthy bool   `json:"healthy"`
	// Writer, Feeds, Failing and Objects are as the hub has them, and so are out of date by its lag.
	Writer  state.Writer       `json:"writer"`
	Feeds   int                `json:"feeds"`
	Failing []state.FeedStatus `json:"failing"`
	Objects int                `json:"objects"`
	// Lag is how many messages the hub has yet to copy. It is nil if that cannot be known.
	Lag      *uint64   `json:"lag,omitempty"`
	Problems []Problem `json:"problems"`

	// source is nil if Stream is empty, and origin also if the stream cannot be asked, for the reason in unreachable.
	source      *jetstream.StreamSource
	origin      *jetstream.StreamInfo
	unreachable error
	// newest is the hub's last message of the cluster. It is read after origin, so a hub that keeps up shows no lag.
	newest wire.Record
}

// Problem is something wrong, with what to do about it.
type Problem struct {
	Problem string `json:"problem"`
	Fix     string `json:"fix"`
}

// Status returns how each cluster stands in the hub, and each problem with its fix.
func (f *Fleet) Status(ctx context.Context) (*Status, error) {
	info, err := f.info(ctx)
	if err != nil {
		return nil, err
	}
	members := f.members(ctx, &info.Config)
	clusters, err := f.survey(ctx, members)
	if err != nil {
		return nil, err
	}
	status := &Status{Hub: f.name(), Time: info.TimeStamp, Problems: []Problem{}, Clusters: clusters}
	// A source that is itself a hub brings clusters that have no source of their own.
	allKnown := !slices.ContainsFunc(members, func(m member) bool { return m.cluster == "" })
	example, originBytes := "CLUSTER", uint64(0)
	for _, c := range slices.Backward(clusters) {
		if c.source == nil && allKnown {
			c.note("the hub has its messages, but no source for it", f.command("remove", c.Cluster)+" drops them, and "+f.command("add", c.Cluster)+" goes on copying")
		}
		if c.source != nil {
			example = c.Cluster
			f.judgeSource(c, info)
		}
		if c.origin != nil && !filters(c.source) {
			originBytes += c.origin.State.Bytes
		}
		f.judgeBridge(c)
		c.Healthy = len(c.Problems) == 0
	}
	if len(members) == 0 {
		status.Problems = append(status.Problems, Problem{"it has no sources", f.command("add", example)})
	}
	for _, b := range hubBreaches(&info.Config) {
		status.Problems = append(status.Problems, Problem{b.problem, f.command("add", example)})
	}
	if problem := lacksRoom(&info.Config, originBytes); problem != nil {
		status.Problems = append(status.Problems, *problem)
	}
	status.Healthy = len(status.Problems) == 0 && !slices.ContainsFunc(clusters, func(c *Cluster) bool { return !c.Healthy })
	return status, nil
}

// survey returns, sorted, each cluster that has a source or messages in the hub.
func (f *Fleet) survey(ctx context.Context, members []member) ([]*Cluster, error) {
	byName := map[string]*Cluster{}
	named := func(name string) *Cluster {
		if byName[name] == nil {
			byName[name] = &Cluster{Cluster: name, Writer: state.Writer{State: state.WriterDown}, Failing: []state.FeedStatus{}, Problems: []Problem{}}
		}
		return byName[name]
	}
	// All are asked at once, so that the links which are down cost one time-out together.
	var origins errgroup.Group
	for _, m := range members {
		if m.cluster == "" || byName[m.cluster] != nil {
			continue
		}
		c := named(m.cluster)
		c.source, c.Stream, c.Domain = m.source, m.source.Name, domainOf(m.source)
		origins.Go(func() error {
			c.origin, c.unreachable = f.origin(ctx, m.source)
			return ctx.Err()
		})
	}
	if err := origins.Wait(); err != nil {
		return nil, err
	}
	hub, err := state.Open(ctx, f.Hub)
	if err != nil {
		return nil, err
	}
	views, err := hub.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	statuses, err := hub.Statuses(ctx, views, false)
	if err != nil {
		return nil, err
	}
	for _, s := range statuses {
		c := named(s.Cluster)
		c.Writer, c.Feeds = s.Writer, len(s.Feeds)
		for _, feed := range s.Feeds {
			c.Objects += feed.Objects
			if feed.State == event.StateFailing {
				c.Failing = append(c.Failing, feed)
			}
		}
	}
	clusters := slices.AppendSeq([]*Cluster{}, maps.Values(byName))
	slices.SortFunc(clusters, func(a, b *Cluster) int { return cmp.Compare(a.Cluster, b.Cluster) })
	return clusters, state.ForEach(ctx, clusters, func(ctx context.Context, _ int, c *Cluster) (err error) {
		c.newest, err = f.of(c.Cluster).Newest(ctx)
		return err
	})
}

func (c *Cluster) note(problem, fix string) { c.Problems = append(c.Problems, Problem{problem, fix}) }

// judgeSource notes what keeps the hub from having all of a cluster's stream.
func (f *Fleet) judgeSource(c *Cluster, hub *jetstream.StreamInfo) {
	if transforms(c.source) {
		c.note("its source transforms subjects, so readers skip its messages", f.command("add", c.Cluster))
	}
	switch {
	case errors.Is(c.unreachable, jetstream.ErrStreamNotFound):
		c.note(c.unreachable.Error(), "start its bridge, or retire the cluster with "+f.command("remove", c.Cluster))
		return
	case errors.Is(c.unreachable, errNoAnswer):
		c.note(c.unreachable.Error(), "bring its leaf node or its link back; the hub then catches up by itself")
		return
	case c.unreachable != nil:
		c.note("its stream cannot be asked: "+c.unreachable.Error(), "let this user ask for that stream's info")
		return
	}
	for _, b := range retentionBreaches(&hub.Config, &c.origin.Config) {
		c.note(b.problem, f.command("add", c.Cluster))
	}
	if filters(c.source) {
		return
	}
	c.Lag = new(lagOf(c.origin, c.newest))
	if why := stalled(c.origin, c.newest, hub.TimeStamp); why != "" {
		c.note("its source is stalled: "+why, f.command("repair", c.Cluster)+", if that lasts for more than a minute")
	}
}

// judgeBridge notes what the bridge reports of itself, as far as the hub has heard.
func (f *Fleet) judgeBridge(c *Cluster) {
	look := fmt.Sprintf("see `kubewake status --cluster %s --hub %s`, and the bridge's log", c.Cluster, f.name())
	// A bridge that the hub does not hear may be well.
	heard := c.unreachable == nil && (c.Lag == nil || *c.Lag == 0)
	switch {
	case c.Writer.State == state.WriterStopped, c.Writer.State == state.WriterDown && heard:
		c.note("its bridge is "+string(c.Writer.State), "start it, or retire the cluster with "+f.command("remove", c.Cluster))
	case c.Writer.Error != "":
		c.note(c.Writer.Error, look)
	}
	if len(c.Failing) > 0 {
		first := c.Failing[0]
		problem := wire.Key{Source: first.Source, Namespace: first.Namespace}.FeedName() + " is failing: " + first.Error
		if len(c.Failing) > 1 {
			problem = fmt.Sprintf("%d feeds are failing; %s", len(c.Failing), problem)
		}
		c.note(problem, look)
	}
}

// recreated reports whether a cluster's stream was made after the hub last copied from it, so that their offsets cannot be compared.
// Equal offsets count as the same stream, since the two times are from different clocks.
func recreated(origin *jetstream.StreamInfo, newest wire.Record) bool {
	return newest.Origin != 0 && origin.Created.After(newest.Stored) && newest.Origin != origin.State.LastSeq
}

// lagOf returns how many of a stream's messages the hub lacks, given the newest that it has.
func lagOf(origin *jetstream.StreamInfo, newest wire.Record) uint64 {
	if recreated(origin, newest) {
		return origin.State.Msgs
	}
	return min(origin.State.LastSeq-min(newest.Origin, origin.State.LastSeq), origin.State.Msgs)
}

// stalled says why the hub seems to have stopped copying a stream, or nothing.
func stalled(origin *jetstream.StreamInfo, newest wire.Record, now time.Time) string {
	switch quiet := now.Sub(newest.Stored); {
	case origin.State.Msgs == 0 || newest.Origin == origin.State.LastSeq:
		return ""
	case newest.Origin == 0:
		return "the hub has none of its messages"
	case recreated(origin, newest):
		return "its stream was made again, and the hub has nothing of the new one"
	case quiet <= state.SilenceOf(origin.Config.MaxAge):
		return ""
	case newest.Origin > origin.State.LastSeq:
		return "its stream went back in time, and the hub has copied nothing for " + age(quiet)
	default:
		return "the hub has copied nothing for " + age(quiet)
	}
}
