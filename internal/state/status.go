package state

import (
	"cmp"
	"context"
	"time"

	"github.com/kubewake/kubewake/event"
)

// The JSON names in this file are the output of `kubewake status`.

// Status is what the stream says about its bridge.
type Status struct {
	Cluster string `json:"cluster"`
	// Healthy means that the writer runs with no error, and that no feed is failing.
	Healthy bool `json:"healthy"`
	// Time is the NATS server's clock, like the other times.
	Time   time.Time    `json:"time"`
	Stream StreamState  `json:"stream"`
	Writer Writer       `json:"writer"`
	Feeds  []FeedStatus `json:"feeds"`
}

// StreamState is the size of the stream.
type StreamState struct {
	Name     string    `json:"name"`
	Messages uint64    `json:"messages"`
	Bytes    uint64    `json:"bytes"`
	Oldest   time.Time `json:"oldest,omitzero"`
}

// FeedStatus is a feed as it last reported itself.
type FeedStatus struct {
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
	LastResync *LastResync `json:"lastResync,omitempty"`
}

// LastResync is a feed's newest marker.
type LastResync struct {
	Time     time.Time    `json:"time"`
	Reason   event.Reason `json:"reason"`
	Mode     event.Mode   `json:"mode"`
	Finished bool         `json:"finished"`
	Gap      bool         `json:"gap"`
}

// WriterState says whether a bridge is writing to the stream.
type WriterState string

// The states of the writer.
const (
	WriterRunning WriterState = "running"
	// WriterStopped has shut down cleanly.
	WriterStopped WriterState = "stopped"
	// WriterDown has gone without a last heartbeat.
	WriterDown WriterState = "down"
)

// Writer is the bridge that answers, or else the one that wrote the last heartbeat.
type Writer struct {
	State     WriterState `json:"state"`
	Instance  string      `json:"instance,omitempty"`
	Version   string      `json:"version,omitempty"`
	Epoch     string      `json:"epoch,omitempty"`
	ClusterID string      `json:"clusterId,omitempty"`
	// Heartbeat is zero if the stream holds none.
	Heartbeat   time.Time          `json:"heartbeat,omitzero"`
	Error       string             `json:"error,omitempty"`
	Waiting     []event.Waiting    `json:"waiting,omitempty"`
	Warnings    []string           `json:"warnings,omitempty"`
	ReloadError string             `json:"reloadError,omitempty"`
	Attribution *event.Attribution `json:"attribution,omitempty"`
}

// Writer says who writes the cluster, as [View.Bridge] does.
func (v *View) Writer(ctx context.Context) Writer {
	b := v.Bridge(ctx)
	w := Writer{WriterRunning, b.Instance, b.Version, b.Epoch, b.ClusterID, b.Beat, b.Error, b.Waiting, b.Warnings, b.ReloadError, b.Attribution}
	if b.Stopped {
		w.State = WriterStopped
	} else if b.Down {
		w.State = WriterDown
	}
	return w
}

// Statuses returns the status of each of the view's clusters, with the closed feeds if asked.
func (v *View) Statuses(ctx context.Context, clusters []*View, closed bool) ([]Status, error) {
	if err := v.recount(ctx); err != nil {
		return nil, err
	}
	statuses := make([]Status, len(clusters))
	return statuses, ForEach(ctx, clusters, func(ctx context.Context, i int, v *View) error {
		problems, err := v.Lag(ctx, time.Time{})
		statuses[i] = Status{
			Cluster: v.Cluster, Healthy: len(problems) == 0, Time: v.Now, Writer: v.Writer(ctx), Feeds: []FeedStatus{},
			Stream: StreamState{Name: v.Log.Name(), Messages: v.Messages, Bytes: v.Bytes, Oldest: v.First},
		}
		for _, fd := range v.Feeds {
			if closed || fd.Phase != Closed {
				statuses[i].Feeds = append(statuses[i].Feeds, fd.status())
			}
		}
		return err
	})
}

func (fd *Feed) status() FeedStatus {
	feed := FeedStatus{
		Source: fd.Key.Source, Namespace: fd.Key.Namespace, State: cmp.Or(fd.State, event.StateListing), Error: fd.Error,
		Objects: max(fd.Count, 0), LastMessage: fd.Stored, LastCheck: fd.Checked,
	}
	if fd.Phase == Closed {
		feed.State, feed.Error = event.StateClosed, ""
	}
	if r := fd.Resync; r != nil {
		feed.LastResync = &LastResync{Time: r.Stored, Reason: r.Reason, Mode: r.Mode, Finished: r.Finished, Gap: r.Gap}
	}
	return feed
}
