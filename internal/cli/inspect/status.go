package inspect

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/event"
)

// Status is what the stream says about its bridge.
type Status struct {
	Cluster string `json:"cluster"`
	// Healthy means that the writer runs with no error, and that no feed is failing.
	Healthy bool `json:"healthy"`
	// Time is the NATS server's clock, like the other times.
	Time   time.Time   `json:"time"`
	Stream StreamState `json:"stream"`
	Writer Writer      `json:"writer"`
	Feeds  []Feed      `json:"feeds"`
}

// StreamState is the size of the stream.
type StreamState struct {
	Name     string    `json:"name"`
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	Oldest   time.Time `json:"oldest,omitzero"`
}

// Feed is a feed as it last reported itself.
type Feed struct {
	Source string `json:"source"`
	// Namespace is empty for a feed of the whole cluster.
	Namespace   string      `json:"namespace,omitempty"`
	State       event.State `json:"state"`
	Error       string      `json:"error,omitempty"`
	Objects     int         `json:"objects"`
	LastMessage time.Time   `json:"lastMessage"`
	// LastResync is nil once its markers have left the stream.
	LastResync *Resync `json:"lastResync,omitempty"`
}

// Resync is a feed's newest marker.
type Resync struct {
	Time     time.Time    `json:"time"`
	Reason   event.Reason `json:"reason"`
	Mode     event.Mode   `json:"mode"`
	Finished bool         `json:"finished"`
	Gap      bool         `json:"gap"`
}

// feedID is a feed's subject tokens.
type feedID struct{ source, scope string }

// Status reads the last heartbeat, and three messages for each feed, however many objects there are.
func (s *Stream) Status(ctx context.Context) (Status, error) {
	feeds, err := s.feeds(ctx, "")
	if err != nil {
		return Status{}, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for id, feed := range feeds {
		if feed.State != event.StateClosed {
			group.Go(func() error { return s.recount(groupCtx, id, feed) })
		}
	}
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	writer, err := s.Writer(ctx)
	if err != nil {
		return Status{}, err
	}
	info, err := s.info(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Cluster: s.cluster,
		Healthy: writer.State == WriterRunning && writer.Error == "",
		Time:    info.TimeStamp,
		Stream:  StreamState{Name: s.name, Messages: info.State.Msgs, Bytes: info.State.Bytes},
		Writer:  writer,
		Feeds:   make([]Feed, 0, len(feeds)),
	}
	if info.State.Msgs > 0 {
		status.Stream.Oldest = info.State.FirstTime
	}
	for _, feed := range feeds {
		status.Feeds = append(status.Feeds, *feed)
		status.Healthy = status.Healthy && feed.State != event.StateFailing
	}
	slices.SortFunc(status.Feeds, func(a, b Feed) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Namespace, b.Namespace))
	})
	return status, nil
}

// Behind says why the stream's state of a source may lag the cluster's.
func (s *Stream) Behind(ctx context.Context, source, namespace string) (reasons []string, err error) {
	feeds, err := s.feeds(ctx, source)
	if err != nil {
		return nil, err
	}
	writer, err := s.Writer(ctx)
	if err != nil {
		return nil, err
	} else if writer.State != WriterRunning {
		return []string{"the bridge is " + string(writer.State)}, nil
	}
	for id, feed := range feeds {
		if feed.State == event.StateFailing && (namespace == "" || feed.Namespace == "" || feed.Namespace == namespace) {
			reasons = append(reasons, id.String()+" is failing: "+feed.Error)
		}
	}
	slices.Sort(reasons)
	return reasons, nil
}

// OpenSources returns the names of the sources that have a feed which is not closed.
func (s *Stream) OpenSources(ctx context.Context) (names []string, err error) {
	feeds, err := s.feeds(ctx, "")
	for _, feed := range feeds {
		if feed.State != event.StateClosed {
			names = append(names, feed.Source)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// feeds reads the last marker and checkpoint of each feed of one source, or of all.
func (s *Stream) feeds(ctx context.Context, source string) (map[feedID]*Feed, error) {
	feeds := map[feedID]*Feed{}
	for _, name := range []string{event.TokenResync, event.TokenCheckpoint} {
		err := s.scan(ctx, span{filters: []string{s.subject(orAll(source), "*", name)}, lastOnly: true}, func(m *message) error {
			id := feedID{m.subject.Source, m.subject.Namespace}
			feed := cmp.Or(feeds[id], &Feed{Source: Name(id.source), Namespace: namespaceOf(id.scope)})
			if feed.apply(m) {
				feeds[id] = feed
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return feeds, nil
}

// apply takes in a marker or a checkpoint, and reports whether m is one. Checkpoints come last, and overrule markers.
func (f *Feed) apply(m *message) bool {
	switch m.kind() {
	case event.TypeResyncBegin, event.TypeResyncEnd:
		_, marker, err := decode[event.Marker](m)
		if err != nil {
			return false
		}
		f.LastResync = &Resync{m.stored, marker.Reason, marker.Mode, m.kind() == event.TypeResyncEnd, marker.Gap}
		f.State = event.StateListing
	case event.TypeCheckpoint:
		_, checkpoint, err := decode[event.Checkpoint](m)
		if err != nil {
			return false
		}
		f.State, f.Error = checkpoint.State, checkpoint.Error
	default:
		return false
	}
	f.takeCount(m)
	return true
}

func (f *Feed) takeCount(m *message) bool {
	n, ok := m.count()
	if ok && !m.stored.Before(f.LastMessage) {
		f.Objects, f.LastMessage = n, m.stored
	}
	return ok
}

// recount takes the count from the feed's newest message.
func (s *Stream) recount(ctx context.Context, id feedID, feed *Feed) error {
	filter := s.subject(id.source, id.scope, "*")
	if id.scope == event.TokenAll {
		filter = s.subject(id.source, "*", "*")
	}
	m, err := s.last(ctx, filter)
	if m == nil || feed.takeCount(m) {
		return err
	}
	// That was a part or a foreign message, which is rare enough for the slow way.
	return s.scan(ctx, span{filters: []string{filter}, lastOnly: true, headersOnly: true}, func(m *message) error {
		feed.takeCount(m)
		return nil
	})
}
