// Package line words a history's entries, so that a terminal and the page say the same. Its texts have not been made safe for either.
package line

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// FirstSync stands for "initial, full, gap", which would read as a loss.
const FirstSync = "first sync"

var eventColors = map[event.Type]render.Color{
	event.TypeSnapshot: render.Dim, event.TypeAdded: render.Green, event.TypeModified: render.Yellow,
	event.TypeDeleted: render.Red, event.TypeReleased: render.Blue,
	event.TypeResyncBegin: render.Cyan, event.TypeResyncEnd: render.Cyan,
}

var storyColors = map[history.StoryKind]render.Color{history.Finished: render.Green, history.Up: render.Green, history.Helm: render.Cyan}

var stateColors = map[event.State]render.Color{event.StateWatching: render.Green, event.StateFailing: render.Red, event.StateClosed: render.Dim}

// Line is an entry in words. It keeps none of the entry's event in memory.
type Line struct {
	Cluster string
	Time    time.Time
	What    render.Cell
	// Source and Object are empty for a hole.
	Source, Object string
	Detail         render.Cell
	// Remark ends the line, and is kept whole if Detail must be cut. Below has what does not fit in Detail.
	Remark string
	Below  []render.Cell
	IsHole bool

	// repeat is nil for a line that is never folded.
	repeat *repeat
}

// Of words an entry. folds says that the line goes to a [Folder]. room gives the characters that are left for a line's Detail.
func Of(entry history.Entry, folds bool, room func(Line) int) Line {
	l, e := Line{Cluster: entry.Cluster, Time: entry.Time}, entry.Event
	if entry.Hole != nil {
		l.What, l.Detail.Text, l.IsHole = render.Cell{Text: string(entry.Hole.Kind), Color: render.Red}, entry.Hole.Text, true
		return l
	}
	l.What = render.Cell{Text: strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object."), Color: eventColors[e.Type]}
	l.Source, l.Object = e.Feed.Source, words.ObjectName(e.Feed.Namespace, "*")
	if !entry.LateSince.IsZero() {
		l.Remark = " (seen late: at some time since " + words.Clock(entry.LateSince) + ")"
	}
	if folds {
		l.repeat = repeatOf(entry)
	}
	switch {
	case e.Type != event.TypeSnapshot && e.Type.Puts() && manifest.IsEvent(e.Ref) && gjson.GetBytes(e.Object, "reason").Exists():
		l.What, l.Object, l.Detail.Text = kubernetesEvent(e)
		if _, count := history.Message(e.Object); count > 1 && !folds {
			l.Remark = fmt.Sprintf(" (%d times)", count) + l.Remark
		}
	case entry.Story != nil && entry.Story.Whole:
		l.What = render.Cell{Text: string(entry.Story.Kind), Color: cmp.Or(storyColors[entry.Story.Kind], render.Red)}
		l.Object, l.Detail.Text = words.ObjectName(e.Ref.Namespace, e.Ref.Name), entry.Story.Text+words.By(entry.Story.Actor(e.ObjectData), nil)
	case e.IsObject():
		l.Object = words.ObjectName(e.Ref.Namespace, e.Ref.Name)
		l.Detail.Text, l.Below = objectDetail(entry, room(l)-len(l.Remark))
	case e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonInitial:
		l.Detail.Text = FirstSync
	case e.Type == event.TypeResyncBegin:
		l.Detail.Text = fmt.Sprintf("%s, %s", e.Marker.Reason, e.Marker.Mode)
	case e.Marker != nil:
		l.Detail.Text = MarkerDetail(*e.Marker)
	case e.Checkpoint != nil:
		l.What, l.Detail.Text = State(e.Checkpoint.State), e.Checkpoint.Error
	case e.Heartbeat != nil:
		l.What, l.Object, l.Detail = render.Cell{Text: "bridge", Color: render.Cyan}, e.Heartbeat.Instance, heartbeatDetail(*e.Heartbeat)
	}
	return l
}

// State returns a feed's state in its colour.
func State(state event.State) render.Cell {
	return render.Cell{Text: string(state), Color: cmp.Or(stateColors[state], render.Yellow)}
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

// MarkerDetail tells what a resync found.
func MarkerDetail(m event.Marker) string {
	if m.Reason == event.ReasonInitial {
		return fmt.Sprintf("%s, %s, digest %s", FirstSync, words.Counted(m.Count, "object"), m.Digest)
	}
	gap := "no gap"
	if m.Gap {
		gap = "gap"
	}
	return fmt.Sprintf("%s, %s, %s, %s, digest %s", m.Reason, m.Mode, gap, words.Counted(m.Count, "object"), m.Digest)
}

func objectDetail(entry history.Entry, room int) (detail string, below []render.Cell) {
	var notes []string
	e := entry.Event
	if e.Inferred {
		notes = append(notes, "(inferred)")
	}
	if e.Reason != "" {
		notes = append(notes, "reason: "+string(e.Reason))
	}
	if entry.Story != nil {
		notes = append(notes, entry.Story.Text+":")
	}
	by := words.By(entry.User, entry.Tools())
	if e.Type == event.TypeModified && e.Object != nil {
		entry.Changes = entry.Content()
		detail, below = changeText(entry, room-len(strings.Join(notes, " "))-1-len(by))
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
