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

// notStarted is the error of a scan that got no consumer.
type notStarted struct{ error }

func (e notStarted) Unwrap() error { return e.error }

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

// scan passes a span's messages to each, in order. It uses a plain consumer: an ordered
// one retries for ever, and would go on by sequence in a stream that was recreated.
func (s *Stream) scan(ctx context.Context, sp span, each func(*message) error) error {
	consumer, err := s.stream.CreateConsumer(ctx, sp.consumerConfig())
	if err != nil {
		return notStarted{s.failed("read", err)}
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
	// Bodies can be a megabyte each, and a server drops a client that has 64 MB waiting.
	var window jetstream.PullMessagesOpt = jetstream.PullMaxBytes(int(max(8<<20, 3*s.nc.MaxPayload())))
	if sp.headersOnly {
		window = jetstream.PullMaxMessages(4000)
	}
	messages, err := consumer.Messages(window)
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
	// The server holds our request and has sent nothing that we lack: what was pending has expired.
	served := info.NumWaiting > 0 && info.Delivered.Consumer == received
	switch {
	case served && sp.until != forever && (info.NumPending == 0 || rounds > 2):
		return errEnough
	case !served && rounds > 2 && (info.NumPending > 0 || info.Delivered.Consumer != received):
		return s.failed("read", errBroken)
	}
	return nil
}

// discard deletes a consumer. If that fails, the server removes it after a minute.
func (s *Stream) discard(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hintTimeout)
	defer cancel()
	_ = s.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name)
}
