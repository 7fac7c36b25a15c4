package jetstream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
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
		if readErr != nil && s.inFlight != nil {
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
func (s *subscriber) enqueue(ctx context.Context, q *queue, msg wire.Message, initial bool) error {
	e, err := s.decoder.Decode(ctx, msg)
	if e != nil && err == nil && s.Skip != nil && s.Skip(e) {
		e = nil
	}
	switch {
	case err != nil:
		return err
	case e != nil:
		e.Initial = initial
		// A durable cannot tell a hole from the events of another program that shares its name.
		if !initial && s.Durable == "" {
			s.decoder.WarnOfHoles(e)
		}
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
func (s *subscriber) deliver(ctx, alive context.Context, e *wire.Event) error {
	for delays := (*backoff.ExponentialBackOff)(nil); ; {
		err := context.Cause(alive)
		if err == nil && s.inFlight != nil {
			err = s.inFlight.safe()
		}
		if err != nil {
			return err
		}
		err = s.handle(ctx, e)
		switch later, asked := errors.AsType[Later](err); {
		case err == nil:
			return nil
		case asked:
			wait.Sleep(alive, time.Duration(later))
			continue
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !s.Retry:
			return backoff.Permanent(err)
		}
		s.reader.Logger.Warn("the handler failed, and will get the event again", "feed", e.Source, "id", e.ID, "error", err)
		if delays == nil {
			delays = wait.Backoff(50*time.Millisecond, 5*time.Second)
		}
		wait.Sleep(alive, delays.NextBackOff())
	}
}
