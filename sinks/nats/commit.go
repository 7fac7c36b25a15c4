package nats

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/pipeline"
)

const (
	maxBatch = 1000
	// On one replica a batch has a fixed cost of some milliseconds, so a few messages are sooner sent singly.
	minBatchOneReplica = 8
)

// commit is what is left of one call of Commit.
type commit struct {
	rest   []pipeline.Message
	unsure bool // the last try may have been stored
	singly bool // the last try was a batch that failed, which hides the cause
	// fullAt is the stream sequence that a full account last refused.
	fullAt uint64
}

// Commit implements [pipeline.Sink]. Only one may be in flight: of pipelined
// writes, one after a refused one could match a sequence that a new writer made.
func (s *Sink) Commit(ctx context.Context, batch []pipeline.Message) error {
	c := commit{rest: batch}
	return s.api.retry(ctx, "write to the stream", func() error {
		for len(c.rest) > 0 {
			step := s.send
			if c.unsure {
				step = s.settle // never resend blind
			}
			if err := step(ctx, &c); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Sink) send(ctx context.Context, c *commit) error {
	n := min(len(c.rest), s.out.maxBatch)
	if c.singly || !s.limits.atomic || s.limits.replicas == 1 && n < minBatchOneReplica {
		n = 1
	}
	expected := s.last.Load()
	ack, offset, err := s.out.publish(ctx, c.rest[:n], expected, s.ledger.position())
	if err == nil && ack.Sequence != expected+uint64(n) {
		err = fmt.Errorf("stored at sequence %d, not after %d", ack.Sequence, expected)
	}
	c.unsure, c.singly = err != nil, err != nil && n > 1
	switch code := codeOf(err); {
	case err == nil:
		s.advance(c, ack.Sequence, offset)
	case code == codeAccountFull:
		c.fullAt = expected + 1
	case code == jetstream.JSErrCodeStreamWrongLastSequence && c.fullAt == expected+1:
		// Expecting the number that the server names instead could match another writer's claim.
		return fmt.Errorf("%w; before that the account was full, which makes NATS 2.10 miscount a stream: "+
			"if this goes on, free some space and restart nats-server", err)
	case code == codeBatchTooLarge:
		s.out.maxBatch = max(n/2, 1)
	case code == codeAtomicDisabled, code == codeMessageTooLarge, errors.Is(err, nats.ErrMaxPayload):
		return backoff.Permanent(fmt.Errorf("%w: %w", ErrChanged, err))
	}
	return err
}

// advance notes that the stream ends at sequence, and holds this writer's messages up to offset.
func (s *Sink) advance(c *commit, sequence, offset uint64) {
	for at := s.ledger.position(); at < offset && len(c.rest) > 0; c.rest = c.rest[1:] {
		at += weight(&c.rest[0])
	}
	s.ledger.reach(offset, time.Now())
	s.last.Store(sequence)
}

func weight(m *pipeline.Message) uint64 { return uint64(m.Size()) + headerRoom }

type pubAck struct {
	Sequence uint64 `json:"seq"`
}

// publisher puts messages on the wire. It sends no Nats-Msg-Id, which 2.10 and 2.11 use up
// on a refused publish, and no Nats-Expected-Last-Msg-Id, whose mismatch can halt a stream.
type publisher struct {
	conn     *nats.Conn
	epoch    string
	maxBatch int
	batches  uint64
	headers  headerSet
	message  nats.Msg
}

// request is good until the next call.
func (p *publisher) request(m *pipeline.Message) *nats.Msg {
	p.headers.reset(&m.Header, p.epoch)
	p.message = nats.Msg{Subject: m.Subject, Header: p.headers.header, Data: m.Body}
	return &p.message
}

// publish sends one message, or several as an atomic batch, and returns the offset after them.
func (p *publisher) publish(ctx context.Context, messages []pipeline.Message, expected, offset uint64) (pubAck, uint64, error) {
	id := ""
	if len(messages) > 1 {
		p.batches++
		id = p.epoch + "-" + strconv.FormatUint(p.batches, 10)
	}
	for i := 0; ; i++ {
		request := p.request(&messages[i])
		offset += weight(&messages[i])
		p.headers.add(headerOffset, strconv.FormatUint(offset, 10))
		if i == 0 {
			p.headers.add(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(expected, 10))
		}
		if id != "" {
			p.headers.add(headerBatchID, id)
			p.headers.add(headerBatchSequence, strconv.Itoa(i+1))
		}
		if i < len(messages)-1 {
			if err := p.conn.PublishMsg(request); err != nil {
				return pubAck{}, 0, err
			}
			continue
		}
		if id != "" {
			p.headers.add(headerBatchCommit, "1")
		}
		ack, err := ask[pubAck](ctx, p.conn, request)
		return ack, offset, err
	}
}
