package manifest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
)

// CutOf says what an event's object lacks of the cluster's, or nothing if it is whole. certain is false
// where the stream does not describe the source.
func CutOf(descriptions wire.Descriptions, e *wire.Event) (cut string, certain bool) {
	d, described := descriptions.Of(e)
	switch {
	case e.Object == nil:
		return "its content has left the stream", true
	case len(d.Cut) > 0:
		return "by " + strings.Join(d.Cut, " and "), true
	case shape.HidesToken(e.Object):
		return "by redaction", true
	case described && (e.Type.Puts() || !e.Inferred):
		return "", true
	}
	// An inferred removal has a form that an earlier config may have published.
	for _, earlier := range descriptions[e.Key.OfSource()] {
		if described && len(earlier.Cut) > 0 && earlier.Stored.Before(e.At) {
			return "perhaps by an earlier config's " + strings.Join(earlier.Cut, " and "), true
		}
	}
	if Redacted(e.Ref, e.Object) && !described {
		return "it shows no values", false
	}
	return "", described
}

// Guarded returns an event's object as it may be shown. Unless it is known to be whole, it gains an annotation whose key is
// invalid. Clients decode that like any other, but the API server refuses the object, which would erase what it lacks.
func Guarded(descriptions wire.Descriptions, e *wire.Event) json.RawMessage {
	switch cut, certain := CutOf(descriptions, e); {
	case e.Object == nil || cut == "" && certain:
		return e.Object
	case cut == "":
		return annotate(e.Object, "kubewake may have cut this object (its source is not described), so applying it could erase data")
	default:
		return annotate(e.Object, "kubewake cut this object ("+cut+"), so applying it would erase data")
	}
}

// annotate works on the bytes, so that the rest of the object stays as it was published.
func annotate(body json.RawMessage, key string) json.RawMessage {
	quoted, _ := json.Marshal(key) // never fails
	member := fmt.Appendf(nil, `%s:"This key is invalid on purpose, so that the API server refuses the object."`, quoted)
	return insert(body, member, "metadata", "annotations")
}

// insert adds a member at the end of the map at a path, and makes the maps that are missing.
func insert(object, member []byte, path ...string) []byte {
	if len(path) > 0 {
		if found := gjson.GetBytes(object, path[0]); found.Exists() {
			return slices.Concat(object[:found.Index], insert([]byte(found.Raw), member, path[1:]...), object[found.Index+len(found.Raw):])
		}
		member = fmt.Appendf(nil, "%q:%s", path[0], insert(nil, member, path[1:]...))
	}
	if members := strings.TrimSpace(string(object)); strings.Contains(members, ":") {
		return fmt.Appendf(nil, "%s,%s}", members[:len(members)-1], member)
	}
	return fmt.Appendf(nil, "{%s}", member)
}

// Redacted reports whether an object is a Secret that shows no value.
func Redacted(ref event.Ref, body json.RawMessage) bool {
	if !IsSecret(ref) {
		return false
	}
	return !slices.ContainsFunc(gjson.GetBytes(body, "data.@values").Array(), func(value gjson.Result) bool { return value.Str != "" })
}
