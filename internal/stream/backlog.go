package stream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Backlog is what a durable has yet to handle.
type Backlog struct {
	// Messages counts those that its filters select, of whatever type.
	Messages uint64
	// Done is the place up to which all is handled.
	Done uint64
	// At is the server's time.
	At time.Time
}

// Backlog asks for a durable's backlog. The error matches [jetstream.ErrConsumerNotFound] if nobody has read it yet.
func (s *Stream) Backlog(ctx context.Context, durable string) (backlog Backlog, err error) {
	err = s.request(ctx, "CONSUMER.INFO", func(ctx context.Context) error {
		consumer, err := s.JS.Consumer(ctx, s.Name, durable)
		if err == nil {
			info := consumer.CachedInfo()
			backlog = Backlog{Messages: info.NumPending + uint64(info.NumAckPending), Done: info.AckFloor.Stream, At: info.TimeStamp}
		}
		return err
	})
	return backlog, err
}

// DeleteDurable removes a durable, if it is there.
func (s *Stream) DeleteDurable(ctx context.Context, durable string) error {
	err := s.request(ctx, "CONSUMER.DELETE", func(ctx context.Context) error { return s.JS.DeleteConsumer(ctx, s.Name, durable) })
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}

// Count returns how many stored messages a filter selects.
func (s *Stream) Count(ctx context.Context, filter string) (uint64, error) {
	count, _, err := s.measure(ctx, Span{Filters: []string{filter}})
	return count, err
}
