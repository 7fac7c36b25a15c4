// Package pull reads a JetStream stream through pull consumers, using nothing but the consumer API,
// so that it works for a user who is confined to one filter subject.
//
// nats.go's ordered consumer is no use here: it resumes by sequence without saying so,
// also on a stream that was recreated.
package pull

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 5 * time.Second
	// abandonAfter is how long the server keeps a temporary consumer that nobody reads.
	abandonAfter = time.Minute
	// AckWait is how long a durable's message waits for a subscriber that crashed with it.
	AckWait = 10 * time.Second
)

// Stream names a stream and the way to it.
type Stream struct {
	JS   jetstream.JetStream
	Name string
	// Confined means that the user may not delete consumers.
	Confined bool
}

// Start is where a new consumer begins.
type Start struct {
	Policy jetstream.DeliverPolicy
	Time   time.Time
	// Note is stored with a new durable. See [Cursor.Note].
	Note string
}

func (s Start) config(filters []string) jetstream.ConsumerConfig {
	cfg := jetstream.ConsumerConfig{DeliverPolicy: s.Policy}
	if s.Policy == jetstream.DeliverByStartTimePolicy {
		cfg.OptStartTime = &s.Time
	}
	setFilters(&cfg, filters)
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

// Open makes a temporary consumer.
func (s Stream) Open(ctx context.Context, start Start, filters ...string) (*Cursor, error) {
	cfg := start.config(filters)
	cfg.AckPolicy, cfg.MemoryStorage, cfg.Replicas, cfg.InactiveThreshold = jetstream.AckNonePolicy, true, 1, abandonAfter
	consumer, err := s.create(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return newCursor(s, consumer)
}

// OpenCurrent makes a temporary consumer that starts with the last message of each subject.
func (s Stream) OpenCurrent(ctx context.Context, filters ...string) (*Cursor, error) {
	return s.Open(ctx, Start{Policy: jetstream.DeliverLastPerSubjectPolicy}, filters...)
}

// OpenDurable binds to the named consumer, which it makes at start if there is none.
// The consumer has one message in flight, so that none can overtake another.
func (s Stream) OpenDurable(ctx context.Context, name string, start Start, filters ...string) (*Cursor, error) {
	var consumer jetstream.Consumer
	err := s.request(ctx, "CONSUMER.INFO", func(ctx context.Context) (err error) {
		consumer, err = s.JS.Consumer(ctx, s.Name, name)
		return err
	})
	cfg := start.config(filters)
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
		cfg.Durable, cfg.Metadata = name, map[string]string{noteKey: start.Note}
	case err != nil:
		return nil, err
	default:
		old := consumer.CachedInfo().Config
		if old.FilterSubject == cfg.FilterSubject && slices.Equal(old.FilterSubjects, cfg.FilterSubjects) &&
			old.MaxAckPending == 1 && old.AckWait == AckWait && old.MaxDeliver == -1 && old.AckPolicy == jetstream.AckExplicitPolicy {
			return newCursor(s, consumer)
		}
		cfg = old
		setFilters(&cfg, filters)
	}
	cfg.AckPolicy, cfg.MaxAckPending, cfg.AckWait, cfg.MaxDeliver = jetstream.AckExplicitPolicy, 1, AckWait, -1
	if consumer, err = s.create(ctx, cfg); err != nil {
		return nil, fmt.Errorf("durable %q: %w", name, err)
	}
	return newCursor(s, consumer)
}

const noteKey = "kubewake.state-after"

// Note returns the text that was stored with the consumer when the cursor was opened.
func (c *Cursor) Note() string { return c.Info.Config.Metadata[noteKey] }

// SetNote stores a text with a durable.
func (c *Cursor) SetNote(ctx context.Context, note string) error {
	cfg := c.Info.Config
	cfg.Metadata = map[string]string{}
	maps.Copy(cfg.Metadata, c.Info.Config.Metadata)
	cfg.Metadata[noteKey] = note
	return c.stream.request(ctx, "CONSUMER.CREATE", func(ctx context.Context) error {
		_, err := c.stream.JS.UpdateConsumer(ctx, c.stream.Name, cfg)
		return err
	})
}

// Last returns the last message of each matching subject.
func (s Stream) Last(ctx context.Context, filters ...string) ([]Message, error) {
	cursor, err := s.OpenCurrent(ctx, filters...)
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	var all []Message
	for !cursor.CaughtUp() {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, batch...)
	}
	return all, nil
}

// Has reports whether any message matches. With no filter, any does.
func (s Stream) Has(ctx context.Context, filters ...string) (bool, error) {
	cursor, err := s.Open(ctx, Start{Policy: jetstream.DeliverAllPolicy}, filters...)
	if err != nil {
		return false, err
	}
	defer cursor.Close()
	return !cursor.CaughtUp(), nil
}

func (s Stream) create(ctx context.Context, cfg jetstream.ConsumerConfig) (consumer jetstream.Consumer, err error) {
	err = s.request(ctx, "CONSUMER.CREATE", func(ctx context.Context) (err error) {
		consumer, err = s.JS.CreateOrUpdateConsumer(ctx, s.Name, cfg)
		return err
	})
	return consumer, err
}

// request makes an API call with a time limit, and names the cause of a failure.
func (s Stream) request(ctx context.Context, api string, call func(context.Context) error) error {
	before := s.JS.Conn().LastError()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := call(ctx)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("stream %q does not exist: check the cluster's name, and that its bridge has run: %w", s.Name, err)
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("stream %q: no JetStream answers: check that it is enabled, and its domain: %w", s.Name, err)
	case errors.Is(err, context.DeadlineExceeded):
		if denied := s.denied(before, api+"."+s.Name); denied != nil {
			return denied
		}
		return fmt.Errorf("stream %q: no answer to %s: %w", s.Name, api, nats.ErrTimeout)
	}
	return fmt.Errorf("stream %q: %w", s.Name, err)
}

// denied explains a silence. NATS reports a denied subject on the connection, not to the request.
// A denied inbox is reported only once, so that counts however old it is.
func (s Stream) denied(before error, subject string) error {
	conn := s.JS.Conn()
	err := conn.LastError()
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return nil
	}
	inbox := `Subscription to "` + strings.SplitN(conn.NewInbox(), ".", 2)[0]
	if strings.Contains(err.Error(), inbox) || !errors.Is(err, before) && strings.Contains(err.Error(), subject) {
		return fmt.Errorf("stream %q: this NATS user needs one more permission: %w", s.Name, err)
	}
	return nil
}

func (s Stream) subject(api, consumer string) string {
	prefix := jetstream.DefaultAPIPrefix
	if opts := s.JS.Options(); opts.Domain != "" {
		prefix = "$JS." + opts.Domain + ".API."
	} else if opts.APIPrefix != "" {
		prefix = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	return prefix + api + "." + s.Name + "." + consumer
}
