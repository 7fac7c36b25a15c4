package history

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/wire"
)

// Entry is one thing in a history: an event or a hole.
type Entry struct {
	Cluster string
	Time    time.Time
	// Either Hole is set, or Event and what follows it.
	Hole  *Hole
	Event *wire.Event
	// User is the one to show, or empty.
	User string
	// LateSince is the start of the outage after which the event was caught up, or zero.
	LateSince time.Time
	// Changes are those of a modification. They are nil if they cannot be known, and cut only if the earlier form is gone.
	Changes []event.Change
	// Omitted counts further changes that are not known.
	Omitted int
	// Before is the earlier form, if that had to be read and was found.
	Before json.RawMessage
	// StatusIsNoise means that the changes to status are not worth a line.
	StatusIsNoise bool
	// Story is what the event means, if a [Narrator] knows more than its changes say.
	Story *Story

	changesFound bool
}

func entryOf(e *wire.Event, lateSince time.Time) Entry {
	return Entry{Cluster: e.Key.Cluster, Time: e.Time, Event: e, User: Actor(e.ObjectData), LateSince: lateSince}
}

// lookup finds the form that an object had before an event.
type lookup func(context.Context, *wire.Event) (json.RawMessage, error)

// findChanges sets a modification's changes. An empty list may hide a change that only the earlier form can show.
func (en *Entry) findChanges(ctx context.Context, earlier lookup) (err error) {
	e := en.Event
	if e.Type != event.TypeModified || en.changesFound {
		return nil
	}
	if e.Object != nil && (len(e.Changes) == 0 || !HasAllChanges(e.ObjectData)) {
		en.Before, err = earlier(ctx, e)
	}
	en.Changes, en.Omitted = Changes(e.ObjectData, en.Before)
	en.changesFound = true
	return err
}

// Content returns the changes that are worth showing.
func (en *Entry) Content() []event.Change {
	if !en.StatusIsNoise || len(en.Changes) == 0 {
		return en.Changes
	}
	return slices.DeleteFunc(slices.Clone(en.Changes), func(c event.Change) bool { return manifest.IsStatus(c.Path) })
}

// Tools returns the field managers that made the event, as far as it is worth showing.
func (en *Entry) Tools() []string {
	if en.Event.Type == event.TypeModified && en.Event.Object != nil {
		return change.Managers(en.Content())
	}
	return en.Event.Managers
}

// HasAllChanges reports whether the bridge published a modification's changes, and cut nothing from them.
func HasAllChanges(data event.ObjectData) bool {
	return data.Changes != nil && data.ChangesOmitted == 0 && !slices.ContainsFunc(data.Changes, func(c event.Change) bool { return c.Cut })
}

// Changes returns what a modification changed, and how many more changes there are. before may be nil.
func Changes(data event.ObjectData, before json.RawMessage) (changes []event.Change, omitted int) {
	if before == nil || data.Object == nil {
		return data.Changes, data.ChangesOmitted
	}
	changes = change.Attributed(before, data.Object, change.ManagedFields(data.Object))
	for _, published := range data.Changes {
		if i := slices.IndexFunc(changes, func(c event.Change) bool { return c.Path == published.Path }); i >= 0 {
			changes[i].Manager = published.Manager
		}
	}
	return changes, 0
}
