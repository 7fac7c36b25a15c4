package jetstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// A durable has many messages in flight, and still keeps their order. A program first gathers all that is unacknowledged
// (see [inFlight.gather]), and then stops if another process receives one of the consumer's messages. That alone keeps
// the order. A [lock] only keeps the others from getting in its way.
const (
	// ackWait is how long the events that a crashed program held wait for the next.
	ackWait = 5 * time.Second
	// progressKey is where a durable keeps its progress through the initial state.
	progressKey = "kubewake.state-after"
)

// openDurable binds to the named consumer, which it makes for the span, with that progress, if there is none.
func (s *Stream) openDurable(ctx context.Context, name string, span log.Span, progress string) (*cursor, error) {
	consumer, err := s.consumer(ctx, name)
	cfg := consumerConfig(span)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		// With no max_ack_pending, the server picks 1000, or the lowest of its limits.
		cfg.Durable, cfg.Metadata = name, map[string]string{progressKey: progress}
	case err != nil:
		return nil, err
	default:
		old := consumer.CachedInfo().Config
		if old.FilterSubject == cfg.FilterSubject && slices.Equal(old.FilterSubjects, cfg.FilterSubjects) &&
			old.AckWait == ackWait && old.MaxDeliver == -1 && old.AckPolicy == jetstream.AckExplicitPolicy {
			return newCursor(s, consumer, true)
		}
		cfg = old
		setFilters(&cfg, span.Filters)
		// This migrates a durable that was stored with one message in flight. It keeps its position.
		if old.MaxAckPending == 1 && old.AckWait != ackWait {
			cfg.MaxAckPending = 0
		}
	}
	cfg.AckPolicy, cfg.AckWait, cfg.MaxDeliver = jetstream.AckExplicitPolicy, ackWait, -1
	if consumer, err = s.create(ctx, cfg, s.JS.CreateOrUpdateConsumer); err != nil {
		return nil, fmt.Errorf("durable %q: %w", name, err)
	}
	return newCursor(s, consumer, true)
}

func (s *Stream) consumer(ctx context.Context, name string) (consumer jetstream.Consumer, err error) {
	err = s.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		consumer, err = s.JS.Consumer(ctx, s.Stream, name)
		return err
	})
	return consumer, err
}

// setProgress stores a text with a durable. It reads the config again, so as not to undo another program's change.
func (c *cursor) setProgress(ctx context.Context, progress string) error {
	info, err := c.refresh(ctx)
	if err != nil {
		return err
	}
	cfg := info.Config
	cfg.Metadata = map[string]string{}
	maps.Copy(cfg.Metadata, info.Config.Metadata)
	cfg.Metadata[progressKey] = progress
	_, err = c.stream.create(ctx, cfg, c.stream.JS.UpdateConsumer)
	return err
}

// unread ends the cursor's pull, and returns what that had brought and Next has not returned.
func (c *cursor) unread() (batch []wire.Message) {
	if c.sub.Drain() != nil || c.stream.JS.Conn().FlushTimeout(time.Second) != nil {
		return nil
	}
	for c.arrived() {
		msg, err := c.sub.NextMsg(time.Second)
		if err != nil {
			break
		}
		if msg.Reply != "" {
			batch, _ = c.accept(batch, msg)
		}
	}
	return batch
}
