package consumer

import (
	"context"
	"encoding/json"

	"github.com/kubewake/kubewake/event"
)

// Store is a copy of the selected objects, which one [Reconciler] writes from one goroutine.
type Store interface {
	// Versions returns the [Object.Version] of every stored object. It is called once, at the start.
	Versions(ctx context.Context) (map[Key]string, error)
	// Apply makes the updates in order. It need not be atomic, as long as each object is stored together
	// with its Version: the next start mends whatever a crash left out. An error stops the Reconciler.
	Apply(ctx context.Context, updates []Update) error
}

// Object is one state of an object.
type Object struct {
	Key Key
	Ref event.Ref
	// Version is opaque. It changes whenever the object is published again, and so at least whenever JSON does.
	Version string
	// JSON is the object as its source shapes it. Do not modify it.
	JSON json.RawMessage
}

// Update tells a [Store] to put an object or to remove it. A removal may have nothing but the Key.
type Update struct {
	Action Action
	Object
}

// Action is what happened to an object in a copy.
type Action string

const (
	// Added means that the copy did not have the object.
	Added Action = "added"
	// Modified means that the copy had another version.
	Modified Action = "modified"
	// Deleted means that the object is gone from the cluster.
	Deleted Action = "deleted"
	// Released means that the object left its feed, and may still exist.
	Released Action = "released"
	// Swept means that a resync or a rebuild did not find the object, and the reason is not known.
	Swept Action = "swept"
)

// Removes reports whether the action takes an object out of the copy.
func (a Action) Removes() bool { return a == Deleted || a == Released || a == Swept }
