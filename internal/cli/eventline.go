package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/cli/render"
	"github.com/kubewake/kubewake/internal/object/fielddiff"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	maxChangesShown = 6
	maxValueShown   = 40
	// firstSync stands for "initial, full, gap", which would read as a loss.
	firstSync = "first sync"
)

var eventColors = map[event.Type]render.Color{
	event.TypeSnapshot: render.Dim, event.TypeAdded: render.Green, event.TypeModified: render.Yellow,
	event.TypeDeleted: render.Red, event.TypeReleased: render.Blue,
	event.TypeResyncBegin: render.Cyan, event.TypeResyncEnd: render.Cyan,
}

// eventLine returns the time, what happened, the source, the object or feed, and the details.
func eventLine(e *stream.Event, before json.RawMessage) []render.Cell {
	kind := strings.TrimPrefix(strings.TrimPrefix(string(e.Type), "io.kubewake."), "object.")
	what := render.Cell{Text: kind, Color: eventColors[e.Type]}
	who := render.Cell{Text: ObjectName(e.Feed.Namespace, "*")}
	var detail render.Cell
	switch {
	case e.IsObject():
		who.Text, detail.Text = ObjectName(e.Ref.Namespace, e.Ref.Name), objectDetail(e, before)
	case e.Type == event.TypeResyncBegin && e.Marker.Reason == event.ReasonInitial:
		detail.Text = firstSync
	case e.Type == event.TypeResyncBegin:
		detail.Text = fmt.Sprintf("%s, %s", e.Marker.Reason, e.Marker.Mode)
	case e.Marker != nil:
		detail.Text = markerDetail(*e.Marker)
	case e.Checkpoint != nil:
		what, detail.Text = stateCell(e.Checkpoint.State), e.Checkpoint.Error
	case e.Heartbeat != nil:
		what, who.Text = render.Cell{Text: "bridge", Color: render.Cyan}, e.Heartbeat.Instance
		detail.Text = "running, epoch " + e.Heartbeat.Epoch
		if e.Heartbeat.Stopped {
			detail = render.Cell{Text: "stopped", Color: render.Red}
		} else if e.Heartbeat.Error != "" {
			detail = render.Cell{Text: e.Heartbeat.Error, Color: render.Red}
		}
	}
	return []render.Cell{{Text: e.Time.Local().Format("15:04:05.000"), Color: render.Dim}, what, {Text: e.Feed.Source}, who, detail}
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

func objectDetail(e *stream.Event, before json.RawMessage) string {
	var notes []string
	if e.Inferred {
		notes = append(notes, "(inferred)")
	}
	if e.Reason != "" {
		notes = append(notes, "reason: "+string(e.Reason))
	}
	if e.Type == event.TypeModified && e.Object != nil {
		notes = append(notes, changedFields(e, before))
	}
	return strings.Join(notes, " ")
}

func changedFields(e *stream.Event, before json.RawMessage) string {
	if before == nil {
		return "(the earlier form has left the stream)"
	}
	changes := fielddiff.Between(before, e.Object)
	if len(changes) == 0 {
		return "(no published field changed)"
	}
	secret := e.Ref.APIVersion == "v1" && e.Ref.Kind == "Secret"
	var shown []string
	for _, c := range changes[:min(len(changes), maxChangesShown)] {
		// An annotation can repeat a Secret's values.
		if secret && !strings.HasPrefix(c.Path, "metadata.labels") {
			shown = append(shown, c.Path)
		} else {
			shown = append(shown, fmt.Sprintf("%s: %s → %s", c.Path, shortValue(c.Old), shortValue(c.New)))
		}
	}
	if more := len(changes) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}

// shortValue keeps both ends of a long value: an image's tag is at the back.
func shortValue(value string) string {
	if runes := []rune(value); len(runes) > maxValueShown {
		return string(runes[:maxValueShown/2-1]) + "…" + string(runes[len(runes)-maxValueShown/2:])
	}
	return cmp.Or(value, "none")
}
