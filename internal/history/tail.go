package history

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// TailOptions say what to follow.
type TailOptions struct {
	// Window's Since is zero for now, and its Until for no end.
	state.Window
	SkipSnapshots bool
	// NoFollow ends at the log's present end.
	NoFollow bool
	// Raw leaves events as they are: their changes are not looked up, and no resync is folded.
	Raw bool
}

// Follows reports whether a tail goes on past the log's present end.
func (o TailOptions) Follows() bool { return !o.NoFollow && o.Until.IsZero() }

// Tail passes on object events, markers, and the checkpoints and heartbeats that are news, until ctx or the window ends.
// What the log has at the start comes in the order of time, and the rest as it arrives, also from clusters that join the whole meanwhile.
func Tail(ctx context.Context, whole *state.View, scopes []Scope, options TailOptions, emit func(Entry) error) error {
	tails, runs, sources := map[string]*tail{}, []*run{}, []string{}
	for _, scope := range scopes {
		t := newTail(scope, options)
		tails[scope.View.Cluster], runs, sources = t, append(runs, &t.run), append(sources, scope.View.Sources...)
	}
	if !options.Follows() {
		return merge(ctx, runs, emit)
	}
	err := state.ForEach(ctx, scopes, func(ctx context.Context, _ int, scope Scope) error { return tails[scope.View.Cluster].findEnd(ctx) })
	if err := cmp.Or(err, merge(ctx, runs, emit)); err != nil {
		return err
	}
	// mu is held for each event, and while the tails are checked for silence.
	var mu sync.Mutex
	var watcher sync.WaitGroup
	ctx, stop := context.WithCancel(ctx)
	defer watcher.Wait()
	defer stop()
	for _, t := range tails {
		t.emit, t.arrived = emit, time.Now()
	}
	watcher.Go(func() {
		for wait.Sleep(ctx, time.Second) {
			mu.Lock()
			for _, t := range tails {
				t.checkSilence()
			}
			mu.Unlock()
		}
	})
	all, query := scopes[0].View.Reader, scopes[0].Query
	all.Cluster, all.Sources = whole.Cluster, slices.Compact(slices.Sorted(slices.Values(sources)))
	return all.Follow(ctx, log.Start{Offset: whole.End + 1}, func(e *wire.Event) error {
		mu.Lock()
		defer mu.Unlock()
		t := tails[e.Feed.Cluster]
		// A cluster that has not had the source joins with the first of that source's events.
		if t == nil && (e.Heartbeat == nil || query.Source == "") {
			if query.Source != "" {
				query.Source = e.Feed.Source
			}
			t = newTail(query.In(whole.Of(e.Feed.Cluster)), options)
			tails[e.Feed.Cluster], t.emit, t.timeline.Since = t, emit, cmp.Or(options.Since, whole.Now)
		}
		if t == nil || e.Heartbeat == nil && t.scope.Source != "" && t.scope.Source != e.Feed.Source {
			return nil
		}
		return t.timeline.See(ctx, e)
	})
}

// tail follows one cluster.
type tail struct {
	run
	scope   Scope
	options TailOptions
	// trouble holds what was last shown for each feed and writer. One that is well has no entry.
	trouble map[wire.Key]string
	// begun holds the begin marker of each expired feed until the next event shows whether its resync is worth any entries.
	begun map[wire.Key]Entry
	// heard is the last message's time, and arrived when this program was done with it.
	heard, arrived time.Time
	// down is set while the bridge is known not to be there.
	down bool
}

func newTail(scope Scope, options TailOptions) *tail {
	t := &tail{scope: scope, options: options, trouble: map[wire.Key]string{}, begun: map[wire.Key]Entry{}, heard: scope.View.Now, arrived: time.Now()}
	t.start(scope.View, options.Window, t.event)
	t.timeline.Follows = options.Follows()
	return t
}

// findEnd finds where the cluster's messages end, which is where a tail with no start begins.
func (t *tail) findEnd(ctx context.Context) error {
	newest, err := t.scope.View.Newest(ctx)
	bridge := t.scope.View.Bridge(ctx)
	t.heard, t.down = newest.At, bridge.Down || bridge.Stopped
	t.timeline.Since = cmp.Or(t.options.Since, t.heard.Add(time.Nanosecond))
	return err
}

// checkSilence says when the bridge has missed its heartbeats, since one that crashes cannot.
func (t *tail) checkSilence() {
	if !t.down && time.Since(t.arrived) > state.SilenceOf(t.scope.View.MaxAge) {
		t.down = true
		// If the output is broken, the next event reports that.
		_ = t.holes.add(time.Now(), Hole{Kind: Silence, From: t.heard, Text: "nothing has come from the bridge since " + words.Clock(t.heard) + ": it is down, or cut off"})
	}
}

func (t *tail) event(ctx context.Context, e *wire.Event, lateSince time.Time) (err error) {
	defer func() { t.heard, t.arrived, t.down = e.At, time.Now(), e.Heartbeat != nil && e.Heartbeat.Stopped }()
	entry, shown := entryOf(e, lateSince), t.isNews(e) && t.options.Holds(e, lateSince)
	if e.IsObject() {
		if shown = shown && t.scope.made(e) && (e.Type != event.TypeSnapshot || !t.options.SkipSnapshots); shown {
			shown, err = t.scope.selectsEither(ctx, e, t.earlier)
		}
		if shown && !t.options.Raw {
			err = entry.findChanges(ctx, t.earlier)
		}
		// A raw tail with no labels never asks for an earlier form.
		if t.scope.covers(e.Ref) && (!t.options.Raw || t.scope.Labels != nil) {
			t.forms.See(e)
		}
	}
	if err != nil {
		t.scope.View.Logger.Warn("cannot read an earlier form: " + err.Error())
	}
	if !shown {
		return nil
	}
	return t.fold(entry)
}

// fold passes on an entry, but makes one hole of a resync that found nothing.
func (t *tail) fold(entry Entry) error {
	e := entry.Event
	if begin, held := t.begun[e.Feed]; held {
		if delete(t.begun, e.Feed); e.Marker != nil && e.Marker.Unchanged {
			return t.holes.marker(e)
		}
		if err := t.add(begin); err != nil {
			return err
		}
	}
	if !t.options.Raw && e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonExpired {
		t.begun[e.Feed] = entry
		return nil
	}
	return t.add(entry)
}

// earlier spares the lookup for a snapshot, of which a first sync has many that have no earlier form.
func (t *tail) earlier(ctx context.Context, e *wire.Event) (json.RawMessage, error) {
	if e.Type == event.TypeSnapshot {
		return nil, nil
	}
	return t.forms.Before(ctx, e)
}

// isNews reports whether an event is worth an entry. Routine checkpoints and heartbeats are not.
func (t *tail) isNews(e *wire.Event) bool {
	trouble, always := "", false
	switch {
	case e.Heartbeat != nil:
		// The first message of an epoch is its claim.
		trouble, always = e.Heartbeat.Error, e.Heartbeat.Stopped || strings.HasSuffix(e.ID, "-n0")
	case e.Checkpoint == nil:
		return e.IsObject() || e.Marker != nil
	case e.Checkpoint.State == event.StateClosed:
		always = true
	case e.Checkpoint.State == event.StateFailing:
		trouble = "failing: " + e.Checkpoint.Error
	case e.Checkpoint.State != event.StateWatching:
		return false
	}
	changed := t.trouble[e.Feed] != trouble
	if t.trouble[e.Feed] = trouble; trouble == "" {
		delete(t.trouble, e.Feed)
	}
	return always || changed
}
