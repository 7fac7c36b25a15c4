package stream

import (
	"context"
	"errors"
	"time"

	"github.com/kubewake/kubewake/event"
)

// Subscription says where a run of events begins and ends.
type Subscription struct {
	// Durable names a position that NATS keeps. If it has one already, Start and State are ignored.
	Durable string
	Start   Start
	// State starts with the last event of each subject, marked Initial, in place of Start.
	State bool
	// Finite ends the subscription once it has had what the stream held when it was opened. It is not for a durable.
	Finite bool
	// NoObjects leaves out all but markers, checkpoints and heartbeats.
	NoObjects bool
	// Retry gives a handler that fails the same event again, after a pause. Otherwise its error ends the subscription.
	Retry bool
	// Description is as in [Span].
	Description string
}

// clockSlack allows for the clocks of NATS servers that take over from each other.
const clockSlack = 2 * time.Second

// Subscribe calls handle with each event of the selection, in the stream's order and of whatever type. It outlasts outages
// and a recreated stream. It returns ctx's error when that ends, and nil after [ErrEnough] or at the end of a finite one.
func (r *Reader) Subscribe(ctx context.Context, sub Subscription, handle func(context.Context, *Event) error) error {
	s := &subscriber{decoder: r.decoder(), Subscription: sub, handle: handle, last: map[Key]event.Sequence{}}
	if sub.State {
		s.Start = FromNow()
	}
	if err := r.follow(ctx, func(opened func()) error { return s.session(ctx, opened) }); !errors.Is(err, ErrEnough) {
		return err
	}
	return nil
}

type subscriber struct {
	*decoder
	// Subscription's Start is where a new consumer begins. It moves on by time, because places begin again in a recreated stream.
	Subscription
	handle func(context.Context, *Event) error

	// done is the last message that was handled, without its content.
	done Message
	// initial is set until a subscription from the current state has handled that.
	initial *initialState
	// last holds each open feed's newest sequence.
	last map[Key]event.Sequence
}

func (s *subscriber) session(ctx context.Context, opened func()) error {
	cursor, err := s.open(ctx)
	if err != nil {
		return err
	}
	opened()
	var held *Message
	defer func() {
		cursor.Close()
		if s.Durable != "" {
			// All of this only spares the next subscriber a wait or a repeat.
			if held != nil {
				_ = held.Nak()
			}
			_ = s.Stream.JS.Conn().FlushTimeout(time.Second)
		}
	}()
	if s.initial != nil {
		if err := s.deliverState(ctx, cursor); err != nil {
			return err
		}
	}
	for !s.Finite || !cursor.CaughtUp() {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return err
		}
		for _, msg := range batch {
			held = &msg
			if err := s.process(ctx, msg); err != nil {
				return err
			}
			held = nil
		}
	}
	return nil
}

func (s *subscriber) open(ctx context.Context) (cursor *Cursor, err error) {
	span, note := Span{Filters: s.filters(), Start: s.Start, Description: s.Description}, ""
	if s.NoObjects {
		span.Filters = s.outlineFilters()
	}
	fromNow := s.Start == FromNow()
	if s.State && fromNow {
		note = "0"
	}
	if s.Durable == "" {
		cursor, err = s.Stream.Open(ctx, span)
	} else {
		cursor, err = s.Stream.openDurable(ctx, s.Durable, span, note)
	}
	if err != nil {
		return nil, err
	}
	here := Message{Place: cursor.Info.Delivered.Stream, Stored: cursor.Info.Created}
	switch {
	case s.Durable != "":
		s.initial = parseState(cursor.Info.Config.Metadata[noteKey], here)
		if fromNow {
			s.Start = FromTime(here.Stored)
		}
	case fromNow:
		s.initial = parseState(note, here)
		s.passed(here)
	}
	return cursor, nil
}

func (s *subscriber) passed(msg Message) {
	s.done = Message{Place: msg.Place, Stored: msg.Stored}
	s.Start = FromTime(msg.Stored.Add(-clockSlack))
}

func (s *subscriber) process(ctx context.Context, msg Message) error {
	if repeat := msg.Place <= s.done.Place && !msg.Stored.After(s.done.Stored); !repeat {
		if msg.Place <= s.done.Place {
			s.Log.Warn("the stream was replaced; reading what the new one has", "stream", s.Stream.Name)
		}
		release := func() {}
		if s.Durable != "" {
			release = hold(msg)
		}
		err := s.deliver(ctx, msg)
		release()
		if err != nil {
			return err
		}
		s.passed(msg)
	}
	if s.Durable != "" {
		// A lost acknowledgement only brings the message again.
		_ = msg.Ack()
	}
	return nil
}

func (s *subscriber) deliver(ctx context.Context, msg Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	e, err := s.decode(ctx, msg)
	if e == nil || err != nil {
		return err
	}
	e.Initial = s.initial != nil
	s.noteSequence(e)
	for pause := pause(0); ; {
		err := s.handle(ctx, e)
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case !s.Retry:
			return stopError{err}
		}
		s.Log.Warn("the handler failed, and will get the event again", "feed", e.Source, "id", e.ID, "error", err)
		if !pause.wait(ctx) {
			return ctx.Err()
		}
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
