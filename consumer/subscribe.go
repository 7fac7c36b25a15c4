package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer/internal/pull"
	"github.com/kubewake/kubewake/event"
)

// Subscription says which events a handler gets.
type Subscription struct {
	Selection
	// Durable names a position that NATS keeps, so that a restarted program goes on where it stopped.
	// Programs that share a name take turns, one event at a time, but each may get the initial state.
	// Without it, each call begins at Start.
	Durable string
	// Start is where to begin, unless Durable already has a position. The default is [FromState].
	Start Start
	// Health adds checkpoints and heartbeats to the object events and markers.
	Health bool
}

// Start is a place in the stream.
type Start struct {
	now  bool
	time *time.Time
}

// FromState starts with the last event of each object, in the stream's order and marked [Event.Initial].
// That includes the removals that the stream still has.
func FromState() Start { return Start{} }

// FromNow starts with the next event.
func FromNow() Start { return Start{now: true} }

// FromTime starts with the first event that was stored at or after t. The zero time is the stream's beginning.
func FromTime(t time.Time) Start { return Start{time: &t} }

func (s Start) place() pull.Start {
	switch {
	case s.now:
		return pull.Start{Policy: jetstream.DeliverNewPolicy}
	case s.time == nil:
		return pull.Start{Policy: jetstream.DeliverNewPolicy, Note: "0"}
	case s.time.Unix() <= 0:
		return pull.Start{Policy: jetstream.DeliverAllPolicy}
	}
	return pull.Start{Policy: jetstream.DeliverByStartTimePolicy, Time: *s.time}
}

// Subscribe calls handle with each event, one at a time and in the stream's order. It returns nil when ctx ends.
//
// If handle fails, the error is logged and it gets the same event again after a pause, until it succeeds:
// no event is overtaken. To give up on an event, return nil. To stop, cancel ctx.
//
// Delivery is at least once. To make an effect happen once, store the event's Source and Sequence with it,
// and skip an event whose Sequence is not above the one stored for its Source.
func Subscribe(ctx context.Context, js jetstream.JetStream, sub Subscription, handle func(context.Context, Event) error) error {
	if handle == nil {
		return errors.New("a subscription needs a handler")
	}
	r, err := newReader(js, sub.Selection)
	if err != nil {
		return err
	}
	s := &subscriber{reader: r, durable: sub.Durable, health: sub.Health, start: sub.Start.place(), handle: handle, last: map[Key]event.Sequence{}}
	return r.run(ctx, s.session)
}

// clockSlack allows for the clocks of NATS servers that take over from each other.
const clockSlack = 2 * time.Second

type subscriber struct {
	*reader
	durable string
	health  bool
	handle  func(context.Context, Event) error

	// start is where a new consumer begins. It moves on by time, because sequences begin again in a recreated stream.
	start pull.Start
	// done is the place of the last message that was handled.
	done pull.Message
	// state is set until a subscription from the current state has handled that.
	state *initialState
	last  map[Key]event.Sequence // by feed
}

func (s *subscriber) session(ctx context.Context) error {
	cursor, err := s.open(ctx)
	if err != nil {
		return err
	}
	var held *pull.Message
	defer func() {
		cursor.Close()
		if s.durable != "" {
			// All of this only spares the next subscriber a wait or a repeat.
			if held != nil {
				_ = held.Nak()
			}
			_ = s.stream.JS.Conn().FlushTimeout(time.Second)
		}
	}()
	if s.state != nil {
		if err := s.deliverState(ctx, cursor); err != nil {
			return err
		}
	}
	for {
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
}

func (s *subscriber) open(ctx context.Context) (cursor *pull.Cursor, err error) {
	if s.durable == "" {
		cursor, err = s.stream.Open(ctx, s.start, s.filters()...)
	} else {
		cursor, err = s.stream.OpenDurable(ctx, s.durable, s.start, s.filters()...)
	}
	if err != nil {
		return nil, err
	}
	here := pull.Message{Sequence: cursor.Info.Delivered.Stream, Stored: cursor.Info.Created}
	if s.durable != "" {
		s.state = parseState(cursor.Note(), here)
	}
	if s.opened = true; s.start.Policy != jetstream.DeliverNewPolicy {
		return cursor, nil
	}
	if s.durable == "" {
		s.state = parseState(s.start.Note, here)
		s.passed(here)
	} else {
		s.start = FromTime(here.Stored).place()
	}
	return cursor, nil
}

func (s *subscriber) passed(msg pull.Message) {
	s.done = pull.Message{Sequence: msg.Sequence, Stored: msg.Stored}
	s.start = FromTime(msg.Stored.Add(-clockSlack)).place()
}

func (s *subscriber) process(ctx context.Context, msg pull.Message) error {
	if repeat := msg.Sequence <= s.done.Sequence && !msg.Stored.After(s.done.Stored); !repeat {
		release := func() {}
		if s.durable != "" {
			release = hold(msg)
		}
		err := s.deliver(ctx, msg)
		if release(); err != nil {
			return err
		}
		s.passed(msg)
	}
	if s.durable != "" {
		// A lost acknowledgement only brings the message again.
		_ = msg.Ack()
	}
	return nil
}

func (s *subscriber) deliver(ctx context.Context, msg pull.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m, err := s.decode(ctx, msg)
	if m == nil || err != nil {
		return err
	}
	m.Initial = s.state != nil
	s.noteSequence(m)
	if health := m.Checkpoint != nil || m.Heartbeat != nil; !isObject(m.Type) && m.Marker == nil && (!health || !s.health) {
		return nil
	}
	for pause := backoff(0); ; {
		if err = s.handle(ctx, m.Event); err == nil || ctx.Err() != nil {
			return err
		}
		s.Log.Warn("the handler failed, and will get the event again", "feed", m.Source, "id", m.ID, "error", err)
		if !pause.wait(ctx) {
			return ctx.Err()
		}
	}
}

// noteSequence warns of a hole. A durable cannot tell one from the turn of another program that shares its name.
func (s *subscriber) noteSequence(m *message) {
	if m.Sequence == "" || m.Initial || s.durable != "" || !s.seesAll(m.feed) {
		return
	}
	if last := s.last[m.feed]; last != "" && m.Sequence > last && !follows(last, m.Sequence) {
		s.Log.Warn("events left the stream before they were read", "feed", m.Source, "after", last, "before", m.Sequence)
	}
	s.last[m.feed] = m.Sequence
}

// hold keeps NATS from sending a message again while its handler is at work.
func hold(msg pull.Message) (release func()) {
	done := make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(pull.AckWait / 4):
				_ = msg.InProgress() // If this is lost, the message comes again.
			}
		}
	})
	return func() {
		close(done)
		keeper.Wait()
	}
}
