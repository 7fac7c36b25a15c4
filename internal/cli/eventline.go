package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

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

var storyColors = map[history.StoryKind]render.Color{history.Finished: render.Green, history.Up: render.Green, history.Helm: render.Cyan}

// lineWidth is what a line is kept within, unless its names alone are longer.
const lineWidth = 220

// lines prints a line for each entry: the time, what happened, the source, the object or feed, and the details.
// With -o json it prints the events themselves, and holes as remarks.
type lines struct {
	*Session
	// layout is that of each line's time.
	layout string
	// folds means that repeats are folded, and whole that no line is kept short.
	folds, whole bool
	columns      render.Columns
}

// lines starts wide enough for most lines, so that they do not shift as they come.
func (s *Session) lines(scopes []history.Scope, since time.Time) *lines {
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
	l := &lines{Session: s, layout: "15:04:05.000", columns: render.Columns{0, len("resync.begin"), sourceWidth, 28}}
	if today := time.Now().Format(time.DateOnly); max(since.Local().Format(time.DateOnly), first.Local().Format(time.DateOnly)) != today {
		l.layout = time.DateOnly + " " + l.layout
	}
	if s.allClusters() {
		l.columns = slices.Insert(l.columns, 1, clusterWidth)
	}
	return l
}

// line is an entry as text.
type line struct {
	cells, below []render.Cell
	// remark ends the line, and is kept whole if the details must be cut.
	remark string
	// isHole means that its text takes the place of the source, the object and the details.
	isHole bool
}

func (l *lines) print(entry history.Entry) error {
	switch {
	case l.Format == Text:
		return l.write(l.format(entry))
	case entry.Hole != nil:
		l.Notice(l.about(entry.Cluster, entry.Hole.Text))
		return nil
	}
	return render.JSONLine(l.Out, l.cloudEvent(entry))
}

func (l *lines) write(line line) error {
	if line.isHole {
		columns := slices.Clone(l.columns[:len(line.cells)-1])
		return l.Out.Row(&columns, line.cells...)
	}
	detail := &line.cells[len(line.cells)-1].Text
	if l.folds {
		*detail = words.Shorten(*detail, l.room(line.cells[:len(line.cells)-1])-len(line.remark))
	}
	*detail = strings.TrimSpace(*detail + line.remark)
	return cmp.Or(l.Out.Row(&l.columns, line.cells...), l.Out.Lines(strings.Repeat(" ", len(l.layout)+4), line.below))
}

// room returns how many characters are left for the details of a line that starts with some cells.
func (l *lines) room(cells []render.Cell) int {
	room := lineWidth
	for i, cell := range cells {
		width := utf8.RuneCountInString(cell.Text)
		if width <= render.MaxLiveColumn {
			l.columns[i] = max(l.columns[i], width)
		}
		room -= max(width, l.columns[i]) + 2
	}
	return max(room, 80)
}

func (l *lines) format(entry history.Entry) line {
	cells := []render.Cell{{Text: entry.Time.Local().Format(l.layout), Color: render.Dim}}
	if l.allClusters() {
		cells = append(cells, render.Cell{Text: entry.Cluster})
	}
	if entry.Hole != nil {
		return line{cells: append(cells, render.Cell{Text: string(entry.Hole.Kind), Color: render.Red}, render.Cell{Text: entry.Hole.Text}), isHole: true}
	}
	e := entry.Event
	what := render.Cell{Text: strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object."), Color: eventColors[e.Type]}
	who := render.Cell{Text: words.ObjectName(e.Feed.Namespace, "*")}
	var detail render.Cell
	var below []render.Cell
	source, late := render.Cell{Text: e.Feed.Source}, ""
	if !entry.LateSince.IsZero() {
		late = " (seen late: at some time since " + words.Clock(entry.LateSince) + ")"
	}
	switch {
	case e.Type != event.TypeSnapshot && e.Type.Puts() && manifest.IsEvent(e.Ref) && gjson.GetBytes(e.Object, "reason").Exists():
		what, who.Text, detail.Text = kubernetesEvent(e)
		if _, count := history.Message(e.Object); count > 1 && !l.folds {
			late = fmt.Sprintf(" (%d times)", count) + late
		}
	case entry.Story != nil && entry.Story.Whole:
		who.Text = words.ObjectName(e.Ref.Namespace, e.Ref.Name)
		what, detail.Text = render.Cell{Text: string(entry.Story.Kind), Color: cmp.Or(storyColors[entry.Story.Kind], render.Red)}, entry.Story.Text+words.By(entry.Story.Actor(e.ObjectData), nil)
	case e.IsObject():
		who.Text = words.ObjectName(e.Ref.Namespace, e.Ref.Name)
		// A later line may widen the last column before this one is written.
		detail.Text, below = l.objectDetail(entry, l.room(append(cells, what, source, who))-len(late)-max(render.MaxLiveColumn-l.columns[len(cells)+2], 0))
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
	return line{cells: append(cells, what, source, who, detail), below: below, remark: late}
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

func (l *lines) objectDetail(entry history.Entry, room int) (detail string, below []render.Cell) {
	var notes []string
	e, managers := entry.Event, entry.Event.Managers
	if e.Inferred {
		notes = append(notes, "(inferred)")
	}
	if e.Reason != "" {
		notes = append(notes, "reason: "+string(e.Reason))
	}
	if entry.Story != nil {
		notes = append(notes, entry.Story.Text+":")
	}
	modified := e.Type == event.TypeModified && e.Object != nil
	if modified {
		entry.Changes = entry.Content()
		managers = change.Managers(entry.Changes)
	}
	by := words.By(entry.User, managers)
	if room -= len(strings.Join(notes, " ")) + 1 + len(by); l.whole {
		room = math.MaxInt
	}
	if modified {
		detail, below = changeText(entry, room)
	}
	return strings.TrimSpace(strings.TrimSpace(strings.Join(append(notes, detail), " ")) + by), below
}

// kubernetesEvent tells an Event by what it says, and of which object.
func kubernetesEvent(e *wire.Event) (what render.Cell, who, detail string) {
	get := func(path string) gjson.Result { return gjson.GetBytes(e.Object, path) }
	what = render.Cell{Text: strings.ToLower(cmp.Or(get("type").Str, "Normal")), Color: render.Dim}
	if what.Text != "normal" {
		what.Color = render.Red
	}
	about := history.Regarding(e.Object)
	who = words.ObjectName(about.Get("namespace").Str, about.Get("name").Str)
	message, _ := history.Message(e.Object)
	// The kubelet spells a pod as name_namespace(uid), which the line has no room for.
	message = strings.ReplaceAll(message, "_"+about.Get("namespace").Str+"("+about.Get("uid").Str+")", "")
	return what, who, strings.TrimSpace(fmt.Sprintf("%s %s: %s", about.Get("kind").Str, get("reason").Str, message))
}
