package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Span selects stored messages.
type Span struct {
	// Filters are subjects that must not overlap. None means all.
	Filters []string
	Start   Start
	// Until is the last place that [Stream.Scan] reads. Zero is the stream's end when the scan starts.
	Until       uint64
	HeadersOnly bool
	// Description tells an operator who lists the stream's consumers whose this one is.
	Description string
}

// Start is where a span begins. The zero value is the stream's first message.
type Start struct {
	policy jetstream.DeliverPolicy
	place  uint64
	time   time.Time
}

// FromPlace starts with the first message at or after a place.
func FromPlace(place uint64) Start {
	return Start{policy: jetstream.DeliverByStartSequencePolicy, place: max(place, 1)}
}

// FromTime starts with the first message that was stored at or after t.
func FromTime(t time.Time) Start {
	if t.Unix() <= 0 {
		return Start{}
	}
	return Start{policy: jetstream.DeliverByStartTimePolicy, time: t}
}

// FromNow starts with the next message.
func FromNow() Start { return Start{policy: jetstream.DeliverNewPolicy} }

// FromLastOfEach starts with the last message of each subject, in the stream's order.
func FromLastOfEach() Start { return Start{policy: jetstream.DeliverLastPerSubjectPolicy} }

func (s Span) config() jetstream.ConsumerConfig {
	cfg := jetstream.ConsumerConfig{DeliverPolicy: s.Start.policy, OptStartSeq: s.Start.place, HeadersOnly: s.HeadersOnly, Description: s.Description}
	if !s.Start.time.IsZero() {
		cfg.OptStartTime = &s.Start.time
	}
	setFilters(&cfg, s.Filters)
	return cfg
}

func setFilters(cfg *jetstream.ConsumerConfig, filters []string) {
	// Only FilterSubject shows in the request's subject, where permissions can see it.
	if len(filters) == 1 {
		cfg.FilterSubject, cfg.FilterSubjects = filters[0], nil
	} else {
		cfg.FilterSubject, cfg.FilterSubjects = "", filters
	}
}

// Scan passes each message of a span to each, in order. It makes one try, and may
// go a little past the stream's end as it was when the scan started.
func (s *Stream) Scan(ctx context.Context, span Span, each func(Message) error) error {
	cursor, err := s.Open(ctx, span)
	if err != nil {
		return err
	}
	defer cursor.Close()
	return cursor.Drain(ctx, span.Until, each)
}

// Drain passes messages to each until the cursor has caught up, or is past the place until, if that is set.
func (c *Cursor) Drain(ctx context.Context, until uint64, each func(Message) error) error {
	for !c.CaughtUp() {
		batch, err := c.Next(ctx)
		if err != nil {
			return err
		}
		for _, msg := range batch {
			if until != 0 && msg.Place > until {
				return nil
			}
			if err := each(msg); errors.Is(err, ErrEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// measure returns how many messages a span has, and the place before its first one.
func (s *Stream) measure(ctx context.Context, span Span) (messages, before uint64, err error) {
	cursor, err := s.Open(ctx, span)
	if err != nil {
		return 0, 0, err
	}
	cursor.Close()
	return cursor.Info.NumPending, cursor.Info.Delivered.Stream, nil
}

// firstStretch is how many places [Stream.searchBack] looks back at first.
const firstStretch = 4096

// searchBack looks for something shortly before a place. JetStream reads only forwards, so this scans ever longer
// and earlier stretches, each in the stream's order, until found says so after one or the stream's start is reached.
func (s *Stream) searchBack(ctx context.Context, filters []string, before uint64, each func(Message) error, found func() bool) error {
	for stretch := uint64(firstStretch); before > 1 && !found(); stretch *= 8 {
		from := before - min(stretch, before-1)
		if err := s.Scan(ctx, Span{Filters: filters, Start: FromPlace(from), Until: before - 1}, each); err != nil {
			return err
		}
		before = from
	}
	return nil
}
