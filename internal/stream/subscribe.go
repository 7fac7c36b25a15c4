package stream

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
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
	// Workers, above one, is how many handlers run at once: in order for each object, with a marker as a barrier for its feed.
	Workers int
	// Began, if set, is called before the first event of each turn. Other programs may have had the events since the last.
	Began func(context.Context) error
	// Skip, if set, is shown each event as it is read, in the stream's order and perhaps beside handlers. Those that it takes get no handler.
	Skip func(*Event) bool
	// Behind, if set, is told when retention has taken messages that a durable had not read.
	// It may run beside handlers, and needs the right to ask for the stream's info.
	Behind func(context.Context) error
	// Description is as in [Span].
	Description string
}

// clockSlack allows for the clocks of NATS servers that take over from each other.
const clockSlack = 2 * time.Second

// Subscribe calls handle with each event of the selection, in the stream's order and of whatever type. It outlasts outages
// and a recreated stream. It returns ctx's error when that ends, and nil after [ErrEnough] or at the end of a finite one.
func (r *Reader) Subscribe(ctx context.Context, sub Subscription, handle func(context.Context, *Event) error) error {
	s := &subscriber{decoder: r.decoder(), Subscription: sub, handle: handle, owner: rand.Text(), last: map[Key]event.Sequence{}}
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
	// owner tells this subscriber's turns from those of other programs.
	owner string

	// done is the message up to which all has been handled, without its content.
	done Message
	// initial is set until a subscription from the current state has handled that.
	initial *initialState
	// last holds each open feed's newest sequence.
	last map[Key]event.Sequence
	// holder is set during a durable's session.
	holder *holder
	// behind is set from a call of Behind until the durable has been found within the stream again.
	behind bool
}

// session reads one consumer. Handlers get ctx, which a lost connection does not end. Reading and waiting go by alive, which it does.
func (s *subscriber) session(ctx context.Context, opened func()) error {
	cursor, err := s.open(ctx, opened)
	if err != nil {
		return err
	}
	defer cursor.Close()
	alive, end := context.WithCancelCause(ctx)
	defer end(nil)
	if s.holder != nil {
		defer s.holder.release(context.WithoutCancel(ctx))
		var keeper sync.WaitGroup
		defer keeper.Wait()
		defer end(nil)
		keeper.Go(func() { end(s.holder.keep(alive)) })
	}
	if s.Began != nil {
		if err := s.Began(alive); err != nil {
			return err
		}
	}
	if s.initial != nil {
		if err := s.deliverState(ctx, alive, cursor); err != nil {
			return err
		}
	}
	done := s.done
	return s.pump(ctx, alive, newQueue(s.Workers, s.passed), func(ctx context.Context, q *queue) error { return s.read(ctx, cursor, q, done) })
}

func (s *subscriber) open(ctx context.Context, opened func()) (cursor *Cursor, err error) {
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
	opened()
	if s.Durable == "" {
		// A place means nothing in a recreated stream, so a start at the end becomes a time at once.
		if fromNow || s.Start.place != 0 && cursor.CaughtUp() {
			s.initial = parseState(note, cursor.Info)
			s.passed(Message{Place: cursor.Info.Delivered.Stream, Stored: cursor.Info.Created})
		}
		return cursor, nil
	}
	if fromNow {
		s.Start = FromTime(cursor.Info.Created)
	}
	if err := s.hold(ctx, cursor, span.Filters[0]); err != nil {
		cursor.Close()
		return nil, err
	}
	s.initial = parseState(cursor.Info.Config.Metadata[noteKey], cursor.Info)
	return cursor, nil
}

// hold waits for a durable's turn, if it has turns.
func (s *subscriber) hold(ctx context.Context, cursor *Cursor, filter string) (err error) {
	var turn *turn
	if cursor.windowed() {
		// If the server refuses a turn, as at its limit of consumers, the order still holds,
		// though programs that share the durable slow each other down.
		if turn, err = s.Stream.takeTurn(ctx, s.Durable, s.owner, filter); err != nil && !isRefusal(err) {
			return err
		}
		info, err := cursor.info(ctx)
		if err != nil {
			return err
		}
		cursor.Info = info
	}
	s.holder = newHolder(cursor, turn)
	return nil
}

func (s *subscriber) passed(msg Message) {
	s.done = msg
	s.Start = FromTime(msg.Stored.Add(-clockSlack))
}

// read fills the queue from the subscription's own consumer, with what comes after newest.
func (s *subscriber) read(ctx context.Context, cursor *Cursor, q *queue, newest Message) (err error) {
	var batch []Message
	var checked time.Time
	if s.holder != nil {
		if err := s.checkBehind(ctx, cursor, 0); err != nil {
			return err
		}
		if batch, err = s.holder.gather(ctx); err != nil {
			return err
		}
	}
	for {
		for _, msg := range batch {
			if msg.Place <= newest.Place && !msg.Stored.After(newest.Stored) {
				s.ack(msg) // a repeat
				continue
			}
			if msg.Place <= newest.Place {
				s.Log.Warn("the stream was replaced; reading what the new one has", "stream", s.Stream.Name)
			}
			newest = Message{Place: msg.Place, Stored: msg.Stored}
			if err := s.enqueue(ctx, q, msg, false); err != nil {
				return err
			}
		}
		if s.Finite && cursor.CaughtUp() {
			return nil
		}
		// What a durable's open pull brings must be taken at once, so that its holder can keep it.
		if !cursor.durable || cursor.owed == 0 {
			waited, err := q.awaitRoom()
			if err == nil && waited && time.Since(checked) > keepEvery {
				checked, err = time.Now(), s.checkBehind(ctx, cursor, newest.Place)
			}
			if err != nil {
				return err
			}
		}
		batch, err = cursor.Next(ctx)
		if s.holder != nil {
			batch = s.holder.take(batch)
		}
		if err != nil {
			return err
		}
	}
}

func (s *subscriber) ack(msg Message) {
	if s.holder != nil {
		s.holder.ack(msg)
	}
}

// checkBehind calls Behind if the stream starts after a place, or with zero after the durable's own position.
// Every selection has the heartbeats, so a durable that keeps up is always well inside the stream.
func (s *subscriber) checkBehind(ctx context.Context, cursor *Cursor, place uint64) error {
	if s.Behind == nil || !cursor.durable {
		return nil
	}
	info, err := s.Stream.Info(ctx)
	if err != nil {
		return err
	}
	own, was := cursor.Info, s.behind
	if own.NumAckPending == 0 {
		place = cmp.Or(place, own.Delivered.Stream)
	}
	place = cmp.Or(place, own.AckFloor.Stream)
	behind := info.State.FirstSeq > 1 && place < info.State.FirstSeq && info.State.FirstTime.After(own.Created)
	if behind && !was {
		err = s.Behind(ctx)
	}
	s.behind = behind && err == nil
	return err
}
