package state

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// leadOffsets is how far before its window a timeline begins to read object events, if no feed is catching up.
const leadOffsets = 1024

// Window is a stretch of time, with both its ends. It is compared with [wire.Record.At].
type Window struct {
	// Since is zero for the log's oldest message, and Until for now.
	Since, Until time.Time
}

// Passed reports whether a time is after the window.
func (w Window) Passed(t time.Time) bool { return !w.Until.IsZero() && t.After(w.Until) }

// Holds reports whether an event happened, or may have happened, before the window's end.
func (w Window) Holds(e *wire.Event, lateSince time.Time) bool {
	return !w.Passed(e.At) || !lateSince.IsZero() && !w.Passed(lateSince)
}

// Objects passes on the object events of a window, and says nothing of outages.
func (v *View) Objects(ctx context.Context, w Window, each func(*wire.Event) error) error {
	return v.Read(ctx, log.Start{Time: w.Since}, v.End, func(e *wire.Event) error {
		switch {
		case w.Passed(e.At.Add(-v.Disorder)):
			return log.ErrEnough
		case !e.IsObject(), e.At.Before(w.Since), w.Passed(e.At):
			return nil
		}
		return each(e)
	})
}

// Timeline reads one cluster's events in a window, and finds where the log did not follow the cluster in it.
type Timeline struct {
	View *View
	Window
	// Follows means that the caller goes on past the view's end, with [Timeline.See]. So no outage is left open there.
	Follows bool
	// OnEvent, if set, gets each event. lateSince is set on one that was caught up after an outage which began then.
	// Events from past the window come too, for as long as some of them may be changes that were made inside it.
	OnEvent func(ctx context.Context, e *wire.Event, lateSince time.Time) error
	// OnOutage gets each outage that touches the window, when that ends or the timeline does.
	OnOutage func(Problem) error

	coverage coverage
	repeats  Repeats
	// followed is set once the view's source has had an open feed in the window.
	started, followed bool
	// offset is that of the last event seen. Those up to before precede the window, and only tell its outage state.
	offset, before uint64
}

// Read reads on to the window's end or the view's, and reports whether it got there.
// It stops early once pause, which may be nil, says so after an event. It then holds no cursor, and can be called again.
func (t *Timeline) Read(ctx context.Context, pause func() bool) (done bool, err error) {
	if !t.started {
		t.started, t.coverage.silence, t.coverage.holes = true, SilenceOf(t.View.MaxAge), t.View.Holes
		if t.Since.After(t.View.First) {
			if err := t.View.Retry(ctx, func(func()) error { return t.lead(ctx) }); err != nil {
				return false, err
			}
		}
		t.followed = t.coverage.follows(t.source())
	}
	paused := false
	err = t.View.Read(ctx, log.Start{Offset: t.offset + 1}, t.View.End, func(e *wire.Event) error {
		err := t.See(ctx, e)
		if paused = err == nil && pause != nil && pause(); paused {
			return log.ErrEnough
		}
		return err
	})
	if err != nil || paused {
		return !paused, err
	}
	t.before = 0 // A caller that follows may meet a recreated stream, whose offsets begin again.
	if t.Follows {
		return true, nil
	}
	return true, t.finish(ctx)
}

// lead loads the outage state at the window's start: the last heartbeat, and each open feed's last checkpoint. It leaves the last events to be read.
// Its cost does not grow with the log's length. Once a feed is catching up it leaves all, since only events show where a burst ends.
// That matters only to events, so a timeline of outages alone is spared it.
func (t *Timeline) lead(ctx context.Context) error {
	v := t.View
	see := func(e *wire.Event) error {
		if e.Offset > t.offset && !t.repeats.Seen(e) { // A second try repeats what the first has read.
			t.coverage.see(e)
		}
		t.offset = max(t.offset, e.Offset)
		return nil
	}
	before, err := v.Log.Before(ctx, v.Selection, t.Since)
	if before = min(before, v.End); err != nil || before == 0 {
		return err
	}
	var beat wire.Record
	err = log.SearchBack(ctx, v.Log, []string{v.Heartbeats()}, before+1, func(msg wire.Message) error {
		if wire.HeaderOf(msg.Header).Type == event.TypeHeartbeat {
			beat = msg.Record
		}
		return nil
	}, func() bool { return beat.Offset != 0 })
	// With no heartbeat left, the time is within moments of the log's oldest message.
	if err == nil && beat.Offset != 0 {
		var from uint64
		if from, err = v.Log.Before(ctx, v.Selection, beat.At.Add(-feedSilence)); err == nil && from < beat.Offset {
			err = v.Events(ctx, log.Span{Filters: v.OutlineFilters(), Start: log.Start{Offset: from + 1}, Until: beat.Offset, Sparse: true}, see)
		}
	}
	from, catchingUp := beat.Offset, func() bool { return t.OnEvent != nil && t.coverage.catchingUp() }
	if err == nil && from+leadOffsets < before && !catchingUp() {
		span := log.Span{Filters: v.Subjects(event.TokenCheckpoint), Start: log.Start{Offset: from + 1}, Until: before - leadOffsets}
		err = v.Events(ctx, span, func(e *wire.Event) error {
			if _ = see(e); catchingUp() {
				return log.ErrEnough
			}
			return nil
		})
		if !catchingUp() {
			from = span.Until
		}
	}
	if err == nil {
		t.offset, t.before = max(t.offset, from), before
	}
	return err
}

// See takes the next event. It returns [log.ErrEnough] once no later one can matter to the window.
func (t *Timeline) See(ctx context.Context, e *wire.Event) error {
	if t.offset, t.coverage.silence = e.Offset, SilenceOf(t.View.MaxAge); t.repeats.Seen(e) {
		return nil
	}
	// Only the first message past the window shows whether the bridge was still there at its end.
	ended, lateSince := t.coverage.see(e)
	early := e.Offset <= t.before || e.Summary || t.View.Disorder > 0 && e.At.Before(t.Since)
	if t.source() != "" && (early || !t.followed && !t.Passed(e.At)) {
		t.followed = t.coverage.follows(t.source())
	}
	if early {
		return nil
	}
	switch err := t.report(ended); {
	case err != nil:
		return err
	case t.Passed(e.At.Add(-t.View.Disorder)) && !t.coverage.awaits(t.Until):
		return log.ErrEnough
	case t.OnEvent == nil:
		return nil
	}
	return t.OnEvent(ctx, e, lateSince)
}

func (t *Timeline) report(outages []Problem) error {
	for _, outage := range outages {
		if !t.Passed(outage.From) && t.View.Concerns(outage.Feed) {
			if err := t.OnOutage(outage); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish reports the outages that last beyond what was read, and the gaps that were found only later.
func (t *Timeline) finish(ctx context.Context) (err error) {
	v, open, heard := t.View, t.coverage.openOutages(), t.coverage.heard
	// A bridge that crashed has left no message to say so.
	if !heard.IsZero() && !t.Passed(heard) && (len(open) == 0 || open[0].Cause != BridgeStopped) {
		last := Problem{Cause: BridgeSilent, Feed: wire.Key{Cluster: v.Cluster}, From: heard}
		if b := v.Bridge(ctx); b.Down || b.Stopped {
			last.Cause = BridgeLost
		}
		if i := slices.IndexFunc(v.Holes, func(h log.Hole) bool { return h.To.IsZero() || h.To.After(heard) }); i >= 0 {
			last.Cause, last.From, last.Detail = Removed, v.Holes[i].From, v.Holes[i].Text
		}
		if last.Cause != BridgeSilent || v.Now.Sub(heard) > t.coverage.silence {
			open = slices.Insert(open, 0, last)
		}
	}
	// A gap is known from the resync that ends it, which may come an hour after a time that it touches.
	if !t.Until.IsZero() {
		err = v.Retry(ctx, func(func()) error {
			return v.Events(ctx, log.Span{Filters: v.Subjects(event.TokenResync), Start: log.Start{Offset: t.offset + 1}}, func(e *wire.Event) error {
				if gap := gapOf(e); !t.repeats.Seen(e) && gap != nil && !gap.To.Before(t.Since) {
					open = append(open, *gap)
				}
				t.offset = e.Offset
				return nil
			})
		})
	}
	for _, fd := range v.Feeds {
		if since := fd.Header().Resync.Since; since != 0 {
			open = append(open, Problem{Cause: FeedGap, Feed: fd.Key, From: fd.Stored.Add(time.UnixMilli(since).Sub(fd.Heard))})
		}
	}
	return cmp.Or(err, t.report(open))
}

// source returns the view's, if it has just one.
func (t *Timeline) source() string {
	if sources := t.View.Sources; len(sources) == 1 {
		return sources[0]
	}
	return ""
}

// Unfollowed says that the view's source had no open feed in the window, or returns nil.
func (t *Timeline) Unfollowed() *Problem {
	if t.source() == "" || t.followed {
		return nil
	}
	return &Problem{Cause: NoFeed, Feed: wire.Key{Cluster: t.View.Cluster, Source: t.source(), Namespace: cmp.Or(t.View.Namespaces...)}}
}
