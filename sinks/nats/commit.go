package nats

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/pipeline"
)

// commit is what is left of one call of Commit.
type commit struct {
	rest   []pipeline.Message
	unsure bool // the last try, or a prefix of it, may have been stored
	// fullAt is the stream sequence that a full account last refused.
	fullAt uint64
}

// Commit implements [pipeline.Sink]. Only one may be in flight: of pipelined
// writes, one after a refused one could match a sequence that a new writer made.
// If it fails, any prefix of the batch may be stored.
func (s *Sink) Commit(ctx context.Context, batch []pipeline.Message) error {
	for i := range batch {
		s.out.removals.note(batch[i].Subject, &batch[i].Header, 0)
	}
	c := commit{rest: batch}
	for len(c.rest) > 0 {
		// Any progress resets the backoff, and clears the reported failure.
		waiting := len(c.rest)
		err := s.api.retry(ctx, taskWrite, func() (err error) {
			for err == nil && len(c.rest) == waiting {
				err = s.step(ctx, &c)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Sink) step(ctx context.Context, c *commit) error {
	if c.unsure {
		return s.resolveUnsure(ctx, c) // never resend without knowing what was stored
	}
	waiting, connection := len(c.rest), s.api.connection()
	if err := s.confirm(ctx, connection); err != nil {
		c.unsure = true // so that the next try looks for another writer's claim
		return err
	}
	err := s.send(ctx, c, connection)
	if !errors.Is(err, errNoAnswer) || s.api.connection() != connection {
		return err
	}
	if err := s.resolveUnsure(ctx, c); err != nil || len(c.rest) < waiting {
		return err
	}
	return s.notStoringError()
}

// confirm asks [Options.Held] before the first write on a new connection. NATS may have had a power cut meanwhile,
// and if that took a successor's claim, the stream ends just where this writer left it and the fence would let it in.
func (s *Sink) confirm(ctx context.Context, connection uint64) error {
	if s.confirmed == connection || s.options.Held == nil {
		return nil
	}
	if err := s.options.Held(ctx); err != nil {
		return fmt.Errorf("after reconnecting to NATS: %w", err)
	}
	s.confirmed = connection
	return nil
}

// notStoringError is the error for a write that was neither answered nor stored, by a server that answers other requests.
func (s *Sink) notStoringError() error {
	if s.limits.replicas > 1 {
		return fmt.Errorf("%w; %w", errNotStoring, errMaybeElecting)
	}
	return errNotStoring
}

func (s *Sink) send(ctx context.Context, c *commit, connection uint64) error {
	n, how := s.router.choose(len(c.rest), connection)
	publish := s.out.ingest
	if how == sendPlain {
		publish = s.out.publish
	}
	expected := s.last.Load()
	at := attempt{sequence: expected, offset: s.written.total()}
	ack, err := publish(ctx, c.rest[:n], &at)
	if err == nil && ack.Sequence != at.sequence {
		err = fmt.Errorf("%d messages were sent after sequence %d, but the acknowledgement is for %d", n, expected, ack.Sequence)
	}
	s.router.learn(n, how, connection, ack, err)
	c.unsure = err != nil
	switch code := jslog.CodeOf(err); {
	case err == nil:
		s.advance(c, ack.Sequence, at.offset)
	case code == codeAccountFull:
		c.fullAt = expected + 1
	case code == jetstream.JSErrCodeStreamWrongLastSequence && c.fullAt == expected+1:
		// Expecting the number that the server names instead could match another writer's claim.
		return fmt.Errorf("%w; before that the account was full, which makes NATS 2.10 miscount a stream: "+
			"if this goes on, free some space or lower nats.stream.maxBytes, and restart nats-server", err)
	case code == codeAtomicDisabled, code == codeIngestDisabled, code == codeMessageTooLarge, errors.Is(err, nats.ErrMaxPayload):
		return backoff.Permanent(fmt.Errorf("%w: %w", ErrChanged, err))
	}
	return s.withRemedy(err)
}

// withRemedy adds what to do to a refusal for lack of space.
func (s *Sink) withRemedy(err error) error {
	switch code := jslog.CodeOf(err); {
	case code == codeStoreFailed && strings.Contains(err.Error(), "maximum bytes"):
		return fmt.Errorf("%w; %s", err, settings.DiscardNew)
	case code == codeStoreFailed:
		return fmt.Errorf("%w; %s", err, diskRemedy)
	case code == codeAccountFull:
		return fmt.Errorf("%w; free some of the account's storage, raise its quota, or set nats.stream.maxBytes 1 MiB or more below it", err)
	case code == codeServerFull:
		return fmt.Errorf("%w; the server has reached its max_file_store: free some space, raise that, or set nats.stream.maxBytes below it", err)
	default:
		return err
	}
}

// advance notes that the stream ends at sequence, and holds this writer's messages up to offset.
func (s *Sink) advance(c *commit, sequence, offset uint64) {
	from, n := s.written.total(), 0
	for at := from; at < offset && n < len(c.rest); n++ {
		at += storedSize(&c.rest[n])
	}
	s.oversized.forget(c.rest[:n])
	c.rest = c.rest[n:]
	s.written.advanceTo(from, offset, time.Now())
	s.last.Store(sequence)
}

func storedSize(m *pipeline.Message) uint64 { return uint64(m.Size()) + headerRoom }
