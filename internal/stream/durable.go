package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// ackWait is how long a durable's message waits for a subscriber that crashed with it.
	ackWait = 10 * time.Second
	// noteKey is where a durable keeps its progress through the initial state.
	noteKey = "kubewake.state-after"
)

// openDurable binds to the named consumer, which it makes for the span, with a note, if there is none.
// The consumer has one message in flight, so that none can overtake another.
func (s *Stream) openDurable(ctx context.Context, name string, span Span, note string) (*Cursor, error) {
	var consumer jetstream.Consumer
	err := s.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		consumer, err = s.JS.Consumer(ctx, s.Name, name)
		return err
	})
	cfg := span.config()
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		cfg.Durable, cfg.Metadata = name, map[string]string{noteKey: note}
	case err != nil:
		return nil, err
	default:
		old := consumer.CachedInfo().Config
		if old.FilterSubject == cfg.FilterSubject && slices.Equal(old.FilterSubjects, cfg.FilterSubjects) &&
			old.MaxAckPending == 1 && old.AckWait == ackWait && old.MaxDeliver == -1 && old.AckPolicy == jetstream.AckExplicitPolicy {
			return newCursor(s, consumer)
		}
		cfg = old
		setFilters(&cfg, span.Filters)
	}
	cfg.AckPolicy, cfg.MaxAckPending, cfg.AckWait, cfg.MaxDeliver = jetstream.AckExplicitPolicy, 1, ackWait, -1
	if consumer, err = s.create(ctx, cfg, s.JS.CreateOrUpdateConsumer); err != nil {
		return nil, fmt.Errorf("durable %q: %w", name, err)
	}
	return newCursor(s, consumer)
}

// setNote stores a text with a durable.
func (c *Cursor) setNote(ctx context.Context, note string) error {
	cfg := c.Info.Config
	cfg.Metadata = map[string]string{}
	maps.Copy(cfg.Metadata, c.Info.Config.Metadata)
	cfg.Metadata[noteKey] = note
	_, err := c.stream.create(ctx, cfg, c.stream.JS.UpdateConsumer)
	return err
}

// hold keeps NATS from sending a message again while its handler is at work.
func hold(msg Message) (release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for sleep(ctx, ackWait/4) {
			_ = msg.InProgress() // If this is lost, the message comes again.
		}
	})
	return func() {
		cancel()
		keeper.Wait()
	}
}
