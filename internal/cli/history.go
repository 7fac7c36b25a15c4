package cli

import (
	"cmp"
	"context"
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
	if options.Since.IsZero() && options.Name == "" {
		options.Since = cmp.Or(options.Until, s.Info.TimeStamp).Add(-defaultHistory)
	}
	h := &historian{session: s, scope: sc, window: options.Window, all: options.All, hidden: hidden{}}
	if options.Related {
		if h.family, err = s.familyOf(ctx, sc); err != nil {
			return err
		}
		h.scope = scope{Query{Namespace: h.family.namespace}, s.Reader.Select("", h.family.namespace)}
	}
	h.lines = s.timeline(h.scope.Source, options.Since, maxChangesInHistory)
	h.recall = stream.Recall{Reader: h.scope.reader, FromStart: options.Since.Before(s.Info.State.FirstTime), Keep: func(e *stream.Event) bool {
		return h.selects(e) && h.objectNoise(e) == noise{}
	}}
	if missing := s.missingStart(options.Since); missing != "" && (!options.Since.IsZero() || s.Info.State.FirstSeq > 1) {
		s.Notice(missing)
	}
	w := &walk{scope: h.scope, Window: options.Window, onEvent: h.event, onOutage: h.lines.outage}
	if err := s.walk(ctx, w); err != nil {
		return err
	}
	switch {
	case h.shown == 0 && len(h.hidden) == 0 && options.Window == Window{} && options.Labels == nil:
		return fmt.Errorf("%s has no object %q, and had none that the stream remembers", sc.Source, ObjectName(sc.Namespace, sc.Name))
	case w.unfollowed() != "":
		s.Notice(w.unfollowed())
	case h.shown == 0:
		s.Notice("the stream has no changes to show" + between(options.Window))
	}
	if h.unknown > 0 && s.Format == JSON {
		s.Notice(Counted(h.unknown, "modification") + " with no changes: the earlier form has left the stream")
	}
	h.hidden.tell(s.Console)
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

// historian is a run of history.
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
	if kind == (noise{}) {
		if err := st.findChanges(ctx, h.recall.Before); err != nil {
			return err
		}
		if !h.all && statusAlone(st) {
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
	if !h.all && h.session.Format == Text && len(st.changes) > 0 {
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

// marker shows a list that may stand for changes which the stream never saw.
func (h *historian) marker(e *stream.Event) error {
	if e.Type != event.TypeResyncEnd || !e.Marker.Gap || e.Marker.Reason == event.ReasonClosed ||
		h.window.passed(e.Stored) || !h.session.concerns(h.scope.Query, e.Feed) {
		return nil
	}
	if e.Marker.Reason == event.ReasonInitial {
		return h.lines.feedHole(e.Feed, e.Stored, firstSync, e.Feed.FeedName()+" is followed from "+clock(e.Stored)+" on")
	}
	return h.lines.feedHole(e.Feed, e.Stored, "gap", fmt.Sprintf("%s was listed again at %s (%s): of what the watch missed, at most the net effect is known",
		e.Feed.FeedName(), clock(e.Stored), e.Marker.Reason))
}
