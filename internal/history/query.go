// Package history is the reader's top layer: what changed in a window, and where the log has holes in it.
//
// [Read] and [Tail] pass on typed entries, and [Diff] returns a window's net effect. They and routes share
// how an earlier form is found, what is noise, and which values must be masked. Nothing here prints.
package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Query selects objects. A field that is empty selects all.
type Query struct {
	Source, Namespace, Name string
	Labels                  labels.Selector
	// User selects changes, not objects.
	User string
}

// Scope is a query in one cluster. Its Source is the log's own name for it.
type Scope struct {
	Query
	// View reads at least what the query selects.
	View *state.View
}

// In returns the query's scope in a cluster.
func (q Query) In(cluster *state.View) Scope {
	return Scope{q, cluster.Narrow(q.Source, q.Namespace, q.Name)}
}

// covers reports whether an object is in the query's namespace, or is that Namespace itself.
// As in kubectl, a namespace does not hide the objects of a named source that has none.
func (q Query) covers(ref event.Ref) bool {
	if q.Namespace == "" || ref.Namespace == q.Namespace {
		return true
	}
	return ref.Namespace == "" && (q.Source != "" || manifest.Kind(ref) == "Namespace" && ref.Name == q.Namespace)
}

// labelled reports whether a form of an object has the labels that are asked for.
func (q Query) labelled(body json.RawMessage) bool {
	if q.Labels == nil {
		return true
	}
	set := labels.Set{}
	for key, value := range gjson.GetBytes(body, "metadata.labels").ForEach {
		set[key.Str] = value.Str
	}
	return body != nil && q.Labels.Matches(set)
}

// Selects reports whether the query selects an event's object, in the form that the event has.
func (q Query) Selects(e *wire.Event) bool { return q.covers(e.Ref) && q.labelled(e.Object) }

// made reports whether the query's user, if it has one, made a change.
func (q Query) made(e *wire.Event) bool { return q.User == "" || q.User == UserOf(e.ObjectData) }

// mayHaveSelected reports whether the earlier form may have had labels that the event's own form lacks.
func (q Query) mayHaveSelected(e *wire.Event) bool {
	switch {
	case q.Labels == nil || !q.covers(e.Ref) || e.Type == event.TypeAdded:
		return false
	case e.Type.Removes():
		return e.Object == nil || e.Type == event.TypeReleased
	}
	return e.Changes == nil || e.ChangesOmitted > 0 ||
		slices.ContainsFunc(e.Changes, func(c event.Change) bool { return strings.HasPrefix(c.Path, "metadata.labels") })
}

// selectsEither is Selects for the event's form or the one before. So the change that takes a label away is still shown.
func (q Query) selectsEither(ctx context.Context, e *wire.Event, earlier lookup) (bool, error) {
	if q.Selects(e) || !q.mayHaveSelected(e) {
		return q.Selects(e), nil
	}
	before, err := earlier(ctx, e)
	return q.labelled(before), err
}

// ErrNoObject means that the log has no event of a named object.
var ErrNoObject = errors.New("has no object")

// NeverHad is the error for a query's named object, if the log has no event of it.
func (q Query) NeverHad() error {
	return fmt.Errorf("%s %w %q, and had none that the stream remembers", q.Source, ErrNoObject, words.ObjectName(q.Namespace, q.Name))
}
