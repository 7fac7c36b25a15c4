package stream

import (
	"context"
	"strconv"
	"time"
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
func parseState(note string, end Message) *initialState {
	after, err := strconv.ParseUint(note, 10, 64)
	if err != nil {
		return nil
	}
	return &initialState{after: after, end: end}
}

func (s *subscriber) deliverState(ctx context.Context, own *Cursor) error {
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
	err := s.Stream.Scan(ctx, Span{Filters: s.filters(), Start: FromLastOfEach()}, func(msg Message) error {
		if end := s.initial.end; msg.Place > end.Place && msg.Stored.After(end.Stored) {
			return ErrEnough
		}
		if msg.Place <= s.initial.after {
			return nil
		}
		if err := s.deliver(ctx, msg); err != nil {
			return err
		}
		s.initial.after = msg.Place
		if time.Since(saved) > time.Second {
			save()
		}
		return nil
	})
	if err == nil {
		s.initial = nil
	}
	return err
}
