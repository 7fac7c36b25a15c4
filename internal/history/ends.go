package history

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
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
	// controlled and holdsStatus are reasons to hide it, depending on what has changed.
	controlled, holdsStatus bool
	// creators are the managers of its added event, and setters the manager of each path's last change.
	creators []string
	setters  map[string]string
	// users made its changes, other than to status. byPerson and made say that a person made one, and that the query's user did.
	users          []string
	byPerson, made bool
}

// differ folds a window's events into the ends of each object that they touch. It reads no more of the past than their earlier forms.
type differ struct {
	*Net
	scope  Scope
	window state.Window
	all    bool
	forms  Forms
	// first is the offset of the window's first message.
	first   uint64
	objects map[wire.Key]*ends
}

// noise says why an object is left out. An Event is news and not state, so even a warning is left out unless its source was named.
func (d *differ) noise(ref event.Ref, body json.RawMessage) Noise {
	switch {
	case d.all || d.scope.Name != "" || d.scope.User != "":
		return 0
	case manifest.IsEvent(ref) && d.scope.Source == "":
		return anyEvents
	case !manifest.IsEvent(ref) && !isDerived(ref):
		return 0 // Its controller may have changed its data.
	}
	return objectNoise(ref, body)
}

func (d *differ) wants(ref event.Ref, body json.RawMessage) bool {
	return d.scope.covers(ref) && d.scope.labelled(body) && d.noise(ref, body) == 0
}

func (d *differ) event(ctx context.Context, e *wire.Event, _ time.Time) (err error) {
	if d.first == 0 {
		d.first = e.Offset
	}
	if !e.IsObject() || d.window.Passed(e.At) {
		return nil
	}
	defer d.forms.See(e)
	o := d.objects[e.Key]
	if o == nil {
		if o, err = d.start(ctx, e); o == nil {
			return err
		}
		o.statusIsData = manifest.StatusIsData(d.scope.View.Descriptions, e, d.window.Since)
		if !d.all && d.scope.Name == "" && d.scope.User == "" {
			o.controlled, o.holdsStatus = manifest.Controlled(e.Ref, e.Object), holdsStatus(e)
		}
		d.objects[e.Key] = o
	}
	d.advance(o, e)
	if !o.existed && !o.exists {
		delete(d.objects, e.Key)
	}
	return nil
}

// start returns an object as it stood at the window's start, given its first event that matters. It returns nil if this is none.
func (d *differ) start(ctx context.Context, e *wire.Event) (_ *ends, err error) {
	var before json.RawMessage
	wanted := d.wants(e.Ref, e.Object)
	if wanted && e.Type != event.TypeAdded || !d.scope.Selects(e) && d.scope.mayHaveSelected(e) {
		before, err = d.forms.kept(ctx, e)
	}
	wasWanted := before != nil && d.wants(e.Ref, before)
	switch {
	case err != nil:
		return nil, err
	case !wanted && !wasWanted:
		if d.scope.Selects(e) && e.Type != event.TypeSnapshot {
			d.Hidden[d.noise(e.Ref, e.Object)]++
		}
		return nil, nil
	case e.Type == event.TypeAdded:
		return &ends{}, nil
	case e.Type == event.TypeSnapshot && gjson.GetBytes(before, "metadata.resourceVersion").Str == e.Ref.ResourceVersion && before != nil:
		// If it reads differently, that is the config's doing.
		return nil, nil
	case !wasWanted && e.Type != event.TypeSnapshot:
		// Its earlier events in the window were passed over, so the form that is needed is from before all of them.
		if before, err = formBefore(ctx, d.scope.View.Reader, e, func() (wire.Message, error) { return lastOf(ctx, d.scope.View.Reader, e, d.first) }); err != nil {
			return nil, err
		}
	}
	if before != nil {
		return &ends{existed: true, before: before, after: before}, nil
	}
	if gjson.GetBytes(e.Object, "metadata.creationTimestamp").Time().After(d.window.Since) {
		return &ends{}, nil
	}
	return &ends{existed: true, before: e.Object, after: e.Object, unknownStart: e.Type != event.TypeDeleted}, nil
}

func (d *differ) advance(o *ends, e *wire.Event) {
	if o.existed && e.Type.Puts() && !o.unpublished {
		cut, _ := manifest.CutOf(d.scope.View.Descriptions, e)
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
	o.byPerson, o.made = o.byPerson || byPerson(e), o.made || d.scope.made(e)
	if user := Actor(e.ObjectData); user != "" && !slices.Contains(o.users, user) && (e.Type != event.TypeModified || o.differsFrom(e.Object)) {
		o.users = append(o.users, user)
	}
	if e.Type == event.TypeAdded {
		o.creators = e.Managers
	}
	o.ref, o.left = e.Ref, leftWithConfig(e)
	switch {
	case e.Type.Puts():
		o.exists, o.after = true, e.Object
	case o.left:
		o.exists = true
	default:
		o.exists, o.after = false, nil
	}
}

// differsFrom reports whether a new form differs in more than status. One that shows no difference has one that is not published.
func (o *ends) differsFrom(next json.RawMessage) bool {
	before, errBefore := manifest.Comparable(o.after, false, o.statusIsData)
	after, errAfter := manifest.Comparable(next, false, o.statusIsData)
	return errBefore != nil || errAfter != nil || !bytes.Equal(before, after) || len(change.Between(o.after, next)) == 0
}
