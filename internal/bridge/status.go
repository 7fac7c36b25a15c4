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
		s.Waiting, s.Warnings = len(plan.Waiting), len(plan.Warnings)+len(t.warnings())
	}
	if t != nil {
		s.QueueBytes, s.QueuedSince = t.writer.Backlog()
		s.StreamBytes, s.StreamMaxBytes, s.StreamTooSmall = t.usage.Load().Bytes, t.intervals.maxBytes, t.tooSmall.get() != ""
		for _, feed := range t.writer.Feeds() {
			if f := feed.Status(); f.State != "" {
				s.Feeds = append(s.Feeds, telemetry.FeedStatus{Source: f.ID.Source, State: f.State, Objects: f.Objects, Progress: f.Progress, Checked: f.Checked})
			}
		}
	}
	claiming := t == nil && (b.leading.Load() || !b.Config.LeaderElection.Enabled)
	s.NotReady = notReady(&s, plan != nil, claiming, b.sinkFailure.get())
	return s
}

// notReady returns nil for a working writer and for a connected standby. sinkFailure is why the sink is stuck, if that is known.
func notReady(s *telemetry.Status, planned, claiming bool, sinkFailure string) error {
	reason := "commits to the stream are stalled"
	switch {
	case !s.NATSConnected:
		return errors.New("not connected to NATS")
	case !planned:
		return errors.New("waiting for the API server")
	case claiming:
		reason = "claiming the stream"
	case s.QueuedSince.IsZero() || time.Since(s.QueuedSince) <= stalledAfter:
		return nil
	}
	// The route has no login, and a refusal can quote an object's subject.
	if sinkFailure != "" {
		reason += "; the log and `kubewake status` have the cause"
	}
	return errors.New(reason)
}
