package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/manifest"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Blamed is an object, with the last change to each of its fields. The JSON names are the output of `kubewake blame`.
type Blamed struct {
	Source string    `json:"source"`
	Ref    event.Ref `json:"ref"`
	// Deleted means that Object is its last form.
	Deleted bool `json:"deleted,omitempty"`
	// Object has a Secret's values masked. Fields are its [change.Fields].
	Object json.RawMessage `json:"object"`
	Fields []Field         `json:"fields"`
}

// Field is one value, and who set it.
type Field struct {
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
	Time  time.Time       `json:"time"`
	// Older means that it was set at some time up to Time: before the log began, in a gap, or where values are not published.
	Older   bool        `json:"older,omitempty"`
	User    *event.User `json:"user,omitempty"`
	Manager string      `json:"manager,omitempty"`
}

// By is "alice (kubectl-edit)", with as much of that as is known.
func (f Field) By() string {
	return strings.TrimPrefix(words.By(UserOf(event.ObjectData{User: f.User}), strings.Fields(f.Manager)), " by ")
}

// Blame replays the life of the scope's named object up to a time, or with the zero time up to now.
func Blame(ctx context.Context, scope Scope, at time.Time) (Blamed, error) {
	var last *wire.Event
	var form json.RawMessage
	var fields map[string]Field
	err := scope.View.Objects(ctx, state.Window{Until: at}, func(e *wire.Event) (err error) {
		switch {
		case !scope.covers(e.Ref):
			return nil
		case last != nil && last.Ref.Namespace != e.Ref.Namespace:
			return fmt.Errorf("%s has %q in the namespaces %s and %s: choose one with -n", scope.Source, scope.Name, last.Ref.Namespace, e.Ref.Namespace)
		case last != nil && last.Ref.UID != e.Ref.UID:
			form, fields = nil, nil
		}
		if e.Object != nil && (e.Type.Puts() || form == nil) {
			fields, form = blameStep(fields, form, last, e), e.Object
		}
		last = e
		return nil
	})
	if err != nil || form == nil {
		return Blamed{}, cmp.Or(err, scope.NeverHad())
	}
	b := Blamed{Source: last.Key.Source, Ref: last.Ref, Deleted: last.Type == event.TypeDeleted}
	if b.Object, err = manifest.Comparable(form, true, true); err == nil && holdsSecrets(b.Ref) {
		b.Object, err = manifest.Masked(b.Object, nil)
	}
	for _, c := range change.Fields(b.Object) {
		field := fields[c.Path]
		field.Path, field.Value = c.Path, c.To
		b.Fields = append(b.Fields, field)
	}
	return b, err
}

// blameStep returns the fields after an event. before and last are nil for the first that the log has of the object.
func blameStep(fields map[string]Field, before json.RawMessage, last, e *wire.Event) map[string]Field {
	seen := !e.Inferred && (e.Type == event.TypeModified && before != nil || e.Type == event.TypeAdded && isNew(e))
	var changes []event.Change
	if seen && before != nil {
		changes, _ = Changes(e.ObjectData, before)
	}
	// Any write may have changed a value that is not published.
	hidden := before != nil && last.Ref.ResourceVersion != e.Ref.ResourceVersion && manifest.Redacted(e.Ref, e.Object)
	next := map[string]Field{}
	for _, c := range change.Fields(e.Object) {
		field, had := fields[c.Path]
		switch same := had && bytes.Equal(field.Value, c.To); {
		case same && (!hidden || !strings.HasPrefix(c.Path, "data")):
		case same || !seen:
			field = Field{Time: e.Time, Older: true}
		default:
			field = Field{Time: e.Time, User: e.User}
			if i := slices.IndexFunc(changes, func(outer event.Change) bool { return within(c.Path, outer.Path) }); i >= 0 {
				field.Manager = changes[i].Manager
			} else if before == nil && len(e.Managers) == 1 {
				field.Manager = e.Managers[0]
			}
		}
		field.Value = c.To
		next[c.Path] = field
	}
	return next
}

// isNew tells an object that was created from one that has only come to fit a selector or a filter.
func isNew(added *wire.Event) bool {
	return added.Time.Sub(gjson.GetBytes(added.Object, "metadata.creationTimestamp").Time()) < 2*log.ClockSlack
}
