package history

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// ErrNoChange means that the log does not have an event.
var ErrNoChange = errors.New("the record does not have that change, or no longer")

// Change is one entry in full.
type Change struct {
	Entry
	// Old and New are the object's forms, with a Secret's values masked. Each is nil if it was not there, or is not known.
	Old, New json.RawMessage
	Blamed   Blamed
	// Undo is a time to which a restore undoes the change, or zero if none does.
	Undo time.Time
}

// ChangeOf finds an event of the scope's named object, by its ID.
func ChangeOf(ctx context.Context, scope Scope, id string) (c Change, err error) {
	var e, last *wire.Event
	err = scope.View.Objects(ctx, state.Window{}, func(next *wire.Event) error {
		if next.Ref.Namespace != scope.Namespace {
			return nil
		}
		// A restore refuses a time at which the object was already being deleted.
		if last = e; last == nil || !last.Type.Puts() || !gjson.GetBytes(last.Object, "metadata.deletionTimestamp").Exists() {
			c.Undo = justBefore(next, last)
		}
		if e = next; e.ID == id {
			return log.ErrEnough
		}
		return nil
	})
	if err != nil || e == nil || e.ID != id {
		return c, cmp.Or(err, ErrNoChange)
	}
	// What is hidden by default has its words only among all entries.
	for _, all := range []bool{false, true} {
		if c.Event == nil && err == nil {
			_, err = Read(ctx, []Scope{scope}, Options{Window: state.Window{Since: e.At, Until: e.At}, All: all}, func(entry Entry) error {
				if entry.Event != nil && entry.Event.ID == id {
					c.Entry = entry
				}
				return nil
			})
		}
	}
	if err != nil || c.Event == nil {
		return c, cmp.Or(err, ErrNoChange)
	}
	old, current := e.Previous, e.Object
	if last != nil && last.Type.Puts() && last.Ref.UID == e.Ref.UID {
		old = last.Object
	}
	if e.Type.Removes() {
		if current = nil; e.Object != nil {
			old = e.Object
		}
	}
	d := Difference{Ref: e.Ref}
	if old != nil {
		d.before, err = manifest.Comparable(old, true, true)
	}
	if current != nil && err == nil {
		d.after, err = manifest.Comparable(current, true, true)
	}
	if err == nil {
		c.Old, c.New, err = d.Forms()
	}
	if err == nil && (old != nil || current != nil) {
		c.Blamed, err = Blame(ctx, scope, e.At)
	}
	remade := manifest.IsEvent(e.Ref) || manifest.Remade(e.Ref, e.Object)
	if remade || e.Type != event.TypeDeleted && (e.Type != event.TypeModified || c.statusAlone() && c.StatusIsNoise) {
		c.Undo = time.Time{}
	}
	return c, err
}

// justBefore returns a time between two events, with no more digits than it needs. last may be nil.
func justBefore(e, last *wire.Event) time.Time {
	at := e.At.Add(-time.Microsecond)
	if short := at.Truncate(time.Millisecond); last == nil || short.After(last.At) {
		return short
	}
	return at
}

// Workload names what an event is about: the workload that a pod or a Kubernetes Event belongs to, or else the object. A workload has no kind here.
func Workload(e *wire.Event) (kind, name string) {
	kind, name = e.Ref.Kind, e.Ref.Name
	if manifest.IsEvent(e.Ref) {
		kind, name = Regarding(e.Object).Get("kind").Str, Regarding(e.Object).Get("name").Str
	} else if owner := gjson.GetBytes(e.Object, "metadata.ownerReferences.#(controller==true)"); kind == "Pod" && owner.Exists() {
		return "", strings.Clone(stem(owner.Get("kind").Str, owner.Get("name").Str))
	}
	switch kind {
	case "Pod", "ReplicaSet", "Job", "CronJob", "Deployment", "StatefulSet", "DaemonSet":
		return "", strings.Clone(stem(kind, name))
	}
	return strings.Clone(kind), strings.Clone(name)
}

// Link returns the query of the page's address for an event: the time around it, and for an object's event that change.
func Link(key wire.Key, e event.Envelope) url.Values {
	query := url.Values{"cluster": {key.Cluster}, "at": {e.Time.UTC().Format(time.RFC3339Nano)}}
	if key.Namespace != "" {
		query.Set("namespace", key.Namespace)
	}
	if key.Name != "" {
		query.Set("change", e.ID)
		query.Set("of", key.Source+"/"+key.Namespace+"/"+key.Name)
	}
	return query
}
