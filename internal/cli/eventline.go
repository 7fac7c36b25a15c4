package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// firstSync stands for "initial, full, gap", which would read as a loss.
const firstSync = "first sync"

var eventColors = map[event.Type]render.Color{
	event.TypeSnapshot: render.Dim, event.TypeAdded: render.Green, event.TypeModified: render.Yellow,
	event.TypeDeleted: render.Red, event.TypeReleased: render.Blue,
	event.TypeResyncBegin: render.Cyan, event.TypeResyncEnd: render.Cyan,
}

// timeline prints a line for each event: the time, what happened, the source, the object or feed, and the details.
// With -o json it prints the events themselves, and what is not an event as a remark.
type timeline struct {
	Console
	*sheet
	// told holds when each source last had a line for an outage of one of its feeds.
	told map[string]time.Time
	// relisted holds the sources that have had their one line for gaps in which nothing changed.
	relisted map[string]bool
}

func (s *Session) timeline(out *sheet) *timeline {
	return &timeline{s.Console, out, map[string]time.Time{}, map[string]bool{}}
}

// lead returns the cells that start a line: its time, and its cluster if there are several.
func (t *timeline) lead(at time.Time) []render.Cell {
	cells := []render.Cell{{Text: at.Local().Format(t.layout), Color: render.Dim}}
	if t.Cluster != "" {
		cells = append(cells, render.Cell{Text: t.Cluster})
	}
	return cells
}

// hole writes a line on what is not known.
func (t *timeline) hole(at time.Time, what, text string) error {
	return t.write(at, func() error {
		if t.Format == JSON {
			t.Notice(text)
			return nil
		}
		cells := append(t.lead(at), render.Cell{Text: what, Color: render.Red})
		columns := slices.Clone(t.columns[:len(cells)])
		return t.Out.Row(&columns, append(cells, render.Cell{Text: text})...)
	})
}

// feedHole is hole for one feed. What strikes the feeds of many namespaces at once gets one line, and a second that says so.
func (t *timeline) feedHole(feed stream.Key, at time.Time, what, text string) error {
	const together = time.Minute
	if feed.Namespace == "" {
		return t.hole(at, what, text)
	}
	for i, line := range []string{text, "the same holds for " + feed.Source + " in other namespaces"} {
		if key := fmt.Sprint(feed.Source, what, i); at.Sub(t.told[key]).Abs() > together {
			t.told[key] = at
			return t.hole(at, what, line)
		}
	}
	return nil
}

func (t *timeline) outage(o stream.Outage) error {
	text := describe(o)
	switch {
	case o.To.IsZero():
		text += "; what changed since is not known"
	case o.Cause == stream.FeedGap:
		return t.feedHole(o.Feed, o.To, "gap", text+": at most their net effect is known")
	}
	return t.feedHole(o.Feed, o.From, "outage", text)
}

// unchangedGap writes one line for all of a source's gaps whose lists found no difference. A quiet feed of Events has one every few minutes.
func (t *timeline) unchangedGap(e *stream.Event) error {
	if t.relisted[e.Feed.Source] {
		return nil
	}
	t.relisted[e.Feed.Source] = true
	return t.hole(e.At(), "gap", e.Feed.Source+" was listed again (expired) and had not changed, so only what came and went can be missing; more such gaps are not shown")
}

func (t *timeline) event(st *step) error {
	if t.Format == JSON {
		out, err := st.cloudEvent()
		if err != nil {
			return err
		}
		out.Cluster = t.Cluster
		return t.write(st.Time, func() error { return render.JSONLine(t.Out, out) })
	}
	what := render.Cell{Text: strings.TrimPrefix(strings.TrimPrefix(string(st.Type), "io.kubewake."), "object."), Color: eventColors[st.Type]}
	who := render.Cell{Text: ObjectName(st.Feed.Namespace, "*")}
	var detail render.Cell
	var below []render.Cell
	switch {
	case st.IsObject() && st.Type != event.TypeSnapshot && st.Type.Puts() && manifest.IsEvent(st.Ref) && gjson.GetBytes(st.Object, "reason").Exists():
		what, who.Text, detail.Text = kubernetesEvent(st)
	case st.IsObject():
		who.Text = ObjectName(st.Ref.Namespace, st.Ref.Name)
		detail.Text, below = t.objectDetail(st)
	case st.Type == event.TypeResyncBegin && st.Marker.Reason == event.ReasonInitial:
		detail.Text = firstSync
	case st.Type == event.TypeResyncBegin:
		detail.Text = fmt.Sprintf("%s, %s", st.Marker.Reason, st.Marker.Mode)
	case st.Marker != nil:
		detail.Text = markerDetail(*st.Marker)
	case st.Checkpoint != nil:
		what, detail.Text = stateCell(st.Checkpoint.State), st.Checkpoint.Error
	case st.Heartbeat != nil:
		what, who.Text, detail = render.Cell{Text: "bridge", Color: render.Cyan}, st.Heartbeat.Instance, heartbeatDetail(*st.Heartbeat)
	}
	if !st.lateSince.IsZero() {
		detail.Text = strings.TrimSpace(detail.Text + " (seen late: at some time since " + clock(st.lateSince) + ")")
	}
	cells := append(t.lead(st.Time), what, render.Cell{Text: st.Feed.Source}, who, detail)
	return t.write(st.Time, func() error {
		if err := t.Out.Row(&t.columns, cells...); err != nil {
			return err
		}
		return t.Out.Lines(strings.Repeat(" ", len(t.layout)+4), below)
	})
}

func heartbeatDetail(beat event.Heartbeat) render.Cell {
	switch {
	case beat.Stopped:
		return render.Cell{Text: "stopped", Color: render.Red}
	case beat.Error != "":
		return render.Cell{Text: beat.Error, Color: render.Red}
	}
	return render.Cell{Text: "running, epoch " + beat.Epoch}
}

func markerDetail(m event.Marker) string {
	if m.Reason == event.ReasonInitial {
		return fmt.Sprintf("%s, %s, digest %s", firstSync, Counted(m.Count, "object"), m.Digest)
	}
	gap := "no gap"
	if m.Gap {
		gap = "gap"
	}
	return fmt.Sprintf("%s, %s, %s, %s, digest %s", m.Reason, m.Mode, gap, Counted(m.Count, "object"), m.Digest)
}

func (t *timeline) objectDetail(st *step) (detail string, below []render.Cell) {
	var notes []string
	if st.Inferred {
		notes = append(notes, "(inferred)")
	}
	if st.Reason != "" {
		notes = append(notes, "reason: "+string(st.Reason))
	}
	managers := st.Managers
	if st.Type == event.TypeModified && st.Object != nil {
		detail, below = changeText(st, t.maxChanges)
		notes, managers = append(notes, detail), change.Managers(st.changes)
	}
	if len(managers) > 0 {
		notes = append(notes, "by "+strings.Join(managers, ", "))
	}
	return strings.Join(notes, " "), below
}

// kubernetesEvent tells an Event by what it says, and of which object. The two API groups name its fields differently.
func kubernetesEvent(st *step) (what render.Cell, who, detail string) {
	get := func(path string) gjson.Result { return gjson.GetBytes(st.Object, path) }
	what = render.Cell{Text: strings.ToLower(cmp.Or(get("type").Str, "Normal")), Color: render.Dim}
	if what.Text != "normal" {
		what.Color = render.Red
	}
	about := regarding(st.Event)
	who = ObjectName(about.Get("namespace").Str, about.Get("name").Str)
	detail = fmt.Sprintf("%s %s: %s", about.Get("kind").Str, get("reason").Str, cmp.Or(get("message").Str, get("note").Str))
	if count := max(get("count").Int(), get("deprecatedCount").Int(), get("series.count").Int()); count > 1 {
		detail += fmt.Sprintf(" (%d times)", count)
	}
	return what, who, strings.TrimSpace(detail)
}

// regarding returns the reference to the object that an Event is about.
func regarding(e *stream.Event) gjson.Result {
	if about := gjson.GetBytes(e.Object, "involvedObject"); about.Exists() {
		return about
	}
	return gjson.GetBytes(e.Object, "regarding")
}
