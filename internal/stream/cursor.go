package stream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Message is a stored message.
type Message struct {
	*nats.Msg
	Place uint64
	// Stored is by the NATS server's clock.
	Stored time.Time

	redelivered bool
}

// Cursor hands out one consumer's messages. Those of a temporary consumer come once and in order, or the cursor fails.
type Cursor struct {
	// Info is the consumer's state when the cursor was opened. Its config holds the server's limits on pulls.
	Info *jetstream.ConsumerInfo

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
	// owed is how many messages the open pull has still to bring, or zero if none is open.
	owed int
	// delivered is the consumer's own number for the last message. It goes up by one, unless a delivery was lost.
	delivered uint64
	// exclusive means that every delivery must come to this cursor. A durable is so only once its holder has gathered.
	exclusive bool
	// interleaved is set once a delivery has gone elsewhere all the same.
	interleaved bool
	// limit, if set, is the most that a pull asks for.
	limit    int
	caughtUp bool
	// unaccounted is set while the server says that it has sent more than was read, and unread messages may explain that.
	unaccounted bool
}

func newCursor(s *Stream, consumer jetstream.Consumer, durable bool) (*Cursor, error) {
	conn, info := s.JS.Conn(), consumer.CachedInfo()
	c := &Cursor{
		Info: info, stream: s, consumer: consumer, durable: durable, exclusive: !durable, inbox: conn.NewInbox() + ".",
		oldError: conn.LastError(), reconnects: conn.Stats().Reconnects, opened: time.Now(), caughtUp: info.NumPending == 0,
	}
	var err error
	if c.sub, err = conn.SubscribeSync(c.inbox + "*"); err != nil {
		return nil, err
	}
	// The pulls bound what is pending.
	return c, c.sub.SetPendingLimits(-1, -1)
}

// CaughtUp reports whether Next has returned all that the stream had when the cursor was opened.
func (c *Cursor) CaughtUp() bool { return c.caughtUp }

// listing reports whether the server is still going through its list of each subject's last message.
// If a pull ends early there, by its byte limit, its expiry or a lost connection, the server may drop
// the entry that it was about to send, and nothing shows it. So such a pull must be filled, or the cursor is lost.
func (c *Cursor) listing() bool {
	return !c.caughtUp && !c.durable && c.Info.Config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy
}

// Close ends the cursor, and its consumer unless that is durable.
func (c *Cursor) Close() {
	_ = c.sub.Unsubscribe() // It fails only if the connection is closed.
	if !c.durable {
		c.stream.discard(c.Info.Name)
	}
}

// Next waits for messages and returns those that have arrived. On a quiet stream it returns none, every few seconds.
func (c *Cursor) Next(ctx context.Context) ([]Message, error) {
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
		return batch, err // so that its holder can give them back
	case err != nil:
		return nil, err
	case wasListing && c.stream.JS.Conn().Stats().Reconnects != c.reconnects:
		return nil, fmt.Errorf("%w: the connection dropped in the middle of the current state", ErrLost)
	case c.durable:
		return batch, nil
	}
	// The server fills the next pull while the caller works on this one.
	return batch, c.pull()
}

func (c *Cursor) receive(ctx context.Context) (batch []Message, _ error) {
	wait, cancel := context.WithTimeout(ctx, c.expiry()+lateness)
	defer cancel()
	for c.owed > 0 && (len(batch) == 0 || c.arrived()) {
		msg, err := c.sub.NextMsgWithContext(wait)
		switch {
		case err != nil && ctx.Err() != nil:
			return batch, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded) && len(batch) > 0:
			return batch, nil
		case errors.Is(err, nats.ErrNoResponders) && c.pulls == 1 && time.Since(c.opened) < lateness:
			err = c.repeatFirstPull(ctx)
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders):
			c.owed = 0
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

func (c *Cursor) arrived() bool {
	n, _, _ := c.sub.Pending()
	return n > 0
}

func (c *Cursor) accept(batch []Message, msg *nats.Msg) ([]Message, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return batch, fmt.Errorf("%w: %w", ErrLost, err)
	}
	batch = append(batch, Message{Msg: msg, Place: meta.Sequence.Stream, Stored: meta.Timestamp, redelivered: meta.NumDelivered > 1})
	if c.exclusive && meta.Sequence.Consumer != c.delivered+1 {
		c.interleaved = true
		return batch, fmt.Errorf("%w: delivery %d followed %d", ErrLost, meta.Sequence.Consumer, c.delivered)
	}
	c.delivered = meta.Sequence.Consumer
	c.owed--
	// The second test ends a read that is slower than the stream's writer.
	c.caughtUp = c.caughtUp || meta.NumPending == 0 || !c.durable && c.delivered > c.Info.NumPending
	if meta.NumDelivered > 1 {
		return batch, c.stream.denied(c.oldError, "$JS.ACK.")
	}
	return batch, nil
}

// status handles the server's word that a pull has ended.
func (c *Cursor) status(ctx context.Context, msg *nats.Msg) error {
	if msg.Subject != c.inbox+strconv.Itoa(c.pulls) {
		return nil
	}
	owed := c.owed
	c.owed = 0
	description, unsent := msg.Header.Get("Description"), msg.Header.Get("Nats-Pending-Messages")
	switch expired := msg.Header.Get("Status") == "408"; {
	case !expired && description != "Batch Completed" && !strings.Contains(description, "Exceeds MaxBytes"):
		return fmt.Errorf("%w: %s", ErrLost, description)
	case c.durable:
		// A replicated durable holds deliveries back for a quorum, so a status can overtake them. Those are still owed.
		n, _ := strconv.Atoi(unsent)
		c.owed = max(owed-n, 0)
	case unsent != strconv.Itoa(owed), c.unaccounted, expired && !c.caughtUp:
		return c.verify(ctx, nil)
	}
	return nil
}

// verify asks the server whether the consumer still exists and all that it sent has arrived.
func (c *Cursor) verify(ctx context.Context, cause error) error {
	if err := c.stream.denied(c.oldError, c.Info.Name); err != nil {
		return err
	}
	if errors.Is(cause, nats.ErrNoResponders) {
		return fmt.Errorf("%w: the consumer is gone", ErrLost)
	}
	if c.stream.NoConsumerInfo {
		return fmt.Errorf("%w: the server paused after delivery %d", ErrLost, c.delivered)
	}
	info, err := c.info(ctx)
	if err != nil {
		return err
	}
	c.unaccounted = !c.durable && info.Delivered.Consumer != c.delivered
	if c.unaccounted && !c.arrived() {
		return fmt.Errorf("%w: deliveries after %d did not arrive", ErrLost, c.delivered)
	}
	// The count in the last message can be too high, if what it counted has aged out since.
	c.caughtUp = c.caughtUp || info.NumPending == 0 && !c.arrived()
	if c.listing() {
		return fmt.Errorf("%w: the server paused in the middle of the current state", ErrLost)
	}
	return nil
}

// info returns the consumer's present state.
func (c *Cursor) info(ctx context.Context) (info *jetstream.ConsumerInfo, err error) {
	err = c.stream.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		info, err = c.consumer.Info(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return info, nil
}
