package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/stream"
)

// Window is a stretch of time on the NATS server's clock, with both its ends.
type Window struct {
	// Since is zero for the stream's oldest message, and Until for now.
	Since, Until time.Time
}

// walk reads the events of a window, and finds out where the stream did not follow the cluster in it.
type walk struct {
	scope
	Window
	// follow goes on past the stream's present end.
	follow bool
	// onEvent gets each event. lateSince is set on one that was caught up after an outage which began then.
	// Events from past the window come too, for as long as some of them may be changes that were made inside it.
	onEvent func(ctx context.Context, e *stream.Event, lateSince time.Time) error
	// onOutage gets each outage that touches the window, when that ends or the walk does.
	onOutage func(stream.Outage) error

	coverage stream.Coverage
	// followed is set once the scope's source has had an open feed in the window.
	followed bool
}

// holds reports whether an event happened, or may have happened, before the window's end.
func (w Window) holds(e *stream.Event, lateSince time.Time) bool {
	return !w.passed(e.Stored) || !lateSince.IsZero() && !w.passed(lateSince)
}

func (w Window) passed(t time.Time) bool { return !w.Until.IsZero() && t.After(w.Until) }

func (s *Session) walk(ctx context.Context, w *walk) error {
	w.coverage.Silence = stream.SilenceOf(s.Info.Config.MaxAge)
	if w.Since.After(s.Info.State.FirstTime) {
		if err := w.reader.Lead(ctx, w.Since, func(e *stream.Event) { w.coverage.See(e) }); err != nil {
			return err
		}
	}
	report := func(outages []stream.Outage) error {
		for _, outage := range outages {
			if !w.passed(outage.From) && s.concerns(w.Query, outage.Feed) {
				if err := w.onOutage(outage); err != nil {
					return err
				}
			}
		}
		return nil
	}
	w.followed = w.coverage.Follows(w.Source)
	sub := stream.Subscription{Start: stream.FromTime(w.Since), Finite: !w.follow, Description: "kubewake command"}
	err := w.reader.Subscribe(ctx, sub, func(ctx context.Context, e *stream.Event) error {
		// Only the first message past the window shows whether the bridge was still there at its end.
		ended, lateSince := w.coverage.See(e)
		if err := report(ended); err != nil {
			return err
		}
		if !w.followed && !w.passed(e.Stored) && w.Source != "" {
			w.followed = w.coverage.Follows(w.Source)
		}
		if w.passed(e.Stored) && !w.coverage.Owes(w.Until) {
			return stream.ErrEnough
		}
		return w.onEvent(ctx, e, lateSince)
	})
	if err != nil {
		return err
	}
	return report(s.openOutages(ctx, w))
}

// openOutages returns those that last beyond the walk. A bridge that crashed has left no message to say so.
func (s *Session) openOutages(ctx context.Context, w *walk) []stream.Outage {
	open, heard := w.coverage.Open(), w.coverage.Heard
	if heard.IsZero() || w.passed(heard) || len(open) > 0 && open[0].Cause == stream.BridgeStopped {
		return open
	}
	last := stream.Outage{Cause: stream.BridgeLost, From: heard}
	if s.Writer(ctx).State == WriterRunning {
		if s.Info.TimeStamp.Sub(heard) <= w.coverage.Silence {
			return open
		}
		last.Cause = stream.BridgeSilent
	}
	return append([]stream.Outage{last}, open...)
}

// describe says in a sentence what was not followed, and when.
func describe(o stream.Outage) string {
	what := map[stream.Cause]string{
		stream.BridgeStopped: "the bridge was stopped", stream.BridgeLost: "the bridge was down", stream.BridgeSilent: "the bridge was silent",
		stream.FeedFailing: o.Feed.FeedName() + " was failing", stream.FeedClosed: o.Feed.FeedName() + " was closed",
	}[o.Cause]
	text := fmt.Sprintf("%s from %s on", what, clock(o.From))
	if !o.To.IsZero() {
		text = fmt.Sprintf("%s from %s to %s (%s)", what, clock(o.From), clock(o.To), span(o.To.Sub(o.From)))
	}
	if o.Error != "" {
		text += ": " + o.Error
	}
	return text
}

// clock spells a local time, with its date unless that is today's.
func clock(t time.Time) string { return t.Local().Format(dated(t, time.TimeOnly)) }

func dated(t time.Time, layout string) string {
	if t.Local().Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return layout
	}
	return time.DateOnly + " " + layout
}

func span(d time.Duration) string {
	if d < time.Second {
		return "under 1s"
	}
	return duration.HumanDuration(d)
}

// missingStart says what the stream lacks of the time from since on, or nothing.
func (s *Session) missingStart(since time.Time) string {
	switch state := s.Info.State; {
	case state.Msgs == 0:
		return "the stream has no messages"
	case !since.Before(state.FirstTime):
		return ""
	case state.FirstSeq > 1:
		return "retention has removed what came before " + clock(state.FirstTime)
	}
	return "the stream began at " + clock(s.Info.State.FirstTime) + ", and knows nothing earlier"
}

// unfollowed says that a walk's source had no open feed, or nothing.
func (w *walk) unfollowed() string {
	if w.Source == "" || w.followed {
		return ""
	}
	return stream.Key{Source: w.Source, Namespace: w.Namespace}.FeedName() + " was not being followed at that time"
}

// staleness says why the stream's state at a past time may have lagged the cluster's, and from when its knowledge was.
func (s *Session) staleness(ctx context.Context, sc scope, at time.Time) (asOf time.Time, reasons []string, _ error) {
	var closed []stream.Outage
	note := func(o stream.Outage) {
		reasons = append(reasons, fmt.Sprintf("%s, so what the stream knew was %s old", describe(o), span(at.Sub(o.From))))
		if asOf.IsZero() || o.From.Before(asOf) {
			asOf = o.From
		}
	}
	w := &walk{
		scope: sc, Window: Window{at, at},
		onEvent: func(context.Context, *stream.Event, time.Time) error { return nil },
		onOutage: func(o stream.Outage) error {
			if o.Cause == stream.FeedClosed {
				closed = append(closed, o)
			} else {
				note(o)
			}
			return nil
		},
	}
	if err := s.walk(ctx, w); err != nil || w.unfollowed() == "" {
		return asOf, reasons, err
	}
	// One closed feed beside open ones is a namespace that has left the source, which leaves the rest complete.
	text := w.unfollowed()
	for _, fd := range s.Outline.Feeds {
		if len(closed) == 0 && fd.Phase == stream.Closed && fd.Key.Source == sc.Source && fd.Stored.Before(at) && cmp.Or(fd.Key.Namespace, sc.Namespace) == sc.Namespace {
			closed = append(closed, stream.Outage{Cause: stream.FeedClosed, Feed: fd.Key, From: fd.Stored})
		}
	}
	if len(closed) == 0 {
		return asOf, append(reasons, text), nil
	}
	note(closed[len(closed)-1])
	return asOf, reasons, nil
}
