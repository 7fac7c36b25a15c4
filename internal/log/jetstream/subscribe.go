package jetstream

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// Subscription says where a run of events begins and ends.
type Subscription struct {
	// Durable names a position that NATS keeps. If it has one already, Start and State are ignored.
	Durable string
	Start   log.Start
	// State starts with the last event of each subject, marked Initial, in place of Start.
	State bool
	// Retry gives a handler that fails the same event again, after a pause. Otherwise its error ends the subscription.
	Retry bool
	// Workers, above one, is how many handlers run at once: in order for each object, with a marker as a barrier for its feed.
	Workers int
	// Began, if set, is called each time that the durable's lock is acquired, before any event. Other programs may have had the events since the last time.
	Began func(context.Context) error
	// Redo, if set, is asked after Began whether handlers' work may have been undone. If so, events that the durable brings again
	// are handled again. Otherwise those that this program has handled are only acknowledged.
	Redo func() bool
	// Skip, if set, is shown each event as it is read, in the stream's order and perhaps beside handlers. Those that it takes get no handler.
	Skip func(*wire.Event) bool
	// Behind, if set, is told when retention has taken messages that a durable had not read.
	// It may run beside handlers, and needs the right to ask for the stream's info.
	Behind func(context.Context) error
	// Description is as in [log.Span].
	Description string
}

// Subscribe calls handle with each event of a reader's selection, in the stream's order and of whatever type.
// It outlasts outages and a recreated stream, and returns ctx's error when that ends.
func (s *Stream) Subscribe(ctx context.Context, r log.Reader, sub Subscription, handle func(context.Context, *wire.Event) error) error {
	if sub.State {
		sub.Start = log.Start{Next: true}
	}
	run := &subscriber{Subscription: sub, stream: s, reader: r, decoder: r.Decoder(), handle: handle, owner: rand.Text()}
	return r.Keep(ctx, func(opened func()) error { return run.session(ctx, opened) })
}

type subscriber struct {
	// Subscription's Start is where a new consumer begins, and moves on.
	Subscription
	stream  *Stream
	reader  log.Reader
	decoder *log.Decoder
	handle  func(context.Context, *wire.Event) error
	// owner tells this subscriber's lock from that of another program.
	owner string

	// done is the message up to which all has been handled.
	done wire.Record
	// initial is set until a subscription from the current state has handled that.
	initial *initialState
	// inFlight is set during a durable's session.
	inFlight *inFlight
	// behind is set from a call of Behind until the durable has been found within the stream again.
	behind bool
}

// session reads one consumer. Handlers get ctx, which a lost connection does not end. Reading and waiting go by alive, which it does.
func (s *subscriber) session(ctx context.Context, opened func()) error {
	c, err := s.open(ctx, opened)
	if err != nil {
		return err
	}
	defer c.Close()
	alive, end := context.WithCancelCause(ctx)
	defer end(nil)
	if s.inFlight != nil {
		defer s.inFlight.release(context.WithoutCancel(ctx))
		var renewer sync.WaitGroup
		defer renewer.Wait()
		defer end(nil)
		renewer.Go(func() { end(s.inFlight.keep(alive)) })
	}
	if s.Began != nil {
		if err := s.Began(alive); err != nil {
			return err
		}
	}
	if s.initial != nil {
		if err := s.deliverState(ctx, alive, c); err != nil {
			return err
		}
	}
	done := s.done
	if s.Redo != nil && s.Redo() {
		done = wire.Record{}
	}
	return s.pump(ctx, alive, newQueue(s.Workers, s.passed), func(ctx context.Context, q *queue) error { return s.read(ctx, c, q, done) })
}

func (s *subscriber) open(ctx context.Context, opened func()) (c *cursor, err error) {
	span, progress := log.Span{Filters: s.reader.Filters(), Start: s.Start, Description: s.Description}, ""
	if s.State && s.Start.Next {
		progress = "0"
	}
	if s.Durable == "" {
		c, err = s.stream.open(ctx, span)
	} else {
		c, err = s.stream.openDurable(ctx, s.Durable, span, progress)
	}
	if err != nil {
		return nil, err
	}
	opened()
	if s.Durable == "" {
		if at, _ := c.Opened(); s.Start.Next {
			s.initial = parseProgress(progress, at)
			s.passed(at)
		}
		return c, nil
	}
	if s.Start.Next {
		s.Start = log.Start{Time: c.info.Created}
	}
	// If the server refuses a lock, as at its limit of consumers, the order still holds,
	// though programs that share the durable slow each other down.
	l, err := s.stream.acquire(ctx, s.Durable, s.owner, span.Filters[0])
	var info *jetstream.ConsumerInfo
	if err == nil || isRefusal(err) {
		info, err = c.refresh(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.info = info
	at, _ := c.Opened()
	s.initial = parseProgress(info.Config.Metadata[progressKey], at)
	s.inFlight = &inFlight{cursor: c, lock: l, held: map[uint64]wire.Message{}, safeUntil: time.Now().Add(ackWait)}
	return c, nil
}

func (s *subscriber) passed(record wire.Record) { s.done, s.Start = record, log.Resume(record) }

// read fills the queue from the subscription's own consumer, with what comes after newest.
func (s *subscriber) read(ctx context.Context, c *cursor, q *queue, newest wire.Record) (err error) {
	var batch []wire.Message
	var checked time.Time
	if s.inFlight != nil {
		if err := s.checkBehind(ctx, c, 0); err != nil {
			return err
		}
		if batch, err = s.inFlight.gather(ctx); err != nil {
			return err
		}
	}
	for {
		for _, msg := range batch {
			if log.IsRepeat(msg, newest) {
				s.ack(msg)
				continue
			}
			if msg.Offset <= newest.Offset {
				s.reader.Logger.Warn("the stream was replaced; reading what the new one has", "stream", s.stream.Stream)
			}
			newest = msg.Record
			if err := s.enqueue(ctx, q, msg, false); err != nil {
				return err
			}
		}
		// What a durable's open pull brings must be taken at once, so that it is renewed.
		if !c.durable || c.expected == 0 {
			waited, err := q.awaitRoom()
			if err == nil && waited && time.Since(checked) > renewEvery {
				checked, err = time.Now(), s.checkBehind(ctx, c, newest.Offset)
			}
			if err != nil {
				return err
			}
		}
		batch, err = c.Next(ctx)
		if s.inFlight != nil {
			batch = s.inFlight.take(batch)
		}
		if err != nil {
			return err
		}
	}
}

func (s *subscriber) ack(msg wire.Message) {
	if s.inFlight != nil {
		s.inFlight.ack(msg)
	}
}

// checkBehind calls Behind if the stream starts after an offset, or with zero after the durable's own position.
// Every selection has the heartbeats, so a durable that keeps up is always well inside the stream.
func (s *subscriber) checkBehind(ctx context.Context, c *cursor, offset uint64) error {
	if s.Behind == nil || !c.durable {
		return nil
	}
	info, err := s.stream.StreamInfo(ctx)
	if err != nil {
		return err
	}
	own, was := c.info, s.behind
	if own.NumAckPending == 0 {
		offset = cmp.Or(offset, own.Delivered.Stream)
	}
	offset = cmp.Or(offset, own.AckFloor.Stream)
	behind := info.State.FirstSeq > 1 && offset < info.State.FirstSeq && info.State.FirstTime.After(own.Created)
	if behind && !was {
		err = s.Behind(ctx)
	}
	s.behind = behind && err == nil
	return err
}
