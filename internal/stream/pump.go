package stream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
)

// pump runs fill, which reads into the queue, beside the handlers. The first of those runs in the caller's goroutine.
func (s *subscriber) pump(ctx, alive context.Context, q *queue, fill func(context.Context, *queue) error) error {
	alive, end := context.WithCancelCause(alive)
	defer context.AfterFunc(alive, func() { q.stop(context.Cause(alive)) })()
	var readErr error
	var reader, workers sync.WaitGroup
	defer reader.Wait()
	defer end(nil)
	reader.Go(func() {
		readErr = fill(alive, q)
		// What a durable has read may go to another program now. Anything else is still handled, so that it does not come twice.
		if readErr != nil && s.holder != nil && s.holder.cursor.windowed() {
			end(readErr)
		}
		q.close()
	})
	work := func() {
		for t := q.next(); t != nil; t = q.next() {
			if err := s.deliver(ctx, alive, t.event); err != nil {
				q.stop(err)
				end(err)
				return
			}
			if !t.event.Initial {
				s.ack(t.msg)
			}
			q.finish(t)
		}
	}
	for range s.Workers - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	if err := q.cause(); err != nil {
		return err
	}
	reader.Wait()
	return readErr
}

// enqueue decodes a message for the handlers.
func (s *subscriber) enqueue(ctx context.Context, q *queue, msg Message, initial bool) error {
	e, err := s.decode(ctx, msg)
	if e != nil && err == nil && s.Skip != nil && s.Skip(e) {
		e = nil
	}
	switch {
	case err != nil:
		return err
	case e != nil:
		e.Initial = initial
		s.noteSequence(e)
	case !initial:
		s.ack(msg)
	}
	q.add(msg, e)
	return nil
}

// Later is a handler's error that asks for the same event again after a wait. It is not logged.
type Later time.Duration //nolint:errname // It reads as what the handler asks for.

func (l Later) Error() string { return "again in " + time.Duration(l).String() }

// deliver calls the handler until it succeeds, or may not be called again.
func (s *subscriber) deliver(ctx, alive context.Context, e *Event) error {
	for pause := pause(0); ; {
		err := context.Cause(alive)
		if err == nil && s.holder != nil {
			err = s.holder.safe()
		}
		if err != nil {
			return err
		}
		err = s.handle(ctx, e)
		switch later, asked := errors.AsType[Later](err); {
		case err == nil:
			return nil
		case asked:
			sleep(alive, time.Duration(later))
			continue
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !s.Retry:
			return stopError{err}
		}
		s.Log.Warn("the handler failed, and will get the event again", "feed", e.Source, "id", e.ID, "error", err)
		pause.wait(alive)
	}
}

// noteSequence warns of a hole. A durable cannot tell one from the turn of another program that shares its name.
func (s *subscriber) noteSequence(e *Event) {
	if e.Checkpoint != nil && e.Checkpoint.State == event.StateClosed {
		delete(s.last, e.Feed)
	}
	if e.Sequence == "" || e.Initial || s.NoObjects || s.Durable != "" || !s.seesAll(e.Feed) {
		return
	}
	if last := s.last[e.Feed]; last != "" && e.Sequence > last && !follows(last, e.Sequence) {
		s.Log.Warn("events left the stream before they were read", "feed", e.Source, "after", last, "before", e.Sequence)
	}
	s.last[e.Feed] = e.Sequence
}
