package rule

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/object/change"
	"github.com/kubewake/kubewake/internal/object/shape"
	"github.com/kubewake/kubewake/internal/wire"
)

// Two of a notice's types. [shape.EventTypes] has all.
const (
	Modified = "modified"
	Gap      = "gap"
)

// typeBehind is the CloudEvents type of a route's own gap. No message in the stream has it.
const typeBehind event.Type = "io.kubewake.route.gap"

var errLostPart = errors.New("the stream has lost a part of the object")

// Notice is an event that a route may send. As JSON it holds all that is needed to send it later. One goroutine uses it at a time.
type Notice struct {
	// ID is the same for every try, and also if the bridge publishes the change again.
	ID   string   `json:"id"`
	Type string   `json:"type"`
	Key  wire.Key `json:"key"`
	// Stored is when the stream stored the event. Throttles go by it.
	Stored   time.Time      `json:"stored"`
	Envelope event.Envelope `json:"event"`
	// Data is the Envelope's, decoded. It is empty for a gap.
	Data event.ObjectData `json:"-"`
	// Previous is the form before a modification, or nil if that is gone or was not needed.
	Previous json.RawMessage `json:"previous,omitempty"`
	// Judged says that Notable, Minor and Story are set, which they are only if the route reads them.
	Judged bool `json:"judged,omitempty"`
	// Notable is true for what `history` shows by default.
	Notable bool           `json:"notable,omitempty"`
	Minor   bool           `json:"minor,omitempty"`
	Story   *history.Story `json:"story,omitempty"`

	// computed holds the changes between Previous and the object, once they were asked for.
	computed []event.Change
}

// typeOf returns an event's name under `types`, or "" if no route can send it.
func typeOf(e *wire.Event) string {
	switch {
	case e.Type == event.TypeResyncEnd && e.Marker.Gap && !e.Marker.Unchanged && e.Marker.Reason != event.ReasonInitial:
		return Gap
	case e.IsObject() && e.Type != event.TypeSnapshot:
		return strings.TrimPrefix(string(e.Type), "io.kubewake.object.")
	}
	return ""
}

// Behind returns the notice of a route that retention has overtaken. position is where its durable stood.
func Behind(route, position string, now time.Time) *Notice {
	id := fmt.Sprintf("%.16x", sha256.Sum256([]byte(position)))
	return &Notice{ID: id, Type: Gap, Stored: now, Envelope: event.Envelope{
		SpecVersion: "1.0", ID: id, Source: "/_routes/" + route, Type: typeBehind, Time: now.UTC(), DataContentType: "application/json",
		Data: json.RawMessage(`{"reason":"behind","gap":true}`),
	}}
}

// Restore reads a notice from its JSON.
func Restore(stored []byte) (*Notice, error) {
	n := &Notice{}
	// The decoder's own words can quote the object.
	if json.Unmarshal(stored, n) != nil || n.Type != Gap && json.Unmarshal(n.Envelope.Data, &n.Data) != nil {
		return nil, errors.New("what was set aside is not a whole event")
	}
	return n, nil
}

// Title names the notice for people, as in "modified prod/pods shop/web".
func (n *Notice) Title() string { return strings.TrimSpace(n.Type + " " + n.Object()) }

// Object names the notice's object, or a gap's feed, as in "prod/pods shop/web".
func (n *Notice) Object() string {
	feed := strings.Trim(n.Key.Cluster+"/"+n.Key.Source, "/")
	return strings.TrimSpace(feed + " " + strings.Trim(n.Key.Namespace+"/"+n.Key.Name, "/"))
}

// Reason says why an object was released or a gap came about, or is empty.
func (n *Notice) Reason() string {
	if n.Type == Gap {
		return gjson.GetBytes(n.Envelope.Data, "reason").Str
	}
	return string(n.Data.Reason)
}

// Lacks reports whether the object's earlier form must be looked up to meet a need.
func (n *Notice) Lacks(need Need) bool {
	return n.Type == Modified && n.Previous == nil && (need == NeedsPrevious || need == NeedsChanges && !history.HasAllChanges(n.Data))
}

// Changes returns what a modification changed, and whether that is all of it.
func (n *Notice) Changes() (changes []event.Change, all bool) {
	switch {
	case n.Type != Modified:
		return nil, true
	case history.HasAllChanges(n.Data) || n.Previous == nil || len(n.Data.Object) == 0:
		return n.Data.Changes, n.Data.Changes != nil && n.Data.ChangesOmitted == 0
	case n.computed == nil:
		n.computed, _ = history.Changes(n.Data, n.Previous)
	}
	return n.computed, true
}

// eventFacts has the fields of [shape.EventFields].
type eventFacts struct {
	Type      string            `json:"type"`
	Cluster   string            `json:"cluster"`
	Source    string            `json:"source"`
	Time      time.Time         `json:"time"`
	Inferred  bool              `json:"inferred"`
	Managers  []string          `json:"managers"`
	User      event.User        `json:"user"`
	ID        string            `json:"id"`
	Kind      string            `json:"kind"`
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Reason    string            `json:"reason"`
	Notable   bool              `json:"notable"`
	Minor     bool              `json:"minor"`
	Story     history.StoryKind `json:"story"`
}

// Facts returns what expressions and templates read.
func (n *Notice) Facts(need Need) shape.Facts {
	facts := shape.Facts{Object: n.Data.Object, Previous: n.Previous, Event: wire.Encode(eventFacts{
		Type: n.Type, Cluster: n.Key.Cluster, Source: n.Key.Source, Time: n.Envelope.Time, Inferred: n.Data.Inferred,
		Managers: append([]string{}, n.Data.Managers...), User: *cmp.Or(n.Data.User, &event.User{Groups: []string{}}), ID: n.ID, Kind: n.Data.Ref.Kind, Namespace: n.Key.Namespace, Name: n.Key.Name, Reason: n.Reason(),
		Notable: n.Notable || n.Type == Gap, Minor: n.Minor, Story: cmp.Or(n.Story, &history.Story{}).Kind,
	})}
	if need >= NeedsChanges {
		changes, _ := n.Changes()
		facts.Changes = wire.Encode(append([]event.Change{}, changes...))
	}
	return facts
}

// CloudEvent returns the event as the stream has it, with the changes added to a modification that has none.
func (n *Notice) CloudEvent() []byte {
	envelope, data := n.Envelope, n.Envelope.Data
	envelope.Data = nil
	if changes, all := n.Changes(); n.Type == Modified && n.Data.Changes == nil && all {
		var added struct {
			Changes []event.Change `json:"changes"`
			Omitted int            `json:"changesOmitted,omitempty"`
		}
		added.Changes, added.Omitted = change.Cap(changes)
		data = mergeObjects(data, wire.Encode(added))
	}
	// The object is most of the body, and is copied rather than encoded again.
	return mergeObjects(wire.Encode(envelope), slices.Concat([]byte(`{"data":`), data, []byte("}")))
}

// mergeObjects joins the members of two JSON objects, of which neither is empty.
func mergeObjects(a, b []byte) []byte {
	return slices.Concat(a[:bytes.LastIndexByte(a, '}')], []byte(","), b[1:])
}
