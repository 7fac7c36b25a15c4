package testenv

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
)

// Message is a stored message, decoded. Of the payloads, the one that fits its Type is set.
type Message struct {
	event.Envelope
	// Seq is its place in the stream.
	Seq uint64
	// Tokens is its NATS subject.
	Tokens event.Subject
	Header nats.Header
	Body   []byte

	Object     event.ObjectData
	Marker     event.Marker
	Checkpoint event.Checkpoint
	Heartbeat  event.Heartbeat
}

// Decode reads a stored message. One that is not kubewake's has no Type.
func Decode(seq uint64, subject string, header nats.Header, body []byte) (Message, error) {
	m := Message{Seq: seq, Header: header, Body: body}
	m.Tokens, _ = event.ParseSubject(subject)
	if header.Get(event.HeaderType) == "" {
		return m, nil
	}
	err := json.Unmarshal(body, &m.Envelope)
	switch {
	case err != nil:
	case m.Type.Puts() || m.Type.Removes():
		err = json.Unmarshal(m.Data, &m.Object)
	case m.Type == event.TypeResyncBegin || m.Type == event.TypeResyncEnd:
		err = json.Unmarshal(m.Data, &m.Marker)
	case m.Type == event.TypeCheckpoint:
		err = json.Unmarshal(m.Data, &m.Checkpoint)
	case m.Type == event.TypeHeartbeat:
		err = json.Unmarshal(m.Data, &m.Heartbeat)
	}
	if err != nil {
		return m, fmt.Errorf("message %d on %s: %w", seq, subject, err)
	}
	return m, nil
}

// String is short enough to compare in tests: "added a", "deleted b inferred",
// "released c selector", "begin expired diff", "end expired diff gap", "checkpoint watching".
func (m Message) String() string {
	words := []string{string(m.Type[strings.LastIndexByte(string(m.Type), '.')+1:]),
		m.Object.Ref.Name, string(m.Object.Reason), string(m.Marker.Reason), string(m.Marker.Mode), string(m.Checkpoint.State)}
	if m.Object.Inferred {
		words = append(words, "inferred")
	}
	if m.Type == event.TypeResyncEnd && m.Marker.Gap {
		words = append(words, "gap")
	}
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}

// Match selects messages.
type Match func(Message) bool

// Is matches any of the types.
func Is(types ...event.Type) Match {
	return func(m Message) bool { return slices.Contains(types, m.Type) }
}

// Named matches the events of objects with this name.
func Named(name string) Match { return func(m Message) bool { return m.Object.Ref.Name == name } }

// From matches the messages under a source's subject token.
func From(source string) Match { return func(m Message) bool { return m.Tokens.Source == source } }

// InState matches checkpoints with this state.
func InState(state event.State) Match {
	return func(m Message) bool { return m.Checkpoint.State == state }
}

// Sequenced matches object events and markers.
func Sequenced(m Message) bool { return m.Sequence != "" }

// Messages are in stream order.
type Messages []Message

// Where returns the messages that every match accepts.
func (ms Messages) Where(matches ...Match) Messages {
	var found Messages
	for _, m := range ms {
		if !slices.ContainsFunc(matches, func(match Match) bool { return !match(m) }) {
			found = append(found, m)
		}
	}
	return found
}

// After returns the messages whose Seq is above seq.
func (ms Messages) After(seq uint64) Messages {
	return ms.Where(func(m Message) bool { return m.Seq > seq })
}

// Strings returns each message's [Message.String].
func (ms Messages) Strings() []string {
	var lines []string
	for _, m := range ms {
		lines = append(lines, m.String())
	}
	return lines
}

// Stream reads a stream on demand, with no consumer. It remembers what it has read, also
// once retention has removed that, and starts afresh when the stream is another one.
type Stream struct {
	js   jetstream.JetStream
	name string

	mu       sync.Mutex
	id       string
	last     uint64
	messages Messages
}

// ReadStream returns a reader of a stream, which need not exist yet.
func ReadStream(t TB, conn *nats.Conn, name string) *Stream {
	t.Helper()
	return &Stream{js: JetStream(t, conn), name: name}
}

// Messages reads to the stream's end and returns all that was ever read. It waits for the stream to exist.
func (s *Stream) Messages(t TB) Messages {
	t.Helper()
	return s.Until(t, "the stream", func(Messages) bool { return true })
}

// Last returns the Seq of the newest message, to pass to Wait or [Messages.After] later.
func (s *Stream) Last(t TB) uint64 {
	t.Helper()
	messages := s.Messages(t)
	if len(messages) == 0 {
		return 0
	}
	return messages[len(messages)-1].Seq
}

// Wait returns the first message above the Seq after that every match accepts.
func (s *Stream) Wait(t TB, after uint64, matches ...Match) Message {
	t.Helper()
	var found Messages
	s.Until(t, fmt.Sprintf("a matching message after %d", after), func(all Messages) bool {
		found = all.After(after).Where(matches...)
		return len(found) > 0
	})
	return found[0]
}

// Until reads until done accepts the messages so far, and returns them.
func (s *Stream) Until(t TB, what string, done func(Messages) bool) Messages {
	t.Helper()
	var messages Messages
	Eventually(t, what+" in "+s.name, func() (err error) {
		if messages, err = s.read(t.Context()); err != nil || done(messages) {
			return err
		}
		var tail strings.Builder
		for _, m := range messages[max(0, len(messages)-30):] {
			fmt.Fprintf(&tail, "\n%6d %s: %s %s", m.Seq, m.Source, m, m.Checkpoint.Error)
		}
		return errors.New("the stream ends with:" + tail.String())
	})
	return messages
}

func (s *Stream) read(ctx context.Context) (Messages, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A request that a dying server swallowed must not hold up the next try for long.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	stream, err := s.js.Stream(ctx, s.name)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	if id := info.Config.Metadata["kubewake.id"]; id != s.id || info.State.LastSeq < s.last {
		s.id, s.last, s.messages = id, 0, nil
	}
	for s.last < info.State.LastSeq {
		raw, err := stream.GetMsg(ctx, s.last+1, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		}
		if err != nil {
			return nil, err
		}
		m, err := Decode(raw.Sequence, raw.Subject, raw.Header, raw.Data)
		if err != nil {
			return nil, err
		}
		s.last, s.messages = m.Seq, append(s.messages, m)
	}
	return slices.Clip(s.messages), nil
}
