package wire

import (
	"errors"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

const typePrefix = "io.kubewake."

// errBroken does not give the parser's own words, because those can quote the body.
var errBroken = errors.New("it is not a kubewake event in JSON")

func newEvent(msg Message) *Event {
	e := &Event{Record: msg.Record, Address: msg.Subject, FeedHeader: msg.Header.Get(headerFeed)}
	var err error
	e.Count, err = strconv.Atoi(msg.Header.Get(event.HeaderCount))
	if err != nil || e.Digest.UnmarshalText([]byte(msg.Header.Get(event.HeaderDigest))) != nil {
		e.Count = -1
	}
	return e
}

func isMarker(t event.Type) bool { return t == event.TypeResyncBegin || t == event.TypeResyncEnd }

// Parse reads a message, and leaves the object's JSON where it is. An error means that the message is foreign.
func Parse(msg Message) (*Event, error) {
	e := newEvent(msg)
	hasData := e.readInOnePass(msg.Data)
	if !hasData && !e.readEnvelope(msg.Data) || !strings.HasPrefix(string(e.Type), typePrefix) {
		return nil, errBroken
	}
	if stated := msg.Header.Get(event.HeaderType); stated != "" && stated != string(e.Type) {
		return nil, errors.New("its body is not of the type that its header gives")
	}
	subject, _ := event.ParseSubject(msg.Subject)
	belongs, whole := e.findFeed(subject), true
	switch {
	case e.IsObject():
		whole = hasData || readObjectData(e.Data, &e.ObjectData)
		e.Key.Namespace, e.Key.Name = e.Ref.Namespace, e.Ref.Name
		// A name that is too long for one message is there as its token, and whole in the parts.
		named := subject.Name == e.Ref.Name || subject.Name == event.Escape(e.Ref.Name)
		belongs = belongs && e.Ref.Name != "" && named && subject.Namespace == event.Escape(e.Ref.Namespace)
	case isMarker(e.Type):
		whole = readData(e.Data, &e.Marker)
		belongs = belongs && subject.Name == event.TokenResync
	case e.Type == event.TypeCheckpoint:
		whole = readData(e.Data, &e.Checkpoint)
		belongs = belongs && subject.Name == event.TokenCheckpoint
	case e.Type == event.TypeHeartbeat:
		whole = readData(e.Data, &e.Heartbeat)
	case e.Type == event.TypeDescription:
		if !readData(e.Data, &e.Description) || e.Description.Resource == "" {
			e.Description = nil
		}
		return e, nil
	case e.Type != event.TypePart:
		return e, nil // a later release's type
	}
	_, _, numbered := e.Sequence.Split()
	switch {
	case !whole:
		return nil, errBroken
	case !belongs:
		return nil, errors.New("its body does not belong on its subject")
	case !numbered && (e.IsObject() || isMarker(e.Type)):
		return nil, errors.New("it has no valid sequence")
	}
	return e, nil
}

// ParseHeaders makes of a message with no body as much of an event as is needed to check a feed. It returns nil for one of no feed.
func ParseHeaders(msg Message) *Event {
	e := newEvent(msg)
	subject, _ := event.ParseSubject(msg.Subject)
	scope, _ := Scope(e.FeedHeader)
	state, err := ParseFeed(e.FeedHeader)
	e.Type, e.Source = event.Type(msg.Header.Get(event.HeaderType)), "/"+subject.Cluster+"/"+subject.Source+"/"+scope
	if err != nil || scope == "" || Epoch(msg.Header) == 0 || !e.findFeed(subject) {
		return nil
	}
	switch {
	case e.IsObject():
		entry, _ := ParseEntry(msg.Header.Get(headerObject)) // a removal has none
		e.Key.Namespace, e.Key.Name = Name(subject.Namespace), Name(subject.Name)
		e.Ref = event.Ref{UID: entry.UID, ResourceVersion: entry.Version}
	case isMarker(e.Type):
		e.Marker = &event.Marker{Reason: state.Resync.Reason, Floor: state.Floor}
	default:
		e.Checkpoint = &event.Checkpoint{State: event.StateWatching}
		return e
	}
	e.Sequence = event.NewSequence(Epoch(msg.Header), state.Counter)
	return e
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
