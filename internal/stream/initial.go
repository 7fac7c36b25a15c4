package stream

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// initialState is the progress of a subscription from the current state. Its own consumer starts
// with the next message, and a temporary one brings what came before. A durable cannot start at
// the last message of each subject itself, since the server may skip one whenever a subscriber goes away.
type initialState struct {
	// after is the place up to which the state has been handled.
	after uint64
	// end is where the subscription's own consumer takes over.
	end Message
}

// parseState reads the note that a durable keeps of its progress. It is empty when no state is owed.
func parseState(note string, own *jetstream.ConsumerInfo) *initialState {
	after, err := strconv.ParseUint(note, 10, 64)
	if err != nil {
		return nil
	}
	return &initialState{after: after, end: Message{Place: own.Delivered.Stream, Stored: own.Created}}
}

func (s *subscriber) deliverState(ctx, alive context.Context, own *Cursor) error {
	saved := time.Now()
	save := func() {
		saved = time.Now()
		if s.Durable == "" {
			return
		}
		note := ""
		if s.initial != nil {
			note = strconv.FormatUint(s.initial.after, 10)
		}
		if err := own.setNote(context.WithoutCancel(ctx), note); err != nil {
			s.Log.Warn("could not store the progress, so some of the initial state may come again", "durable", s.Durable, "error", err)
		}
	}
	defer save()
	owed := *s.initial
	q := newQueue(s.Workers, func(msg Message) {
		s.initial.after = msg.Place
		if time.Since(saved) > time.Second {
			save()
		}
	})
	err := s.pump(ctx, alive, q, func(ctx context.Context, q *queue) error {
		return s.Stream.Scan(ctx, Span{Filters: s.filters(), Start: FromLastOfEach()}, func(msg Message) error {
			if msg.Place > owed.end.Place && msg.Stored.After(owed.end.Stored) {
				return ErrEnough
			}
			if _, err := q.awaitRoom(); err != nil || msg.Place <= owed.after {
				return err
			}
			return s.enqueue(ctx, q, msg, true)
		})
	})
	if err == nil {
		s.initial = nil
	}
	return err
}
