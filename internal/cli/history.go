package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	maxChangesInHistory = 20
	defaultHistory      = time.Hour
)

// HistoryOptions say what history shows.
type HistoryOptions struct {
	Query
	// Window's Since is zero for all of a named object's life, and else for the hour before its end.
	Window
	// All hides nothing. Related adds what the named object owns, and the Events about those.
	All, Related bool
}

// History prints the changes in a window, and where the stream has a hole in it.
func (s *Session) History(ctx context.Context, options HistoryOptions) error {
	sc, err := s.scope(options.Query)
	if err != nil {
		return err
	}
	options = options.withStart(s.Info.TimeStamp)
	h, err := s.historian(ctx, sc, options)
	if err != nil {
		return err
	}
	if missing := s.missingStart(options.Since); missing != "" && (!options.Since.IsZero() || s.Dropped) {
		s.Notice(missing)
	}
	if err := h.run(ctx, newSheet([]*Session{s}, h.scope.Source, options.Since, maxChangesInHistory)); err != nil {
		return err
	}
	return concludeHistory(s.Console, sc, options, []*historian{h})
}

// History is [Session.History] for every cluster, in the order of time.
func (h *Hub) History(ctx context.Context, options HistoryOptions) error {
	clusters, err := h.having(options.Source)
	if err != nil {
		return err
	}
	first, err := clusters[0].scope(options.Query)
	if err != nil {
		return err
	}
	options = options.withStart(h.Whole.Info.TimeStamp)
	h.noticeLateStarts(clusters, options.Window)
	out, runs := newSheet(clusters, first.Source, options.Since, maxChangesInHistory), make([]*historian, len(clusters))
	err = forEach(ctx, clusters, func(ctx context.Context, i int, s *Session) error {
		sc, err := s.scope(options.Query)
		if err != nil {
			return err
		}
		if runs[i], err = s.historian(ctx, sc, options); errors.Is(err, errNoObject) {
			return nil
		} else if err != nil {
			return err
		}
		return runs[i].run(ctx, out)
	})
	if err := cmp.Or(err, out.release()); err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(run *historian) bool { return run == nil })
	if len(runs) == 0 {
		return first.neverHad()
	}
	return concludeHistory(h.Console, first, options, runs)
}

func (o HistoryOptions) withStart(now time.Time) HistoryOptions {
	if o.Since.IsZero() && o.Name == "" {
		o.Since = cmp.Or(o.Until, now).Add(-defaultHistory)
	}
	return o
}

var errNoObject = errors.New("has no object")

func (sc scope) neverHad() error {
	return fmt.Errorf("%s %w %q, and had none that the stream remembers", sc.Source, errNoObject, ObjectName(sc.Namespace, sc.Name))
}

func (s *Session) historian(ctx context.Context, sc scope, options HistoryOptions) (_ *historian, err error) {
	h := &historian{session: s, scope: sc, window: options.Window, all: options.All, hidden: hidden{}}
	if options.Related {
		if h.family, err = s.familyOf(ctx, sc); err != nil {
			return nil, err
		}
		h.scope = scope{Query: Query{Namespace: h.family.namespace}, reader: s.Reader.Select("", h.family.namespace)}
	}
	h.recall = stream.Recall{Reader: h.scope.reader, FromStart: options.Since.Before(s.First), Keep: func(e *stream.Event) bool {
		return h.selects(e) && h.objectNoise(e) == noise{}
	}}
	return h, nil
}

func (h *historian) run(ctx context.Context, out *sheet) error {
	h.lines = h.session.timeline(out)
	w := &walk{scope: h.scope, Window: h.window, onEvent: h.event, onOutage: h.lines.outage}
	err := h.session.walk(ctx, w)
	// A command that reads many clusters keeps its historians to the end, and needs no more of them than their counts.
	h.unfollowed, h.recall = w.unfollowed(), stream.Recall{}
	return err
}

// concludeHistory says what the lines of a history do not show.
func concludeHistory(console Console, sc scope, options HistoryOptions, runs []*historian) error {
	shown, unknown, allHidden := 0, 0, hidden{}
	var unfollowed []string
	for _, h := range runs {
		shown, unknown = shown+h.shown, unknown+h.unknown
		allHidden.add(h.hidden)
		if h.unfollowed != "" {
			unfollowed = append(unfollowed, h.session.about(h.unfollowed))
		}
	}
	switch {
	case shown == 0 && len(allHidden) == 0 && options.Window == Window{} && options.Labels == nil:
		return sc.neverHad()
	case len(unfollowed) > 0:
		console.Notice(firstFew(unfollowed))
	case shown == 0:
		console.Notice("the stream has no changes to show" + between(options.Window))
	}
	if unknown > 0 && console.Format == JSON {
		console.Notice(Counted(unknown, "modification") + " with no changes: the earlier form has left the stream")
	}
	allHidden.tell(console)
	return nil
}

func between(w Window) (text string) {
	if !w.Since.IsZero() {
		text = " from " + clock(w.Since)
	}
	if w.Until.IsZero() {
		return text + " to now"
	}
	return text + " to " + clock(w.Until)
}

// historian is a run of history on one cluster.
type historian struct {
	session *Session
	scope   scope
	window  Window
	all     bool
	// family, if it is set, narrows the scope.
	family *family
	recall stream.Recall
	lines  *timeline

	hidden hidden
	// unknown counts those of the shown events whose changes could not be found.
	shown, unknown int
	// unfollowed is [walk.unfollowed], once the run has ended.
	unfollowed string
}

func (h *historian) selects(e *stream.Event) bool {
	if h.family != nil {
		return h.family.has(e)
	}
	return h.scope.selects(e)
}

func (h *historian) event(ctx context.Context, e *stream.Event, lateSince time.Time) (err error) {
	if !e.IsObject() {
		return h.marker(e)
	}
	defer h.recall.See(e)
	selected := h.selects(e)
	if !selected && h.family == nil {
		selected, err = h.scope.selected(ctx, e, h.recall.Kept)
	}
	if err != nil || !selected || !h.window.holds(e, lateSince) {
		return err
	}
	st, kind := &step{Event: e, lateSince: lateSince}, h.noise(e)
	hideStatus := !h.all && kind == (noise{}) && !manifest.StatusIsData(h.session.Descriptions, e, e.At())
	if kind == (noise{}) {
		if err := st.findChanges(ctx, h.recall.Before); err != nil {
			return err
		}
		if hideStatus && statusAlone(st) {
			kind = statusChanges
		}
	}
	if kind != (noise{}) {
		h.hidden[kind]++
		return nil
	}
	h.shown++
	if e.Type == event.TypeModified && st.changes == nil {
		h.unknown++
	}
	if hideStatus && h.session.Format == Text && len(st.changes) > 0 {
		st.changes = slices.DeleteFunc(slices.Clone(st.changes), func(c event.Change) bool { return manifest.IsStatus(c.Path) })
	}
	return h.lines.event(st)
}

// noise says why an event is hidden, as far as that can be told without its changes.
func (h *historian) noise(e *stream.Event) noise {
	switch {
	case h.all:
		return noise{}
	case e.Type == event.TypeSnapshot:
		return snapshots
	case leftWithConfig(e.ObjectData):
		return configReleases
	case manifest.IsEvent(e.Ref) && e.Type.Removes():
		return normalEvents
	}
	return h.objectNoise(e)
}

// objectNoise says why all that happens to an object is hidden. One that was asked for, by name or as a relative, is not.
func (h *historian) objectNoise(e *stream.Event) noise {
	switch {
	case h.all || h.family != nil || h.scope.Name != "":
	case manifest.IsEvent(e.Ref) && gjson.GetBytes(e.Object, "type").Str != "Warning":
		return normalEvents
	case manifest.Controlled(e.Ref, e.Object):
		return controlled
	}
	return noise{}
}

// marker shows a list that may stand for changes which the stream never saw. One that says since when comes as an outage.
func (h *historian) marker(e *stream.Event) error {
	if e.Type != event.TypeResyncEnd || !e.Marker.Gap || e.Marker.Reason == event.ReasonClosed ||
		h.window.passed(e.At()) || !h.session.concerns(h.scope, e.Feed) {
		return nil
	}
	switch {
	case e.Marker.Unchanged:
		return h.lines.unchangedGap(e)
	case !e.Marker.Since.IsZero():
		return nil
	case e.Marker.Reason == event.ReasonInitial:
		return h.lines.feedHole(e.Feed, e.At(), firstSync, e.Feed.FeedName()+" is followed from "+clock(e.At())+" on")
	}
	return h.lines.feedHole(e.Feed, e.At(), "gap", fmt.Sprintf("%s was listed again at %s (%s): of what the watch missed, at most the net effect is known",
		e.Feed.FeedName(), clock(e.At()), e.Marker.Reason))
}
