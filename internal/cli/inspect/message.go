package inspect

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
)

// message is a stored message. One that was read for its headers has no body.
type message struct {
	subject event.Subject
	// place is the stream's own sequence.
	place  uint64
	stored time.Time
	header nats.Header
	body   []byte
}

func (m *message) kind() event.Type { return event.Type(m.header.Get(event.HeaderType)) }

func (m *message) isObject() bool { return m.kind().Puts() || m.kind().Removes() }

// count is the number of objects that the message's feed had after it.
func (m *message) count() (int, bool) {
	n, err := strconv.Atoi(m.header.Get(event.HeaderCount))
	return n, err == nil
}

// decode reads a message's envelope, and its data as T.
func decode[T any](m *message) (envelope event.Envelope, data T, err error) {
	if err = json.Unmarshal(m.body, &envelope); err == nil {
		err = json.Unmarshal(envelope.Data, &data)
	}
	if err != nil || envelope.Type == "" || envelope.Type != m.kind() {
		// The cause is left out, because it can quote the body.
		return envelope, data, fmt.Errorf("message %d on %s is not kubewake's", m.place, m.subject)
	}
	return envelope, data, nil
}

// scopeOf returns the scope token in an envelope's source.
func scopeOf(e event.Envelope) string { return e.Source[strings.LastIndexByte(e.Source, '/')+1:] }

// last returns the newest message that matches filter, or nil.
func (s *Stream) last(ctx context.Context, filter string) (*message, error) {
	return s.fetched(s.stream.GetLastMsgForSubject(ctx, filter))
}

// next returns the first message on subject at or after a place, or nil.
func (s *Stream) next(ctx context.Context, subject event.Subject, place uint64) (*message, error) {
	return s.fetched(s.stream.GetMsg(ctx, place, jetstream.WithGetMsgSubject(subject.String())))
}

// at returns the message at a place, or nil if the stream has dropped it.
func (s *Stream) at(ctx context.Context, place uint64) (*message, error) {
	return s.fetched(s.stream.GetMsg(ctx, place))
}

func (s *Stream) fetched(raw *jetstream.RawStreamMsg, err error) (*message, error) {
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, s.failed("read from", err)
	}
	subject, _ := event.ParseSubject(raw.Subject)
	return &message{subject: subject, place: raw.Sequence, stored: raw.Time, header: raw.Header, body: raw.Data}, nil
}

// join returns a large event's whole data. If a part is gone or damaged, it returns data as it is, with Parts set.
func (s *Stream) join(ctx context.Context, data event.ObjectData) (event.ObjectData, error) {
	if data.Parts == nil {
		return data, nil
	}
	var joined []byte
	for _, subject := range data.Parts.Subjects {
		m, err := s.last(ctx, subject)
		if m == nil {
			return data, err
		}
		var part event.Envelope
		if json.Unmarshal(m.body, &part) == nil {
			joined = append(joined, part.DataBase64...)
		}
	}
	var whole event.ObjectData
	if sum := sha256.Sum256(joined); hex.EncodeToString(sum[:]) == data.Parts.SHA256 && json.Unmarshal(joined, &whole) == nil {
		return whole, nil
	}
	return data, nil
}
