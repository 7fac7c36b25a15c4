package pull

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

const (
	batchMessages = 2000
	batchBytes    = 8 << 20
	pullExpiry    = 2 * time.Second
	// listBytes is the most that a pull without a byte limit can bring. A server drops a client that is 64 MiB behind.
	listBytes  = 48 << 20
	listExpiry = 5 * time.Second
	// lateness is how long a pull may stay silent after the server should have said that it expired.
	lateness = 3 * time.Second
)

// ErrLost means that a cursor cannot go on: its consumer is gone, or a delivery did not arrive.
var ErrLost = errors.New("lost the place in the stream")

// Message is a delivered message.
type Message struct {
	*nats.Msg
	// Sequence and Stored are its place in the stream.
	Sequence uint64
	Stored   time.Time
}

// Cursor hands out one consumer's messages, each once and in order, or fails.
type Cursor struct {
	// Info is the consumer's state when the cursor was opened.
	Info *jetstream.ConsumerInfo

	stream   Stream
	consumer jetstream.Consumer
	durable  bool
	sub      *nats.Subscription
	inbox    string
	oldError error // the connection's last error when the cursor was opened

	pulls     int    // the open pull's number, which is also the last token of its reply subject
	owed      int    // what it has still to bring; 0 if none is open
	delivered uint64 // the consumer sequence of the last message
	caughtUp  bool
	unsure    bool // the server has sent more, which may be among what has arrived
}

func newCursor(s Stream, consumer jetstream.Consumer) (*Cursor, error) {
	conn, info := s.JS.Conn(), consumer.CachedInfo()
	c := &Cursor{
		Info: info, stream: s, consumer: consumer, durable: info.Config.Durable != "",
		inbox: conn.NewInbox() + ".", oldError: conn.LastError(), caughtUp: info.NumPending == 0,
	}
	var err error
	if c.sub, err = conn.SubscribeSync(c.inbox + "*"); err != nil {
		return nil, err
	}
	// The pulls bound what is pending.
	return c, c.sub.SetPendingLimits(-1, -1)
}

// CaughtUp reports whether Next has at some time returned all that the stream had.
func (c *Cursor) CaughtUp() bool { return c.caughtUp }

// listing reports whether the server is still going through its list of each subject's last message.
// If a pull ends early there, by its byte limit, its expiry or a lost connection, the server may drop
// the entry that it was about to send, and nothing shows it. So such a pull must be filled, or the cursor is lost.
func (c *Cursor) listing() bool {
	return !c.caughtUp && !c.durable && c.Info.Config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy
}

func (c *Cursor) expiry() time.Duration {
	if c.listing() {
		return listExpiry
	}
	return pullExpiry
}

// Close ends the cursor, and its consumer unless that is durable.
func (c *Cursor) Close() {
	// Errors mean a lost connection, and then the server cleans up by itself.
	_ = c.sub.Unsubscribe()
	if conn := c.stream.JS.Conn(); !c.durable && !c.stream.Confined && conn.IsConnected() {
		_ = conn.PublishRequest(c.stream.subject("CONSUMER.DELETE", c.Info.Name), c.inbox+"closed", nil)
	}
}

// Next waits for messages and returns those that have arrived. On a quiet stream it returns none, every few seconds.
func (c *Cursor) Next(ctx context.Context) ([]Message, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := c.pull(); err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(ctx, c.expiry()+lateness)
	defer cancel()
	var batch []Message
	for c.owed > 0 && (len(batch) == 0 || c.arrived()) {
		msg, err := c.sub.NextMsgWithContext(wait)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded) && len(batch) > 0:
			return batch, nil
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders):
			c.owed = 0
			return batch, c.verify(ctx, err)
		case err != nil:
			return nil, err
		case msg.Reply == "":
			err = c.status(ctx, msg)
		default:
			batch, err = c.accept(batch, msg)
		}
		if err != nil {
			return nil, err
		}
	}
	if c.durable {
		return batch, nil
	}
	// The server fills the next pull while the caller works on this one.
	return batch, c.pull()
}

func (c *Cursor) arrived() bool {
	n, _, _ := c.sub.Pending()
	return n > 0
}

func (c *Cursor) pull() error {
	if c.owed > 0 {
		return nil
	}
	conn := c.stream.JS.Conn()
	c.pulls++
	var maxBytes int64
	switch largest := max(conn.MaxPayload(), 1); {
	case c.durable:
		c.owed = 1
	case c.listing():
		c.owed = int(min(max(listBytes/largest, 1), batchMessages))
	default:
		c.owed, maxBytes = batchMessages, max(batchBytes, 2*largest)
	}
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, c.owed, maxBytes, c.expiry())
	return conn.PublishRequest(c.stream.subject("CONSUMER.MSG.NEXT", c.Info.Name), c.inbox+strconv.Itoa(c.pulls), request)
}

func (c *Cursor) accept(batch []Message, msg *nats.Msg) ([]Message, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLost, err)
	}
	if !c.durable && meta.Sequence.Consumer != c.delivered+1 {
		return nil, fmt.Errorf("%w: delivery %d followed %d", ErrLost, meta.Sequence.Consumer, c.delivered)
	}
	if meta.NumDelivered > 1 {
		if err := c.stream.denied(c.oldError, "$JS.ACK."); err != nil {
			return nil, err
		}
	}
	c.delivered = meta.Sequence.Consumer
	c.owed--
	c.caughtUp = c.caughtUp || meta.NumPending == 0
	return append(batch, Message{Msg: msg, Sequence: meta.Sequence.Stream, Stored: meta.Timestamp}), nil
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
	case !expired && !strings.Contains(description, "Exceeds MaxBytes"):
		return fmt.Errorf("%w: %s", ErrLost, description)
	case unsent != strconv.Itoa(owed), c.listing(), c.unsure:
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
	var info *jetstream.ConsumerInfo
	err := c.stream.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		info, err = c.consumer.Info(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	if c.unsure = !c.durable && info.Delivered.Consumer != c.delivered; c.unsure && !c.arrived() {
		return fmt.Errorf("%w: deliveries after %d did not arrive", ErrLost, c.delivered)
	}
	if c.listing() {
		// The count in the last message can be too high, if entries of the list have aged out.
		if c.caughtUp = info.NumPending == 0 && !c.arrived(); !c.caughtUp {
			return fmt.Errorf("%w: the server paused in the middle of the current state", ErrLost)
		}
	}
	return nil
}
