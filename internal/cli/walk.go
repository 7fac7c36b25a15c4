package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubewake/kubewake/internal/stream"
)

// commandReader tells an operator who lists the stream's consumers whose these are.
const commandReader = "kubewake command"

// Window is a stretch of time as [stream.Event.At] tells it, with both its ends.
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
	// upTo, if set, is the last place to read. If the walk follows, its caller brings the later events.
	upTo uint64
	// onEvent gets each event. lateSince is set on one that was caught up after an outage which began then.
	// Events from past the window come too, for as long as some of them may be changes that were made inside it.
	onEvent func(ctx context.Context, e *stream.Event, lateSince time.Time) error
	// onOutage gets each outage that touches the window, when that ends or the walk does.
	onOutage func(stream.Outage) error

	coverage stream.Coverage
	repeats  stream.Repeats
	// followed is set once the scope's source has had an open feed in the window.
	followed bool
	// place is that of the last event seen.
	place uint64
}

// holds reports whether an event happened, or may have happened, before the window's end.
func (w Window) holds(e *stream.Event, lateSince time.Time) bool {
	return !w.passed(e.At()) || !lateSince.IsZero() && !w.passed(lateSince)
}

func (w Window) passed(t time.Time) bool { return !w.Until.IsZero() && t.After(w.Until) }

// beyond reports whether no event of the window can follow one at a time.
func (s *Session) beyond(w Window, t time.Time) bool {
	if s.onHub() {
		t = t.Add(-stream.Disorder)
	}
	return w.passed(t)
}

func (s *Session) walk(ctx context.Context, w *walk) error {
	start, err := s.lead(ctx, w)
	if err != nil {
		return err
	}
	w.followed = w.coverage.Follows(w.Source)
	sub := stream.Subscription{Start: start, Finite: !w.follow || w.upTo != 0, Description: commandReader}
	err = w.reader.Subscribe(ctx, sub, func(ctx context.Context, e *stream.Event) error { return s.step(ctx, w, e) })
	if err != nil || w.follow {
		return err
	}
	// A feed can find out long after the window that it missed changes in it.
	gaps := w.reader.OpenGaps(s.Outline.Feeds)
	if !w.Until.IsZero() {
		later, err := w.reader.Gaps(ctx, w.place, w.Since)
		if err != nil {
			return err
		}
		gaps = append(later, gaps...)
	}
	return s.report(w, append(s.openOutages(ctx, w), gaps...))
}

// lead tells a walk how things stood before its window, and returns where it is to read on.
func (s *Session) lead(ctx context.Context, w *walk) (stream.Start, error) {
	see := func(e *stream.Event) {
		w.repeats.Seen(e)
		w.coverage.See(e)
	}
	w.coverage.Silence = s.silence()
	switch {
	case s.onHub() && w.Since.After(s.First):
		return w.reader.HubLead(ctx, w.Since, s.Info.State.LastSeq, see)
	case s.onHub():
		return stream.Start{}, nil
	case w.Since.After(s.First):
		return stream.FromTime(w.Since), w.reader.Lead(ctx, w.Since, see, w.coverage.CatchingUp)
	}
	return stream.FromTime(w.Since), nil
}

// silence returns how long the bridge may write nothing.
func (s *Session) silence() time.Duration { return stream.SilenceOf(s.Info.Config.MaxAge) }

// step takes a walk's next event.
func (s *Session) step(ctx context.Context, w *walk, e *stream.Event) error {
	if w.upTo != 0 && e.Place > w.upTo {
		return stream.ErrEnough
	}
	if w.place = e.Place; w.repeats.Seen(e) {
		return nil
	}
	// Only the first message past the window shows whether the bridge was still there at its end.
	ended, lateSince := w.coverage.See(e)
	if e.Copied && e.At().Before(w.Since) {
		w.followed = w.coverage.Follows(w.Source)
		return nil
	}
	if err := s.report(w, ended); err != nil {
		return err
	}
	if !w.followed && !w.passed(e.At()) && w.Source != "" {
		w.followed = w.coverage.Follows(w.Source)
	}
	if s.beyond(w.Window, e.At()) && !w.coverage.Owes(w.Until) {
		return stream.ErrEnough
	}
	return w.onEvent(ctx, e, lateSince)
}

func (s *Session) report(w *walk, outages []stream.Outage) error {
	for _, outage := range outages {
		if !w.passed(outage.From) && s.concerns(w.scope, outage.Feed) {
			if err := w.onOutage(outage); err != nil {
				return err
			}
		}
	}
	return nil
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
		stream.FeedGap: o.Feed.FeedName() + " may have missed changes",
	}[o.Cause]
	text := fmt.Sprintf("%s from %s on", what, clock(o.From))
	if !o.To.IsZero() {
		text = fmt.Sprintf("%s from %s to %s (%s)", what, clock(o.From), clock(o.To), span(o.To.Sub(o.From)))
	}
	if o.Error != "" {
		text += ": " + o.Error
	}
	if o.Cause == stream.FeedGap && !o.To.IsZero() {
		text += ", and was listed again (" + string(o.Reason) + ")"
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
	switch {
	case s.Info.State.Msgs == 0:
		return "the stream has no messages"
	case !since.Before(s.First):
		return ""
	case s.Dropped:
		return "retention has removed what came before " + clock(s.First)
	}
	return "the stream began at " + clock(s.First) + ", and knows nothing earlier"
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
		reasons = append(reasons, describe(o))
		if o.Cause != stream.FeedGap {
			reasons[len(reasons)-1] += ", so what the stream knew was " + span(at.Sub(o.From)) + " old"
		}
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
