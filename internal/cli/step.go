package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/stream"
)

// step is an event, with what a command has found out about it.
type step struct {
	*stream.Event
	// lateSince is the start of the outage after which it was caught up, or zero.
	lateSince time.Time
	// changes are those of a modification. They are nil if they cannot be known, and cut only if the earlier form is gone.
	changes []event.Change
	// omitted counts further changes that are not known.
	omitted int
	// before is the earlier form, if that had to be read and was found.
	before json.RawMessage
}

// lookup finds the form that an object had before an event.
type lookup func(context.Context, *stream.Event) (json.RawMessage, error)

// findChanges takes a modification's changes from the event if that has them whole, and else from the earlier form.
func (st *step) findChanges(ctx context.Context, earlier lookup) (err error) {
	if st.Type != event.TypeModified {
		return nil
	}
	st.changes, st.omitted = st.Changes, st.ChangesOmitted
	whole := len(st.Changes) > 0 && st.ChangesOmitted == 0 && !slices.ContainsFunc(st.Changes, func(c event.Change) bool { return c.Cut })
	if whole || st.Object == nil {
		return nil
	}
	st.before, err = earlier(ctx, st.Event)
	if st.before == nil {
		return err
	}
	st.changes, st.omitted = change.Attributed(st.before, st.Object, change.ManagedFields(st.Object)), 0
	for _, told := range st.Changes {
		if i := slices.IndexFunc(st.changes, func(c event.Change) bool { return c.Path == told.Path }); i >= 0 {
			st.changes[i].Manager = told.Manager
		}
	}
	return nil
}

// selected reports whether a query selects an event's object, in its own form or in the one before.
// So the change that takes a label away is still shown.
func (q Query) selected(ctx context.Context, e *stream.Event, earlier lookup) (bool, error) {
	if q.selects(e) || !q.mayHaveSelected(e) {
		return q.selects(e), nil
	}
	before, err := earlier(ctx, e)
	return q.labelled(before), err
}

// cloudEvent is an event as -o json prints it.
type cloudEvent struct {
	event.Envelope
	// LateSince is an extension attribute, so its name is in lower case.
	LateSince time.Time `json:"latesince,omitzero"`
	// Cluster is an extension attribute that is set where a command reads several.
	Cluster string `json:"cluster,omitempty"`
}

// cloudEvent returns the event, with the changes that were found in place of its own.
func (st *step) cloudEvent() (cloudEvent, error) {
	out := cloudEvent{Envelope: st.Envelope, LateSince: st.lateSince}
	if st.before == nil {
		return out, nil
	}
	data := st.ObjectData
	data.Changes, data.ChangesOmitted = st.changes, 0
	if data.Managers == nil {
		data.Managers = change.Managers(st.changes)
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(data)
	out.Data = encoded.Bytes()
	return out, err
}
