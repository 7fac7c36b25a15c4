package consumer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/consumer/internal/scan"
	"github.com/kubewake/kubewake/event"
)

// Key names an object. Its fields are plain names, not subject tokens.
type Key struct {
	Cluster, Source, Namespace, Name string
}

// String returns "cluster/source/namespace/name", without the fields that are empty.
func (k Key) String() string {
	text := k.Cluster
	for _, field := range [...]string{k.Source, k.Namespace, k.Name} {
		if field != "" {
			text += "/" + field
		}
	}
	return text
}

// Event is a message of the stream.
type Event struct {
	// Envelope is the CloudEvent. Its Source names the feed, and its Data is whole, also if it came in parts.
	event.Envelope
	// ObjectData is set on object events. Parts is nil, unless the stream has lost a part; then Object is empty.
	event.ObjectData
	// Key names the object. On a marker or checkpoint it names the feed: it has no Name,
	// and no Namespace if the feed covers all. On a heartbeat it has only a Cluster.
	Key Key
	// Marker is set on resync.begin and resync.end.
	Marker *event.Marker
	// Checkpoint is set on feed.checkpoint.
	Checkpoint *event.Checkpoint
	// Heartbeat is set on bridge.heartbeat.
	Heartbeat *event.Heartbeat
	// Initial marks what a subscription from the current state found at its start. It is not news, whatever its type.
	Initial bool
}

// message is an event with what only this package needs.
type message struct {
	Event
	feed   Key
	header nats.Header
}

const typePrefix = "io.kubewake."

func isObject(t event.Type) bool { return t.Puts() || t.Removes() }

// parse reads a message in one pass, and leaves the object's JSON where it is.
func parse(msg *nats.Msg) (*message, error) {
	m := &message{header: msg.Header}
	if err := m.scanEnvelope(msg.Data); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(string(m.Type), typePrefix) {
		return nil, fmt.Errorf("its type does not start with %q", typePrefix)
	}
	subject, _ := event.ParseSubject(msg.Subject)
	placed := m.place(subject)

	var err error
	switch {
	case isObject(m.Type):
		if m.Ref.Name == "" {
			err = m.scanData(m.Data)
		}
		m.Key.Namespace, m.Key.Name = m.Ref.Namespace, m.Ref.Name
		// A name that is too long for one message is there as its token, and whole in the parts.
		named := subject.Name == event.Escape(m.Ref.Name) || subject.Name == m.Ref.Name
		placed = placed && m.Ref.Name != "" && named && subject.Namespace == event.Escape(m.Ref.Namespace)
	case m.Type == event.TypeResyncBegin, m.Type == event.TypeResyncEnd:
		m.Marker = new(event.Marker)
		err = json.Unmarshal(m.Data, m.Marker)
	case m.Type == event.TypeCheckpoint:
		m.Checkpoint = new(event.Checkpoint)
		err = json.Unmarshal(m.Data, m.Checkpoint)
	case m.Type == event.TypeHeartbeat:
		m.Heartbeat = new(event.Heartbeat)
		err = json.Unmarshal(m.Data, m.Heartbeat)
	case m.Type != event.TypePart:
		return m, nil
	}
	if err != nil {
		return nil, fmt.Errorf("its data: %w", err)
	}
	if !placed {
		return nil, errors.New("its body does not belong on its subject")
	}
	if _, _, ok := m.Sequence.Split(); !ok && (isObject(m.Type) || m.Marker != nil) {
		return nil, errors.New("it has no valid sequence")
	}
	return m, nil
}

// place names the message's feed, and reports whether its subject agrees.
func (m *message) place(subject event.Subject) bool {
	cluster, rest, _ := strings.Cut(strings.TrimPrefix(m.Source, "/"), "/")
	source, scope, _ := strings.Cut(rest, "/")
	if cluster != subject.Cluster {
		return false
	}
	m.feed.Cluster, m.Key.Cluster = cluster, cluster
	if subject.Source == event.TokenBridge {
		return m.Type == event.TypeHeartbeat
	}
	if source != subject.Source || scope != event.TokenAll && scope != subject.Namespace || m.Type == event.TypeHeartbeat {
		return false
	}
	m.feed.Source, _ = event.Unescape(source)
	if scope != event.TokenAll {
		m.feed.Namespace, _ = event.Unescape(scope)
	}
	m.Key = m.feed
	return m.feed.Source != ""
}

func (m *message) scanEnvelope(body []byte) error {
	s := scan.New(body)
	_, err := s.Object(func(key []byte) (err error) {
		switch string(key) {
		case "specversion":
			return scan.String(s, &m.SpecVersion)
		case "id":
			return scan.String(s, &m.ID)
		case "source":
			return scan.String(s, &m.Source)
		case "type":
			return scan.String(s, &m.Type)
		case "subject":
			return scan.String(s, &m.Subject)
		case "datacontenttype":
			return scan.String(s, &m.DataContentType)
		case "sequence":
			return scan.String(s, &m.Sequence)
		case "time":
			raw, err := s.Value()
			if err != nil {
				return err
			}
			return m.Time.UnmarshalJSON(raw)
		case "data_base64":
			return scan.Decode(s, &m.DataBase64)
		case "data":
			if isObject(m.Type) {
				m.Data, err = s.Object(func(key []byte) error { return m.scanDataField(s, key) })
			} else {
				m.Data, err = s.Value()
			}
			return err
		}
		return s.Skip()
	})
	if err != nil {
		return err
	}
	return s.End()
}

func (m *message) scanData(data []byte) error {
	s := scan.New(data)
	_, err := s.Object(func(key []byte) error { return m.scanDataField(s, key) })
	return err
}

func (m *message) scanDataField(s *scan.Scanner, key []byte) (err error) {
	switch string(key) {
	case "ref":
		_, err = s.Object(func(key []byte) error { return scanRefField(s, key, &m.Ref) })
	case "object":
		m.Object, err = s.Value()
	case "previous":
		m.Previous, err = s.Value()
	case "reason":
		err = scan.String(s, &m.Reason)
	case "inferred":
		err = scan.Decode(s, &m.Inferred)
	case "parts":
		err = scan.Decode(s, &m.Parts)
	default:
		err = s.Skip()
	}
	return err
}

func scanRefField(s *scan.Scanner, key []byte, ref *event.Ref) error {
	switch string(key) {
	case "apiVersion":
		return scan.String(s, &ref.APIVersion)
	case "kind":
		return scan.String(s, &ref.Kind)
	case "namespace":
		return scan.String(s, &ref.Namespace)
	case "name":
		return scan.String(s, &ref.Name)
	case "uid":
		return scan.String(s, &ref.UID)
	case "resourceVersion":
		return scan.String(s, &ref.ResourceVersion)
	}
	return s.Skip()
}
