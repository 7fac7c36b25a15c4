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
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// firstSync stands for "initial, full, gap", which would read as a loss.
const firstSync = "first sync"

var eventColors = map[event.Type]render.Color{
	event.TypeSnapshot: render.Dim, event.TypeAdded: render.Green, event.TypeModified: render.Yellow,
	event.TypeDeleted: render.Red, event.TypeReleased: render.Blue,
	event.TypeResyncBegin: render.Cyan, event.TypeResyncEnd: render.Cyan,
}

// lines prints a line for each entry: the time, what happened, the source, the object or feed, and the details.
// With -o json it prints the events themselves, and holes as remarks.
type lines struct {
	*Session
	// layout is that of each line's time.
	layout string
	// maxChanges is how many of a modification's changes a line has.
	maxChanges int
	columns    render.Columns
}

// lines starts wide enough for most lines, so that they do not shift as they come.
func (s *Session) lines(scopes []history.Scope, since time.Time, maxChanges int) *lines {
	sourceWidth, clusterWidth, first := len(scopes[0].Source), 0, time.Now()
	for _, scope := range scopes {
		if clusterWidth = max(clusterWidth, len(scope.View.Cluster)); scope.View.First.Before(first) {
			first = scope.View.First
		}
	}
	for _, name := range s.Whole.SourceNames(true) {
		if scopes[0].Source == "" {
			sourceWidth = min(max(sourceWidth, len(name)), 24)
		}
	}
	l := &lines{Session: s, layout: "15:04:05.000", maxChanges: maxChanges, columns: render.Columns{0, len("resync.begin"), sourceWidth, 28}}
	if today := time.Now().Format(time.DateOnly); max(since.Local().Format(time.DateOnly), first.Local().Format(time.DateOnly)) != today {
		l.layout = time.DateOnly + " " + l.layout
	}
	if s.allClusters() {
		l.columns = slices.Insert(l.columns, 1, clusterWidth)
	}
	return l
}

func (l *lines) print(entry history.Entry) error {
	cells := []render.Cell{{Text: entry.Time.Local().Format(l.layout), Color: render.Dim}}
	if l.allClusters() {
		cells = append(cells, render.Cell{Text: entry.Cluster})
	}
	switch {
	case entry.Hole != nil && l.Format == JSON:
		l.Notice(l.about(entry.Cluster, entry.Hole.Text))
		return nil
	case entry.Hole != nil:
		columns := slices.Clone(l.columns[:len(cells)+1])
		return l.Out.Row(&columns, append(cells, render.Cell{Text: string(entry.Hole.Kind), Color: render.Red}, render.Cell{Text: entry.Hole.Text})...)
	case l.Format == JSON:
		return render.JSONLine(l.Out, l.cloudEvent(entry))
	}
	e := entry.Event
	what := render.Cell{Text: strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object."), Color: eventColors[e.Type]}
	who := render.Cell{Text: words.ObjectName(e.Feed.Namespace, "*")}
	var detail render.Cell
	var below []render.Cell
	switch {
	case e.Type != event.TypeSnapshot && e.Type.Puts() && manifest.IsEvent(e.Ref) && gjson.GetBytes(e.Object, "reason").Exists():
		what, who.Text, detail.Text = kubernetesEvent(e)
	case e.IsObject():
		who.Text = words.ObjectName(e.Ref.Namespace, e.Ref.Name)
		detail.Text, below = l.objectDetail(entry)
	case e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonInitial:
		detail.Text = firstSync
	case e.Type == event.TypeResyncBegin:
		detail.Text = fmt.Sprintf("%s, %s", e.Marker.Reason, e.Marker.Mode)
	case e.Marker != nil:
		detail.Text = markerDetail(*e.Marker)
	case e.Checkpoint != nil:
		what, detail.Text = stateCell(e.Checkpoint.State), e.Checkpoint.Error
	case e.Heartbeat != nil:
		what, who.Text, detail = render.Cell{Text: "bridge", Color: render.Cyan}, e.Heartbeat.Instance, heartbeatDetail(*e.Heartbeat)
	}
	if !entry.LateSince.IsZero() {
		detail.Text = strings.TrimSpace(detail.Text + " (seen late: at some time since " + words.Clock(entry.LateSince) + ")")
	}
	if err := l.Out.Row(&l.columns, append(cells, what, render.Cell{Text: e.Feed.Source}, who, detail)...); err != nil {
		return err
	}
	return l.Out.Lines(strings.Repeat(" ", len(l.layout)+4), below)
}

// cloudEvent is an event as -o json prints it. The added fields are extension attributes, so their names are in lower case.
type cloudEvent struct {
	event.Envelope
	LateSince time.Time `json:"latesince,omitzero"`
	Cluster   string    `json:"cluster,omitempty"`
}

// cloudEvent returns an entry's event, with the changes that were found in place of its own.
func (l *lines) cloudEvent(entry history.Entry) cloudEvent {
	out, data := cloudEvent{entry.Event.Envelope, entry.LateSince, l.label(entry.Cluster)}, entry.Event.ObjectData
	if entry.Before != nil {
		if data.Changes, data.ChangesOmitted = entry.Changes, 0; data.Managers == nil {
			data.Managers = change.Managers(entry.Changes)
		}
		out.Data = wire.Encode(data)
	}
	return out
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
		return fmt.Sprintf("%s, %s, digest %s", firstSync, words.Counted(m.Count, "object"), m.Digest)
	}
	gap := "no gap"
	if m.Gap {
		gap = "gap"
	}
	return fmt.Sprintf("%s, %s, %s, %s, digest %s", m.Reason, m.Mode, gap, words.Counted(m.Count, "object"), m.Digest)
}

func (l *lines) objectDetail(entry history.Entry) (detail string, below []render.Cell) {
	var notes []string
	e, managers := entry.Event, entry.Event.Managers
	if e.Inferred {
		notes = append(notes, "(inferred)")
	}
	if e.Reason != "" {
		notes = append(notes, "reason: "+string(e.Reason))
	}
	if e.Type == event.TypeModified && e.Object != nil {
		if entry.StatusIsNoise && len(entry.Changes) > 0 {
			entry.Changes = slices.DeleteFunc(slices.Clone(entry.Changes), func(c event.Change) bool { return manifest.IsStatus(c.Path) })
		}
		detail, below = changeText(entry, l.maxChanges)
		notes, managers = append(notes, detail), change.Managers(entry.Changes)
	}
	if len(managers) > 0 {
		notes = append(notes, "by "+strings.Join(managers, ", "))
	}
	return strings.Join(notes, " "), below
}

// kubernetesEvent tells an Event by what it says, and of which object. The two API groups name its fields differently.
func kubernetesEvent(e *wire.Event) (what render.Cell, who, detail string) {
	get := func(path string) gjson.Result { return gjson.GetBytes(e.Object, path) }
	what = render.Cell{Text: strings.ToLower(cmp.Or(get("type").Str, "Normal")), Color: render.Dim}
	if what.Text != "normal" {
		what.Color = render.Red
	}
	about := history.Regarding(e.Object)
	who = words.ObjectName(about.Get("namespace").Str, about.Get("name").Str)
	detail = fmt.Sprintf("%s %s: %s", about.Get("kind").Str, get("reason").Str, cmp.Or(get("message").Str, get("note").Str))
	if count := max(get("count").Int(), get("deprecatedCount").Int(), get("series.count").Int()); count > 1 {
		detail += fmt.Sprintf(" (%d times)", count)
	}
	return what, who, strings.TrimSpace(detail)
}
