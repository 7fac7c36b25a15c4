package cli

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/render"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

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

func (l *lines) format(entry history.Entry) line.Line {
	return line.Of(entry, l.folds, func(so line.Line) int {
		if l.whole {
			return math.MaxInt
		}
		// A later line may widen the last column before this one is written.
		lead := l.lead(so)
		return l.room(lead) - max(render.MaxLiveColumn-l.columns[len(lead)-1], 0)
	})
}

// lead returns the cells before a line's details. A hole's text takes the place of the source and the object too.
func (l *lines) lead(of line.Line) []render.Cell {
	cells := []render.Cell{{Text: of.Time.Local().Format(l.layout), Color: render.Dim}}
	if l.allClusters() {
		cells = append(cells, render.Cell{Text: of.Cluster})
	}
	if cells = append(cells, of.What); of.IsHole {
		return cells
	}
	return append(cells, render.Cells(of.Source, of.Object)...)
}

func (l *lines) write(out line.Line) error {
	lead := l.lead(out)
	if out.IsHole {
		columns := slices.Clone(l.columns[:len(lead)])
		return l.Out.Row(&columns, append(lead, out.Detail)...)
	}
	if l.folds {
		out.Detail.Text = words.Shorten(out.Detail.Text, l.room(lead)-len(out.Remark))
	}
	out.Detail.Text = strings.TrimSpace(out.Detail.Text + out.Remark)
	return cmp.Or(l.Out.Row(&l.columns, append(lead, out.Detail)...), l.Out.Lines(strings.Repeat(" ", len(l.layout)+4), out.Below))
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
