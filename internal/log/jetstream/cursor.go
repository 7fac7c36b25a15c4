package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// cursor hands out one consumer's messages. Those of a temporary consumer come once and in order, or the cursor fails.
type cursor struct {
	// info is the consumer's state when the cursor was opened. Its config holds the server's limits on pulls.
	info *jetstream.ConsumerInfo

	stream   *Stream
	consumer jetstream.Consumer
	durable  bool
	sub      *nats.Subscription
	inbox    string
	// oldError and reconnects are the connection's from when the cursor was opened, to tell what has happened since.
	oldError   error
	reconnects uint64
	opened     time.Time

	// pulls counts the pulls that were sent. It ends each one's reply subject, which tells a late status from a current one.
	pulls int
	// expected is how many messages the open pull has still to bring, or zero if none is open.
	expected int
	// delivered is the consumer's own number for the last message. It goes up by one, unless a delivery was lost.
	delivered uint64
	// exclusive means that every delivery must come to this cursor. A durable is so only once all that was unacknowledged has been gathered.
	exclusive bool
	// interleaved is set once a delivery has gone elsewhere all the same.
	interleaved bool
	// limit, if set, is the most that a pull asks for.
	limit int
	// until, if set, is the last offset that the caller wants.
	until    uint64
	caughtUp bool
	// unaccounted is set while the server says that it has sent more than was read, and unread messages may explain that.
	unaccounted bool
}

func newCursor(s *Stream, consumer jetstream.Consumer, durable bool) (*cursor, error) {
	conn, info := s.JS.Conn(), consumer.CachedInfo()
	c := &cursor{
		info: info, stream: s, consumer: consumer, durable: durable, exclusive: !durable, inbox: conn.NewInbox() + ".",
		oldError: conn.LastError(), reconnects: conn.Stats().Reconnects, opened: time.Now(), caughtUp: info.NumPending == 0,
	}
	var err error
	if c.sub, err = conn.SubscribeSync(c.inbox + "*"); err != nil {
		return nil, err
	}
	// The pulls bound what is pending.
	return c, c.sub.SetPendingLimits(-1, -1)
}

func (c *cursor) CaughtUp() bool { return c.caughtUp }

func (c *cursor) Opened() (wire.Record, uint64) {
	return wire.Record{Offset: c.info.Delivered.Stream, Stored: c.info.Created}, c.info.NumPending
}

// listing reports whether the server is still going through its list of each subject's last message.
// If a pull ends early there, by its byte limit, its expiry or a lost connection, the server may drop
// the entry that it was about to send, and nothing shows it. So such a pull must be filled, or the cursor is lost.
func (c *cursor) listing() bool {
	return !c.caughtUp && !c.durable && c.info.Config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy
}

// Close ends the cursor, and its consumer unless that is durable.
func (c *cursor) Close() {
	_ = c.sub.Unsubscribe() // It fails only if the connection is closed.
	if !c.durable {
		c.stream.discard(c.info.Name)
	}
}

func (c *cursor) Next(ctx context.Context) ([]wire.Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	wasListing := c.listing()
	if err := c.pull(); err != nil {
		return nil, err
	}
	batch, err := c.receive(ctx)
	switch {
	case err != nil && c.durable:
		return batch, err // so that they can be given back
	case err != nil:
		return nil, err
	case wasListing && c.stream.JS.Conn().Stats().Reconnects != c.reconnects:
		return nil, fmt.Errorf("%w: the connection dropped in the middle of the current state", log.ErrLost)
	case c.durable, c.until != 0 && len(batch) > 0 && batch[len(batch)-1].Offset > c.until:
		return batch, nil
	}
	// The server fills the next pull while the caller works on this one.
	return batch, c.pull()
}

func (c *cursor) receive(ctx context.Context) (batch []wire.Message, _ error) {
	limited, cancel := context.WithTimeout(ctx, c.expiry()+pullGrace)
	defer cancel()
	for c.expected > 0 && (len(batch) == 0 || c.arrived()) {
		msg, err := c.sub.NextMsgWithContext(limited)
		switch {
		case err != nil && ctx.Err() != nil:
			return batch, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded) && len(batch) > 0:
			return batch, nil
		case errors.Is(err, nats.ErrNoResponders) && c.pulls == 1 && time.Since(c.opened) < pullGrace:
			err = c.repeatFirstPull(ctx)
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders):
			c.expected = 0
			return batch, c.verify(ctx, err)
		case err != nil:
			return batch, err
		case msg.Reply == "":
			err = c.status(ctx, msg)
		default:
			batch, err = c.accept(batch, msg)
		}
		if err != nil {
			return batch, err
		}
	}
	return batch, nil
}

func (c *cursor) arrived() bool {
	n, _, _ := c.sub.Pending()
	return n > 0
}

func (c *cursor) accept(batch []wire.Message, msg *nats.Msg) ([]wire.Message, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return batch, fmt.Errorf("%w: %w", log.ErrLost, err)
	}
	batch = append(batch, wire.Message{Msg: msg, Record: recordOf(msg, meta)})
	if c.exclusive && meta.Sequence.Consumer != c.delivered+1 {
		c.interleaved = true
		return batch, fmt.Errorf("%w: delivery %d followed %d", log.ErrLost, meta.Sequence.Consumer, c.delivered)
	}
	c.delivered = meta.Sequence.Consumer
	c.expected--
	// The second test ends a read that is slower than the stream's writer.
	c.caughtUp = c.caughtUp || meta.NumPending == 0 || !c.durable && c.delivered > c.info.NumPending
	if meta.NumDelivered > 1 {
		return batch, c.stream.denied(c.oldError, "$JS.ACK.")
	}
	return batch, nil
}

// status handles the server's word that a pull has ended.
func (c *cursor) status(ctx context.Context, msg *nats.Msg) error {
	if msg.Subject != c.inbox+strconv.Itoa(c.pulls) {
		return nil
	}
	expected := c.expected
	c.expected = 0
	description, unsent := msg.Header.Get("Description"), msg.Header.Get("Nats-Pending-Messages")
	switch expired := msg.Header.Get("Status") == "408"; {
	case !expired && description != "Batch Completed" && !strings.Contains(description, "Exceeds MaxBytes"):
		return fmt.Errorf("%w: %s", log.ErrLost, description)
	case c.durable:
		// A replicated durable holds deliveries back for a quorum, so a status can overtake them. Those are still to come.
		n, _ := strconv.Atoi(unsent)
		c.expected = max(expected-n, 0)
	case unsent != strconv.Itoa(expected), c.unaccounted, expired && !c.caughtUp:
		return c.verify(ctx, nil)
	}
	return nil
}

// verify asks the server whether the consumer still exists and all that it sent has arrived.
func (c *cursor) verify(ctx context.Context, cause error) error {
	if err := c.stream.denied(c.oldError, c.info.Name); err != nil {
		return err
	}
	if errors.Is(cause, nats.ErrNoResponders) {
		return fmt.Errorf("%w: the consumer is gone", log.ErrLost)
	}
	if c.stream.NoConsumerInfo {
		return fmt.Errorf("%w: the server paused after delivery %d", log.ErrLost, c.delivered)
	}
	info, err := c.refresh(ctx)
	if err != nil {
		return err
	}
	c.unaccounted = !c.durable && info.Delivered.Consumer != c.delivered
	if c.unaccounted && !c.arrived() {
		return fmt.Errorf("%w: deliveries after %d did not arrive", log.ErrLost, c.delivered)
	}
	// The count in the last message can be too high, if what it counted has aged out since.
	c.caughtUp = c.caughtUp || info.NumPending == 0 && !c.arrived()
	if c.listing() {
		return fmt.Errorf("%w: the server paused in the middle of the current state", log.ErrLost)
	}
	return nil
}

// refresh returns the consumer's present state.
func (c *cursor) refresh(ctx context.Context) (info *jetstream.ConsumerInfo, err error) {
	err = c.stream.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		info, err = c.consumer.Info(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", log.ErrLost, err)
	}
	return info, nil
}
