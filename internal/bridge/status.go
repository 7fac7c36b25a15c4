package bridge

import (
	"errors"
	"time"

	"github.com/kubewake/kubewake/internal/daemon/telemetry"
)

// stalledAfter is longer than a NATS leader election, which should not make a writer unready.
const stalledAfter = 15 * time.Second

// status is what metrics and /readyz show.
func (b *bridge) status() telemetry.Status {
	t, plan := b.term.Load(), b.plans.newest.Load()
	s := telemetry.Status{Leader: t != nil, NATSConnected: b.js.Conn().IsConnected()}
	if plan != nil {
		s.Waiting = len(plan.Waiting)
	}
	if t != nil {
		s.QueueBytes, s.QueuedSince = t.writer.Backlog()
		s.StreamBytes, s.StreamMaxBytes, s.StreamTooSmall = t.usage.Load().Bytes, t.pace.maxBytes, t.tooSmall.Load()
		for _, feed := range t.writer.Feeds() {
			if f := feed.Status(); f.State != "" {
				s.Feeds = append(s.Feeds, telemetry.FeedStatus{Source: f.ID.Source, State: f.State, Objects: f.Objects, Progress: f.Progress})
			}
		}
	}
	switch {
	case !s.NATSConnected:
		s.NotReady = errors.New("not connected to NATS")
	case plan == nil:
		s.NotReady = errors.New("waiting for the API server")
	case t == nil && (b.leading.Load() || !b.Config.LeaderElection.Enabled):
		s.NotReady = errors.New("claiming the stream")
	case !s.QueuedSince.IsZero() && time.Since(s.QueuedSince) > stalledAfter:
		s.NotReady = errors.New("commits to the stream are stalled")
	}
	return s
}
