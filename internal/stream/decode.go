package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
)

// Event is a decoded message.
type Event struct {
	// Envelope's Data is whole, also if it came in parts.
	event.Envelope
	// ObjectData is set on object events. Parts is nil, unless the stream has lost a part; then Object is empty.
	event.ObjectData
	// One of these is set on a message of its type.
	Marker     *event.Marker
	Checkpoint *event.Checkpoint
	Heartbeat  *event.Heartbeat

	// Feed has no Name, and no Namespace if the feed covers all. On a heartbeat it has only a Cluster.
	Feed Key
	// Key names the object. On any other message it equals Feed.
	Key Key
	// Address is the NATS subject. Place and Stored say where and when the stream stored the message.
	Address string
	Place   uint64
	Stored  time.Time
	// Count and Digest are what the feed held after this message. Count is -1 if the message does not say.
	Count  int
	Digest event.Digest
	// Initial marks what a subscription from the current state found at its start.
	Initial bool
}

// IsObject reports whether the event puts or removes an object.
func (e *Event) IsObject() bool { return e.Type.Puts() || e.Type.Removes() }

func (e *Event) isMarker() bool {
	return e.Type == event.TypeResyncBegin || e.Type == event.TypeResyncEnd
}

const typePrefix = "io.kubewake."

// errBroken does not give the parser's own words, because those can quote the body.
var errBroken = errors.New("it is not a kubewake event in JSON")

func newEvent(msg Message) *Event {
	e := &Event{Address: msg.Subject, Place: msg.Place, Stored: msg.Stored}
	var err error
	e.Count, err = strconv.Atoi(msg.Header.Get(event.HeaderCount))
	if err != nil || e.Digest.UnmarshalText([]byte(msg.Header.Get(event.HeaderDigest))) != nil {
		e.Count = -1
	}
	return e
}

// parse reads a message, and leaves the object's JSON where it is. An error means that the message is foreign.
func parse(msg Message) (*Event, error) {
	e := newEvent(msg)
	if !e.readEnvelope(msg.Data) || !strings.HasPrefix(string(e.Type), typePrefix) {
		return nil, errBroken
	}
	if stated := msg.Header.Get(event.HeaderType); stated != "" && stated != string(e.Type) {
		return nil, errors.New("its body is not of the type that its header gives")
	}
	subject, _ := event.ParseSubject(msg.Subject)
	belongs, whole := e.findFeed(subject), true
	switch {
	case e.IsObject():
		whole = readObjectData(e.Data, &e.ObjectData)
		e.Key.Namespace, e.Key.Name = e.Ref.Namespace, e.Ref.Name
		// A name that is too long for one message is there as its token, and whole in the parts.
		named := subject.Name == e.Ref.Name || subject.Name == event.Escape(e.Ref.Name)
		belongs = belongs && e.Ref.Name != "" && named && subject.Namespace == event.Escape(e.Ref.Namespace)
	case e.isMarker():
		whole = readData(e.Data, &e.Marker)
		belongs = belongs && subject.Name == event.TokenResync
	case e.Type == event.TypeCheckpoint:
		whole = readData(e.Data, &e.Checkpoint)
		belongs = belongs && subject.Name == event.TokenCheckpoint
	case e.Type == event.TypeHeartbeat:
		whole = readData(e.Data, &e.Heartbeat)
	case e.Type != event.TypePart:
		return e, nil // a later release's type
	}
	_, _, numbered := e.Sequence.Split()
	switch {
	case !whole:
		return nil, errBroken
	case !belongs:
		return nil, errors.New("its body does not belong on its subject")
	case !numbered && (e.IsObject() || e.isMarker()):
		return nil, errors.New("it has no valid sequence")
	}
	return e, nil
}

// parseHeaders makes of a message with no body as much of an event as a fold needs to check a feed.
func parseHeaders(msg Message) (*Event, error) {
	e := newEvent(msg)
	subject, _ := event.ParseSubject(msg.Subject)
	feed, _ := url.ParseQuery(msg.Header.Get("Kubewake-Feed"))
	object, _ := url.ParseQuery(msg.Header.Get("Kubewake-Object"))
	epoch, errEpoch := strconv.ParseUint(msg.Header.Get("Kubewake-Epoch"), 10, 64)
	counter, errCounter := strconv.ParseUint(feed.Get("counter"), 10, 64)
	e.Type = event.Type(msg.Header.Get(event.HeaderType))
	// The scope stands in the header as it is, and ParseQuery would take its escapes for its own.
	scope, _, _ := strings.Cut(strings.TrimPrefix(msg.Header.Get("Kubewake-Feed"), "scope="), "&")
	e.Source = fmt.Sprintf("/%s/%s/%s", subject.Cluster, subject.Source, scope)
	if errEpoch != nil || errCounter != nil || !e.findFeed(subject) {
		return nil, errBroken
	}
	switch {
	case e.IsObject():
		e.Key.Namespace, e.Key.Name = Name(subject.Namespace), Name(subject.Name)
		e.Ref = event.Ref{UID: object.Get("uid"), ResourceVersion: object.Get("rv")}
	case e.isMarker():
		e.Marker = &event.Marker{Reason: event.Reason(feed.Get("resync")), Floor: event.Sequence(feed.Get("floor"))}
	default:
		e.Checkpoint = &event.Checkpoint{State: event.StateWatching}
		return e, nil
	}
	e.Sequence = event.NewSequence(epoch, counter)
	return e, nil
}

// findFeed names the message's feed, and reports whether its subject agrees.
func (e *Event) findFeed(subject event.Subject) bool {
	cluster, rest, _ := strings.Cut(strings.TrimPrefix(e.Source, "/"), "/")
	source, scope, _ := strings.Cut(rest, "/")
	if cluster != subject.Cluster {
		return false
	}
	e.Feed.Cluster, e.Key.Cluster = cluster, cluster
	if subject.Source == event.TokenBridge {
		return e.Type == event.TypeHeartbeat
	}
	if source != subject.Source || scope != event.TokenAll && scope != subject.Namespace || e.Type == event.TypeHeartbeat {
		return false
	}
	e.Feed.Source, _ = event.Unescape(source)
	if scope != event.TokenAll {
		e.Feed.Namespace, _ = event.Unescape(scope)
	}
	e.Key = e.Feed
	return e.Feed.Source != ""
}

func (e *Event) readEnvelope(body []byte) bool {
	return members(body, func(key string, value gjson.Result, raw []byte) bool {
		switch key {
		case "specversion":
			return readText(value, &e.SpecVersion)
		case "id":
			return readText(value, &e.ID)
		case "source":
			return readText(value, &e.Source)
		case "type":
			return readText(value, &e.Type)
		case "subject":
			return readText(value, &e.Subject)
		case "datacontenttype":
			return readText(value, &e.DataContentType)
		case "sequence":
			return readText(value, &e.Sequence)
		case "time":
			return e.Time.UnmarshalJSON(raw) == nil
		case "data_base64":
			return json.Unmarshal(raw, &e.DataBase64) == nil
		case "data":
			e.Data = raw
		}
		return true
	})
}

func readData[T any](data []byte, to **T) bool { return json.Unmarshal(data, to) == nil && *to != nil }

func readObjectData(data []byte, to *event.ObjectData) bool {
	return members(data, func(key string, _ gjson.Result, raw []byte) bool {
		switch key {
		case "ref":
			return readRef(raw, &to.Ref)
		case "object":
			to.Object = raw
		case "previous":
			to.Previous = raw
		default:
			// The other fields are small or rare, so encoding/json is fast enough, and needs no change for a new one.
			name, err := json.Marshal(key)
			return err == nil && json.Unmarshal(fmt.Appendf(nil, "{%s:%s}", name, raw), to) == nil
		}
		return true
	})
}

func readRef(data []byte, ref *event.Ref) bool {
	return members(data, func(key string, value gjson.Result, _ []byte) bool {
		switch key {
		case "apiVersion":
			return readText(value, &ref.APIVersion)
		case "kind":
			return readText(value, &ref.Kind)
		case "namespace":
			return readText(value, &ref.Namespace)
		case "name":
			return readText(value, &ref.Name)
		case "uid":
			return readText(value, &ref.UID)
		case "resourceVersion":
			return readText(value, &ref.ResourceVersion)
		}
		return true
	})
}

// readText copies a string, since one that pointed into the body would keep all of that in memory.
func readText[S ~string](value gjson.Result, to *S) bool {
	*to = S(strings.Clone(value.Str))
	return value.Type == gjson.String
}

// members calls visit for each member of a JSON object, with the value's own bytes. It reports whether
// data is an object that is not cut short, and visit accepted each member. Values are not validated.
func members(data []byte, visit func(key string, value gjson.Result, raw []byte) bool) bool {
	// gjson reads strings. Nothing writes to data during the call, so it need not be copied into one.
	text := unsafe.String(unsafe.SliceData(data), len(data))
	object, accepted := gjson.Parse(text), true
	if !object.IsObject() {
		return false
	}
	end := object.Index + 1
	object.ForEach(func(key, value gjson.Result) bool {
		end = value.Index + len(value.Raw)
		accepted = visit(key.Str, value, data[value.Index:end:end])
		return accepted
	})
	return accepted && strings.TrimSpace(text[end:]) == "}"
}
