package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A durable is of one of two kinds, told by its max_ack_pending.
//
// With 1, the server keeps the order among any number of programs, at the price of a round trip for each event.
// The first release knows only this kind, and makes it of any durable that it opens. So it is never changed back from here.
//
// With more, a program first gathers all that is unacknowledged (see [holder.gather]), and then goes on only while
// every delivery comes to itself. That alone keeps the order. A turn (see [Stream.takeTurn]) keeps the others from
// getting in its way. Priority groups could give turns too, but such a consumer refuses the first release's pulls.
const (
	singleAckWait = 10 * time.Second
	// windowAckWait is how long the events that a crashed program held wait for the next.
	windowAckWait = 5 * time.Second
	// noteKey is where a durable keeps its progress through the initial state.
	noteKey = "kubewake.state-after"
)

// openDurable binds to the named consumer, which it makes for the span, with a note, if there is none.
func (s *Stream) openDurable(ctx context.Context, name string, span Span, note string) (*Cursor, error) {
	var consumer jetstream.Consumer
	err := s.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		consumer, err = s.JS.Consumer(ctx, s.Name, name)
		return err
	})
	cfg := span.config()
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		// With no max_ack_pending, the server picks 1000, or the lowest of its limits.
		cfg.Durable, cfg.Metadata = name, map[string]string{noteKey: note}
	case err != nil:
		return nil, err
	default:
		old := consumer.CachedInfo().Config
		if old.FilterSubject == cfg.FilterSubject && slices.Equal(old.FilterSubjects, cfg.FilterSubjects) &&
			old.AckWait == ackWait(&old) && old.MaxDeliver == -1 && old.AckPolicy == jetstream.AckExplicitPolicy {
			return newCursor(s, consumer, true)
		}
		cfg = old
		setFilters(&cfg, span.Filters)
	}
	cfg.AckPolicy, cfg.AckWait, cfg.MaxDeliver = jetstream.AckExplicitPolicy, ackWait(&cfg), -1
	if consumer, err = s.create(ctx, cfg, s.JS.CreateOrUpdateConsumer); err != nil {
		return nil, fmt.Errorf("durable %q: %w", name, err)
	}
	return newCursor(s, consumer, true)
}

func ackWait(cfg *jetstream.ConsumerConfig) time.Duration {
	if cfg.MaxAckPending == 1 {
		return singleAckWait
	}
	return windowAckWait
}

// windowed reports whether the cursor's durable may have several messages in flight.
func (c *Cursor) windowed() bool { return c.durable && c.Info.Config.MaxAckPending != 1 }

// setNote stores a text with a durable. It reads the config again, so as not to undo another program's change.
func (c *Cursor) setNote(ctx context.Context, note string) error {
	info, err := c.info(ctx)
	if err != nil {
		return err
	}
	cfg := info.Config
	cfg.Metadata = map[string]string{}
	maps.Copy(cfg.Metadata, info.Config.Metadata)
	cfg.Metadata[noteKey] = note
	_, err = c.stream.create(ctx, cfg, c.stream.JS.UpdateConsumer)
	return err
}

// unread ends the cursor's pull, and returns what that had brought and Next has not returned.
func (c *Cursor) unread() (batch []Message) {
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
