package jetstream

import (
	"context"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// initialState is the progress of a subscription from the current state. Its own consumer starts
// with the next message, and a temporary one brings what came before. A durable cannot start at
// the last message of each subject itself, since the server may skip one whenever a subscriber goes away.
type initialState struct {
	// after is the offset up to which the state has been handled.
	after uint64
	// end is where the subscription's own consumer takes over.
	end wire.Record
}

// parseProgress reads what a durable keeps of its progress. That is empty once the state has been handled.
func parseProgress(progress string, end wire.Record) *initialState {
	after, err := strconv.ParseUint(progress, 10, 64)
	if err != nil {
		return nil
	}
	return &initialState{after: after, end: end}
}

func (s *subscriber) deliverState(ctx, alive context.Context, own *cursor) error {
	saved := time.Now()
	save := func() {
		saved = time.Now()
		if s.Durable == "" {
			return
		}
		progress := ""
		if s.initial != nil {
			progress = strconv.FormatUint(s.initial.after, 10)
		}
		if err := own.setProgress(context.WithoutCancel(ctx), progress); err != nil {
			s.reader.Logger.Warn("could not store the progress, so some of the initial state may come again", "durable", s.Durable, "error", err)
		}
	}
	defer save()
	todo := *s.initial
	q := newQueue(s.Workers, func(record wire.Record) {
		s.initial.after = record.Offset
		if time.Since(saved) > time.Second {
			save()
		}
	})
	err := s.pump(ctx, alive, q, func(ctx context.Context, q *queue) error {
		return log.Scan(ctx, s.stream, log.Span{Filters: s.reader.Filters(), Start: log.Start{LastOfEach: true}}, func(msg wire.Message) error {
			if msg.Offset > todo.end.Offset && msg.Stored.After(todo.end.Stored) {
				return log.ErrEnough
			}
			if _, err := q.awaitRoom(); err != nil || msg.Offset <= todo.after {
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
