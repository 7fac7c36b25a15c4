package consumer

import (
	"context"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/consumer/internal/pull"
)

// initialState is the progress of a subscription from the current state. Its own consumer starts
// with the next message, and a temporary one brings what came before. A durable cannot start at
// the last message of each subject itself, since the server may skip one whenever a subscriber goes away.
type initialState struct {
	after uint64       // the stream sequence up to which the state has been handled
	end   pull.Message // where the subscription's own consumer takes over
}

// parseState reads the note that a durable keeps of its progress. It is empty when no state is owed.
func parseState(note string, end pull.Message) *initialState {
	after, err := strconv.ParseUint(note, 10, 64)
	if err != nil {
		return nil
	}
	return &initialState{after: after, end: end}
}

func (s *subscriber) deliverState(ctx context.Context, own *pull.Cursor) error {
	save := func() {
		if s.durable == "" {
			return
		}
		note := ""
		if s.state != nil {
			note = strconv.FormatUint(s.state.after, 10)
		}
		if err := own.SetNote(context.WithoutCancel(ctx), note); err != nil {
			s.Log.Warn("could not store the progress, so some of the initial state may come again", "durable", s.durable, "error", err)
		}
	}
	defer save()
	cursor, err := s.stream.OpenCurrent(ctx, s.filters()...)
	if err != nil {
		return err
	}
	defer cursor.Close()

	for saved := time.Now(); !cursor.CaughtUp(); {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return err
		}
		for _, msg := range batch {
			if end := s.state.end; msg.Sequence > end.Sequence && msg.Stored.After(end.Stored) {
				s.state = nil
				return nil
			}
			if msg.Sequence <= s.state.after {
				continue
			}
			if err := s.deliver(ctx, msg); err != nil {
				return err
			}
			if s.state.after = msg.Sequence; time.Since(saved) > time.Second {
				save()
				saved = time.Now()
			}
		}
	}
	s.state = nil
	return nil
}
