package stream

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// turnTime is how long a turn outlives a program that crashed with it. The server adds up to a second.
	turnTime = 5 * time.Second
	turnPoll = 400 * time.Millisecond
)

// turn is the right to read a durable. It is an empty temporary consumer, named after the durable: the server refuses
// to make one of that name with another owner, and drops it when its owner falls silent. So it needs no new permission.
type turn struct {
	stream *Stream
	config jetstream.ConsumerConfig
}

// takeTurn waits until the owner has the durable's turn. filter is any of the durable's, since a confined user may use no other.
func (s *Stream) takeTurn(ctx context.Context, durable, owner, filter string) (*turn, error) {
	cfg := jetstream.ConsumerConfig{
		// With a durable's name it has the stream's replicas. On one server alone, it would stay taken while that is down.
		Durable: fmt.Sprintf("turn-%.16x", sha256.Sum256([]byte(durable))), Description: "the turn of a durable's reader " + owner,
		FilterSubject: filter[:strings.LastIndexByte(filter, '.')] + "._turn",
	}
	for wait := shortestPause; ; wait = min(2*wait, turnPoll) {
		consumer, err := s.createTemporary(ctx, cfg, turnTime, s.JS.CreateConsumer)
		if err == nil {
			return &turn{stream: s, config: consumer.CachedInfo().Config}, nil
		}
		if !errors.Is(err, jetstream.ErrConsumerExists) {
			return nil, err
		}
		if !sleep(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

// renew shows the server that the owner is alive, with a pull that finds nothing.
func (t *turn) renew(ctx context.Context) error {
	_, err := t.stream.JS.Conn().RequestWithContext(ctx, t.stream.subject("CONSUMER.MSG.NEXT", t.config.Name), []byte(`{"batch":1,"no_wait":true}`))
	return err
}

// release spares the next owner a wait. It does not matter if it fails.
func (t *turn) release(ctx context.Context) {
	if !t.stream.Confined {
		t.stream.discard(t.config.Name)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	t.config.InactiveThreshold = time.Millisecond
	_, _ = t.stream.JS.UpdateConsumer(ctx, t.stream.Name, t.config)
}
