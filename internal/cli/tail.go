package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
)

const maxChangesInTail = 6

// TailOptions say what to follow.
type TailOptions struct {
	Query
	// Window's Since is zero for now, and its Until for no end.
	Window
	SkipSnapshots bool
	// NoFollow ends at the stream's present end.
	NoFollow bool
}

// Tail prints object events, markers, and the checkpoints and heartbeats that are news, until ctx or the window ends.
func (s *Session) Tail(ctx context.Context, options TailOptions) error {
	sc, err := s.scope(options.Query)
	if err != nil {
		return err
	}
	t := s.tailer(sc, options, newSheet([]*Session{s}, sc.Source, cmp.Or(options.Since, time.Now()), maxChangesInTail))
	if missing := s.missingStart(options.Since); missing != "" && !options.Since.IsZero() {
		s.Notice(missing)
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	if !options.follows() {
		return s.walk(ctx, t.walk)
	}
	ctx, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { t.watchSilence(ctx) })
	defer watcher.Wait()
	defer stop()
	return s.walk(ctx, t.walk)
}

func (o TailOptions) follows() bool { return !o.NoFollow && o.Until.IsZero() }

func (s *Session) tailer(sc scope, options TailOptions, out *sheet) *tailer {
	t := &tailer{TailOptions: options, session: s, scope: sc, forms: stream.Forms{Reader: sc.reader}, news: newsFilter{}, begun: map[stream.Key]*step{}, lines: s.timeline(out)}
	t.walk = &walk{scope: sc, Window: options.Window, follow: options.follows(), onEvent: t.event, onOutage: t.outage}
	t.walk.coverage.Silence = s.silence()
	t.heard, t.arrived = s.Info.TimeStamp, time.Now()
	return t
}

// start finds where the cluster's messages end, and says if no more are to be expected.
func (t *tailer) start(ctx context.Context) (err error) {
	if !t.follows() {
		return nil
	}
	if t.heard, err = t.session.last(ctx); err != nil {
		return err
	}
	t.walk.Since = cmp.Or(t.Since, t.heard.Add(time.Nanosecond))
	if writer := t.session.Writer(ctx); writer.State != WriterRunning {
		t.down = true
		t.session.Notice(fmt.Sprintf("the bridge is %s; waiting for it", writer.State))
	}
	return nil
}

// tailer is a run of tail on one cluster.
type tailer struct {
	TailOptions
	session *Session
	walk    *walk
	scope   scope
	forms   stream.Forms
	news    newsFilter
	// begun holds the begin marker of each expired feed until the next event shows whether its resync is worth any lines.
	begun map[stream.Key]*step

	// mu guards the rest, which the watch for silence shares.
	mu    sync.Mutex
	lines *timeline
	// heard is the last message's [stream.Event.At], and arrived when this program had done with it.
	heard, arrived time.Time
	// down is set while the user has been told that the bridge is not there.
	down bool
}

func (t *tailer) outage(o stream.Outage) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines.outage(o)
}

func (t *tailer) event(ctx context.Context, e *stream.Event, lateSince time.Time) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() { t.heard, t.arrived, t.down = e.At(), time.Now(), e.Heartbeat != nil && e.Heartbeat.Stopped }()
	st, shown := &step{Event: e, lateSince: lateSince}, t.news.passes(e) && t.holds(e, lateSince)
	if e.IsObject() && t.scope.covers(e.Ref) {
		shown = shown && (e.Type != event.TypeSnapshot || !t.SkipSnapshots)
		if shown {
			shown, err = t.scope.selected(ctx, e, t.earlier)
		}
		if shown && t.lines.Format == Text {
			err = st.findChanges(ctx, t.earlier)
		}
		t.forms.See(e)
	} else if e.IsObject() {
		return nil
	}
	if err != nil {
		t.lines.Notice("cannot read an earlier form: " + err.Error())
	}
	if !shown {
		return nil
	}
	return t.print(st)
}

// print writes an event's line. In text, a resync that found nothing is folded.
func (t *tailer) print(st *step) error {
	begin := t.begun[st.Feed]
	delete(t.begun, st.Feed)
	switch {
	case t.lines.Format != Text:
	case st.Marker != nil && st.Marker.Unchanged && begin != nil:
		return t.lines.unchangedGap(st.Event)
	case st.Type == event.TypeResyncBegin && st.Marker.Reason == event.ReasonExpired:
		t.begun[st.Feed], st = st, nil
	}
	for _, st := range []*step{begin, st} {
		if st == nil {
			continue
		}
		if err := t.lines.event(st); err != nil {
			return err
		}
	}
	return nil
}

// earlier spares the look-up for a snapshot, of which a first sync has many that have no earlier form.
func (t *tailer) earlier(ctx context.Context, e *stream.Event) (json.RawMessage, error) {
	if e.Type == event.TypeSnapshot {
		return nil, nil
	}
	return t.forms.Before(ctx, e)
}

// watchSilence says when the bridge has missed its heartbeats, since one that crashes cannot.
func (t *tailer) watchSilence(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		t.mu.Lock()
		if !t.down && time.Since(t.arrived) > t.session.silence() {
			t.down = true
			// If the output is broken, the next event's line reports that.
			_ = t.lines.hole(time.Now(), "silence", "nothing has come from the bridge since "+clock(t.heard)+": it is down, or cut off")
		}
		t.mu.Unlock()
	}
}

// newsFilter holds the trouble that was last shown for each feed and writer. One that is well has no entry.
type newsFilter map[stream.Key]string

// passes reports whether an event is worth a line. Routine checkpoints and heartbeats are not.
func (n newsFilter) passes(e *stream.Event) bool {
	var trouble string
	always := false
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
	changed := n[e.Feed] != trouble
	n[e.Feed] = trouble
	if trouble == "" {
		delete(n, e.Feed)
	}
	return always || changed
}
