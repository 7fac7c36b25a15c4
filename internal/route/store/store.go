// Package store keeps what routes must remember in NATS: each one's identity, its health, its throttle's marks, how far
// it has come in each feed of a hub, and the events that it holds or has set aside.
//
// All of that lies in a small stream of its own beside the event stream, which only the bridge may write. It holds one
// message for each subject, and when it is full it refuses a new one rather than drop an old one.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wire"
)

const requestTimeout = 5 * time.Second

// sizes are the limits that the stream is made with, the first that the server allows. An operator may change it later.
var sizes = []int64{256 << 20, 32 << 20, 4 << 20}

// Store is the state of the routes of one event stream. It is safe for concurrent use.
type Store struct {
	events, own *jslog.Stream
	// prefix is followed in each subject by a route's name and a kind of record.
	prefix string
}

// New returns the store of an event stream. It asks nothing of the server.
func New(events *jslog.Stream) *Store {
	return &Store{events: events, own: &jslog.Stream{JS: events.JS, Stream: "ROUTES_" + events.Stream}, prefix: "KUBEWAKE_ROUTES." + events.Stream}
}

func (s *Store) subject(tokens ...string) string { return s.prefix + "." + strings.Join(tokens, ".") }

// request makes a call with a time limit, and names a denied subject that holds part.
func (s *Store) request(ctx context.Context, part string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := call(ctx); err != nil {
		return fmt.Errorf("stream %q: %w", s.own.Stream, jslog.Explain(s.own.JS.Conn(), part, err))
	}
	return nil
}

// Create makes the stream if it is missing, with as many replicas as the event stream has.
// That must exist, so that this one never takes the room that the bridge needs.
func (s *Store) Create(ctx context.Context) error {
	if err := s.checkFormat(ctx); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	events, err := s.events.StreamInfo(ctx)
	if err != nil {
		return err
	}
	cfg := jetstream.StreamConfig{
		Name: s.own.Stream, Description: "the state of kubewake's routes", Subjects: []string{s.subject(">")},
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, Replicas: events.Config.Replicas, Placement: events.Config.Placement,
	}
	for _, cfg.MaxBytes = range sizes {
		err = s.request(ctx, "STREAM.CREATE", func(ctx context.Context) error {
			_, err := s.own.JS.CreateStream(ctx, cfg)
			return err
		})
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return nil
		} else if jslog.CodeOf(err) == 0 {
			break
		}
	}
	return err
}

func (s *Store) put(ctx context.Context, subject string, data []byte, options ...jetstream.PublishOpt) error {
	return s.request(ctx, s.prefix, func(ctx context.Context) error {
		_, err := s.own.JS.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: data}, options...)
		return err
	})
}

func putJSON[T any](ctx context.Context, s *Store, subject string, record T, options ...jetstream.PublishOpt) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.put(ctx, subject, data, options...)
}

// manage makes a request of the stream.
func (s *Store) manage(ctx context.Context, call func(context.Context, jetstream.Stream) error) error {
	return s.request(ctx, s.own.Stream, func(ctx context.Context) error {
		found, err := s.own.JS.Stream(ctx, s.own.Stream)
		if err != nil {
			return err
		}
		return call(ctx, found)
	})
}

// get reads one record from the stream's leader, and returns when it was stored, or the zero time if there is none.
func get[T any](ctx context.Context, s *Store, subject string, record *T) (stored time.Time, err error) {
	err = s.manage(ctx, func(ctx context.Context, own jetstream.Stream) error {
		msg, err := own.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		stored = msg.Time
		return json.Unmarshal(msg.Data, record)
	})
	return stored, err
}

// scan passes on each message that a filter selects, oldest first. A stream that was never made has none.
func (s *Store) scan(ctx context.Context, filter string, each func(wire.Message) error) error {
	// The check asks for the stream's info, which also keeps the scan away from a replica that is behind.
	if err := s.checkFormat(ctx); errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return log.Scan(ctx, s.own, log.Span{Filters: []string{filter}}, each)
}

func (s *Store) purge(ctx context.Context, filter string, options ...jetstream.StreamPurgeOpt) error {
	return s.manage(ctx, func(ctx context.Context, own jetstream.Stream) error {
		return own.Purge(ctx, append(options, jetstream.WithPurgeSubject(filter))...)
	})
}

// Forget removes all that is kept of a route, its durable first.
func (s *Store) Forget(ctx context.Context, route string, identity Identity) error {
	if identity.Durable != "" {
		if err := s.events.DeleteDurable(ctx, identity.Durable); err != nil {
			return err
		}
	}
	return s.purge(ctx, s.subject(route, ">"))
}

func (s *Store) count(ctx context.Context, filter string) (uint64, error) {
	_, messages, err := log.Measure(ctx, s.own, log.Span{Filters: []string{filter}})
	return messages, err
}
