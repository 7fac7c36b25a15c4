package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/stream"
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
	// LastCheck is when it last agreed with a list of the cluster, on the bridge's clock.
	LastCheck time.Time `json:"lastCheck,omitzero"`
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

// StatusOptions are the flags of status.
type StatusOptions struct {
	// All shows closed feeds too.
	All bool
	// Check fails unless the status is healthy. Strict also fails on whatever waits, was warned of or was rejected.
	Check, Strict bool
}

// Status prints the writer and its feeds.
func (s *Session) Status(ctx context.Context, options StatusOptions) error {
	err := s.Reader.Recount(ctx, s.Outline)
	if err != nil {
		return err
	}
	status := s.status(ctx, options.All)
	if s.Format == JSON {
		err = render.JSON(s.Out, status)
	} else {
		err = printStatus(s.Out, status)
	}
	return cmp.Or(err, options.verdict(s.Console, status))
}

// hubStatus is the output of status --all-clusters -o json.
type hubStatus struct {
	Healthy  bool     `json:"healthy"`
	Clusters []Status `json:"clusters"`
}

// Status is [Session.Status] for every cluster.
func (h *Hub) Status(ctx context.Context, options StatusOptions) error {
	statuses, err := h.Statuses(ctx, options.All)
	if err != nil {
		return err
	}
	if h.Format == JSON {
		err = render.JSON(h.Out, hubStatus{allHealthy(statuses), statuses})
	} else {
		err = printHubStatus(h.Out, statuses)
	}
	return cmp.Or(err, options.verdict(h.Console, statuses...))
}

// Statuses returns what the hub says about each cluster's bridge, with the closed feeds if asked.
func (h *Hub) Statuses(ctx context.Context, closed bool) (statuses []Status, _ error) {
	if err := h.Whole.Reader.Recount(ctx, h.Whole.Outline); err != nil {
		return nil, err
	}
	for _, s := range h.Clusters {
		statuses = append(statuses, s.status(ctx, closed))
	}
	return statuses, nil
}

func (s *Session) status(ctx context.Context, closed bool) Status {
	writer, state := s.Writer(ctx), s.Info.State
	status := Status{
		Cluster: s.Reader.Cluster,
		Healthy: writer.State == WriterRunning && writer.Error == "",
		Time:    s.Info.TimeStamp,
		Stream:  StreamState{Name: s.Reader.Stream.Name, Messages: state.Msgs, Bytes: state.Bytes},
		Writer:  writer,
		Feeds:   []Feed{},
	}
	if state.Msgs > 0 {
		status.Stream.Oldest = s.First
	}
	for _, fd := range s.Outline.Feeds {
		if closed || fd.Phase != stream.Closed {
			status.Feeds = append(status.Feeds, feedOf(fd))
		}
	}
	if slices.ContainsFunc(status.Feeds, func(f Feed) bool { return f.State == event.StateFailing }) {
		status.Healthy = false
	}
	return status
}

func allHealthy(statuses []Status) bool {
	return !slices.ContainsFunc(statuses, func(s Status) bool { return !s.Healthy })
}

// verdict fails if a check was asked for, and does not pass.
func (o StatusOptions) verdict(console Console, statuses ...Status) error {
	healthy := allHealthy(statuses)
	unsettled := slices.ContainsFunc(statuses, func(s Status) bool {
		return len(s.Writer.Waiting) > 0 || len(s.Writer.Warnings) > 0 || s.Writer.ReloadError != ""
	})
	if o.Check && !o.Strict && healthy && unsettled {
		console.Notice("the check passes, but not all of the config is in effect; --strict fails on that")
	}
	if (o.Check || o.Strict) && !healthy || o.Strict && unsettled {
		return ErrReported
	}
	return nil
}

func feedOf(fd *stream.Feed) Feed {
	feed := Feed{
		Source: fd.Key.Source, Namespace: fd.Key.Namespace, State: cmp.Or(fd.State, event.StateListing), Error: fd.Error,
		Objects: max(fd.Count, 0), LastMessage: fd.Stored, LastCheck: fd.Checked,
	}
	if fd.Phase == stream.Closed {
		feed.State, feed.Error = event.StateClosed, ""
	}
	if r := fd.Resync; r != nil {
		feed.LastResync = &Resync{Time: r.Stored, Reason: r.Reason, Mode: r.Mode, Finished: r.Finished, Gap: r.Gap}
	}
	return feed
}
