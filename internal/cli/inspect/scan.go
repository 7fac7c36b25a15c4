package inspect

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
)

const (
	// idleCheck is how long a reader waits for a message before it asks whether its consumer is well.
	idleCheck = 3 * time.Second
	// forever is the span.until of a reader that follows the stream.
	forever = math.MaxUint64
)

var (
	// errEnough ends a scan early, with no error.
	errEnough = errors.New("enough")
	errBroken = errors.New("messages were lost on the way from NATS; try again")
)

// notStartedError is the error of a scan that got no consumer.
type notStartedError struct{ error }

func (e notStartedError) Unwrap() error { return e.error }

// span selects messages.
type span struct {
	filters []string
	// lastOnly starts with each subject's newest message. Else from is the first place, if set.
	lastOnly bool
	from     uint64
	since    time.Time
	// until is the last place. Zero is the stream's end when the scan starts.
	until       uint64
	headersOnly bool
}

func (sp span) consumerConfig() jetstream.ConsumerConfig {
	c := jetstream.ConsumerConfig{
		Description:       "kubewake command",
		AckPolicy:         jetstream.AckNonePolicy,
		HeadersOnly:       sp.headersOnly,
		MemoryStorage:     true,
		Replicas:          1,
		InactiveThreshold: time.Minute,
	}
	if len(sp.filters) == 1 {
		c.FilterSubject = sp.filters[0]
	} else {
		c.FilterSubjects = sp.filters
	}
	switch {
	case sp.lastOnly:
		c.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	case sp.from > 0:
		c.DeliverPolicy, c.OptStartSeq = jetstream.DeliverByStartSequencePolicy, sp.from
	case !sp.since.IsZero():
		c.DeliverPolicy, c.OptStartTime = jetstream.DeliverByStartTimePolicy, &sp.since
	}
	return c
}

// window bounds what is on its way: a server drops a client that has 64 MiB waiting.
func (sp span) window(maxPayload int64) jetstream.PullMessagesOpt {
	switch {
	case sp.headersOnly:
		return jetstream.PullMaxMessages(4000)
	case sp.lastOnly:
		// Not in bytes: such a consumer silently skips each message that does not fit in the rest of a pull.
		return jetstream.PullMaxMessages(max(2, (48<<20)/max(maxPayload, 1<<16)))
	}
	return jetstream.PullMaxBytes(max(8<<20, 3*maxPayload))
}

// scan passes a span's messages to each, in order. It uses a plain consumer: an ordered
// one retries for ever, and would go on by sequence in a stream that was recreated.
func (s *Stream) scan(ctx context.Context, sp span, each func(*message) error) error {
	consumer, err := s.stream.CreateConsumer(ctx, sp.consumerConfig())
	if err != nil {
		return notStartedError{s.failed("read", err)}
	}
	defer s.discard(ctx, consumer)
	if sp.until != forever && consumer.CachedInfo().NumPending == 0 {
		return nil
	}
	if sp.until == 0 {
		info, err := s.info(ctx)
		if err != nil {
			return err
		}
		sp.until = info.State.LastSeq
	}
	if err := s.drain(ctx, consumer, sp, each); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

func (s *Stream) drain(ctx context.Context, consumer jetstream.Consumer, sp span, each func(*message) error) error {
	messages, err := consumer.Messages(sp.window(s.nc.MaxPayload()))
	if err != nil {
		return s.failed("read", err)
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	var received uint64
	for idle := 0; ; {
		msg, err := messages.Next(jetstream.NextMaxWait(idleCheck))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, nats.ErrTimeout) {
			idle++
			if err := s.checkIdle(ctx, consumer, sp, received, idle); err != nil {
				return err
			}
			continue
		} else if err != nil {
			return s.failed("read", err)
		}
		meta, err := msg.Metadata()
		if err != nil {
			return s.failed("read", err)
		}
		if received++; meta.Sequence.Consumer != received {
			return s.failed("read", errBroken)
		}
		if idle = 0; meta.Sequence.Stream > sp.until {
			return errEnough
		}
		subject, _ := event.ParseSubject(msg.Subject())
		if err := each(&message{subject, meta.Sequence.Stream, meta.Timestamp, msg.Headers(), msg.Data()}); err != nil {
			return err
		}
		if meta.NumPending == 0 && sp.until != forever {
			return errEnough
		}
	}
}

// checkIdle tells a quiet stream from a reader that will never get another message.
func (s *Stream) checkIdle(ctx context.Context, consumer jetstream.Consumer, sp span, received uint64, rounds int) error {
	if denial, ok := s.denied("CONSUMER.MSG.NEXT."); ok {
		return s.failed("read", denial)
	}
	info, err := consumer.Info(ctx)
	if err != nil {
		return s.failed("read", err)
	}
	switch lacking := info.NumPending > 0 || info.Delivered.Consumer != received; {
	case lacking && rounds > 2:
		return s.failed("read", errBroken)
	case !lacking && sp.until != forever: // what was pending has expired
		return errEnough
	}
	return nil
}

// discard deletes a consumer. If that fails, the server removes it after a minute.
func (s *Stream) discard(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hintTimeout)
	defer cancel()
	_ = s.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name)
}
