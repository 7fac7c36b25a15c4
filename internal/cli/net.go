package cli

import (
	"context"
	"encoding/json"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/stream"
)

// ends is an object at both ends of a window.
type ends struct {
	// ref is that of its last event.
	ref event.Ref
	// existed and exists say whether it was there at each end. A form is nil where it was not, or where its content is lost.
	existed, exists bool
	before, after   json.RawMessage
	// unknownStart means that before is only the first form which the window has, and left that after is only the last.
	unknownStart, left bool
	// unpublished is set if it may have changed in a way that neither form shows.
	unpublished bool
	// statusIsData is [manifest.StatusIsData] for the window.
	statusIsData bool
	// creators are the managers of its added event, and setters the manager of each path's last change.
	creators []string
	setters  map[string]string
}

// netChanges folds a window's events into the ends of each object that they touch. It reads no more of the past than their earlier forms.
type netChanges struct {
	session *Session
	scope   scope
	window  Window
	all     bool
	recall  stream.Recall
	// first is the place of the window's first message.
	first   uint64
	objects map[stream.Key]*ends
	hidden  hidden
}

// noise says why an object is left out. An Event is news and not state, so even a warning is left out unless its source was named.
func (n *netChanges) noise(ref event.Ref, body json.RawMessage) noise {
	switch {
	case n.all || n.scope.Name != "":
	case manifest.IsEvent(ref) && n.scope.Source == "":
		return anyEvents
	case manifest.IsEvent(ref) && gjson.GetBytes(body, "type").Str != "Warning":
		return normalEvents
	case manifest.Controlled(ref, body):
		return controlled
	}
	return noise{}
}

func (n *netChanges) wants(ref event.Ref, body json.RawMessage) bool {
	return n.scope.covers(ref) && n.scope.labelled(body) && n.noise(ref, body) == noise{}
}

func (n *netChanges) event(ctx context.Context, e *stream.Event, _ time.Time) (err error) {
	if n.first == 0 {
		n.first = e.Place
	}
	if !e.IsObject() || n.window.passed(e.At()) {
		return nil
	}
	defer n.recall.See(e)
	o := n.objects[e.Key]
	if o == nil {
		if o, err = n.start(ctx, e); o == nil {
			return err
		}
		o.statusIsData = manifest.StatusIsData(n.session.Descriptions, e, n.window.Since)
		n.objects[e.Key] = o
	}
	n.advance(o, e)
	if !o.existed && !o.exists {
		delete(n.objects, e.Key)
	}
	return nil
}

// start returns an object as it stood at the window's start, given its first event that matters. It returns nil if this is none.
func (n *netChanges) start(ctx context.Context, e *stream.Event) (_ *ends, err error) {
	var before json.RawMessage
	wanted := n.wants(e.Ref, e.Object)
	if wanted && e.Type != event.TypeAdded || !n.scope.selects(e) && n.scope.mayHaveSelected(e) {
		before, err = n.recall.Kept(ctx, e)
	}
	wasWanted := before != nil && n.wants(e.Ref, before)
	switch {
	case err != nil:
		return nil, err
	case !wanted && !wasWanted:
		if n.scope.selects(e) && e.Type != event.TypeSnapshot {
			n.hidden[n.noise(e.Ref, e.Object)]++
		}
		return nil, nil
	case e.Type == event.TypeAdded:
		return &ends{}, nil
	case e.Type == event.TypeSnapshot && gjson.GetBytes(before, "metadata.resourceVersion").Str == e.Ref.ResourceVersion && before != nil:
		// If it reads differently, that is the config's doing.
		return nil, nil
	case !wasWanted && e.Type != event.TypeSnapshot:
		// Its earlier events in the window were passed over, so the form that is needed is from before all of them.
		atStart := *e
		atStart.Place = n.first
		if before, err = n.scope.reader.Earlier(ctx, &atStart); err != nil {
			return nil, err
		}
	}
	if before != nil {
		return &ends{existed: true, before: before, after: before}, nil
	}
	if gjson.GetBytes(e.Object, "metadata.creationTimestamp").Time().After(n.window.Since) {
		return &ends{}, nil
	}
	return &ends{existed: true, before: e.Object, after: e.Object, unknownStart: e.Type != event.TypeDeleted}, nil
}

func (n *netChanges) advance(o *ends, e *stream.Event) {
	if o.existed && e.Type.Puts() && !o.unpublished {
		cut, _ := n.session.cutOf(e)
		moved := gjson.GetBytes(o.after, "metadata.resourceVersion").Str != e.Ref.ResourceVersion
		o.unpublished = cut != "" && moved && (e.Type == event.TypeAdded || manifest.Redacted(e.Ref, e.Object) ||
			!sameGeneration(o.after, e.Object) && len(change.Between(o.after, e.Object)) == 0)
	}
	// An event that does not tell all its changes may have overwritten any field.
	if e.Type != event.TypeSnapshot && e.Changes == nil || e.ChangesOmitted > 0 || o.setters == nil {
		o.setters = map[string]string{}
	}
	for _, c := range e.Changes {
		o.setters[c.Path] = c.Manager
		for _, inner := range change.Inside(c) {
			o.setters[inner.Path] = inner.Manager
		}
	}
	if e.Type == event.TypeAdded {
		o.creators = e.Managers
	}
	o.ref, o.left = e.Ref, leftWithConfig(e.ObjectData)
	switch {
	case e.Type.Puts():
		o.exists, o.after = true, e.Object
	case o.left:
		o.exists = true
	default:
		o.exists, o.after = false, nil
	}
}
