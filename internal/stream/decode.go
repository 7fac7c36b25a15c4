package stream

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
)

const (
	typePrefix = "io.kubewake."
	// headerFeed holds a feed's state after a message, as docs/messages.md describes.
	headerFeed = "Kubewake-Feed"
)

// errBroken does not give the parser's own words, because those can quote the body.
var errBroken = errors.New("it is not a kubewake event in JSON")

func newEvent(msg Message) *Event {
	e := &Event{Address: msg.Subject, Place: msg.Place, Stored: msg.Stored, Copied: originPlace(msg.Header) != 0, Fingerprint: fingerprintOf(msg.Header)}
	e.state = feedState(msg.Header.Get(headerFeed))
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
	feed, _ := url.ParseQuery(msg.Header.Get(headerFeed))
	object, _ := url.ParseQuery(msg.Header.Get("Kubewake-Object"))
	epoch, errEpoch := strconv.ParseUint(msg.Header.Get("Kubewake-Epoch"), 10, 64)
	counter, errCounter := strconv.ParseUint(feed.Get("counter"), 10, 64)
	e.Type = event.Type(msg.Header.Get(event.HeaderType))
	// The scope stands in the header as it is, and ParseQuery would take its escapes for its own.
	scope, _, _ := strings.Cut(strings.TrimPrefix(msg.Header.Get(headerFeed), "scope="), "&")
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
