package jetstream

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wait"
)

// lockTTL is how long a lock outlives a program that crashed with it. The server adds up to a second.
const lockTTL = 5 * time.Second

// lock is a distributed lock. It is an empty temporary consumer with the lock's name: the server refuses to make
// one of that name with another owner, and drops it when its owner falls silent. So it needs no new permission.
type lock struct {
	stream *Stream
	config jetstream.ConsumerConfig
}

// acquire waits until the owner has the named lock. filter is any that the user may read, since a tenant may use no other.
func (s *Stream) acquire(ctx context.Context, name, owner, filter string) (*lock, error) {
	cfg := jetstream.ConsumerConfig{
		// With a durable's name it has the stream's replicas. On one server alone, it would stay taken while that is down.
		Durable: fmt.Sprintf("turn-%.16x", sha256.Sum256([]byte(name))), Description: "the lock of a durable's reader " + owner,
		FilterSubject: filter[:strings.LastIndexByte(filter, '.')] + "._turn",
	}
	return backoff.RetryWithData(func() (*lock, error) {
		consumer, err := s.createTemporary(ctx, cfg, lockTTL, s.JS.CreateConsumer)
		switch {
		case err == nil:
			return &lock{stream: s, config: consumer.CachedInfo().Config}, nil
		case errors.Is(err, jetstream.ErrConsumerExists):
			return nil, err
		}
		return nil, backoff.Permanent(err)
	}, backoff.WithContext(wait.Backoff(50*time.Millisecond, 400*time.Millisecond), ctx))
}

// renew shows the server that the owner is alive, with a pull that finds nothing.
func (l *lock) renew(ctx context.Context) error {
	_, err := l.stream.JS.Conn().RequestWithContext(ctx, l.stream.subject("CONSUMER.MSG.NEXT", l.config.Name), []byte(`{"batch":1,"no_wait":true}`))
	return err
}

// release spares the next owner a wait. It does not matter if it fails.
func (l *lock) release(ctx context.Context) {
	if !l.stream.Tenant {
		l.stream.discard(l.config.Name)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	l.config.InactiveThreshold = time.Millisecond
	_, _ = l.stream.JS.UpdateConsumer(ctx, l.stream.Stream, l.config)
}

// WithLock calls do while no other program does so under the same name. Its context ends if the lock is lost.
// On a stream that has no room for a lock's consumer, it calls do all the same.
func (s *Stream) WithLock(ctx context.Context, selection log.Selection, name string, do func(context.Context) error) error {
	l, err := s.acquire(ctx, name, rand.Text(), selection.Heartbeats())
	switch {
	case IsFull(err):
		return do(ctx)
	case err != nil:
		return err
	}
	defer l.release(ctx)
	held, end := context.WithCancelCause(ctx)
	var renewer sync.WaitGroup
	defer renewer.Wait()
	defer end(nil)
	renewer.Go(func() {
		for wait.Sleep(held, renewEvery) {
			limited, cancel := context.WithTimeout(held, lockTTL-renewEvery)
			if err := l.renew(limited); err != nil {
				end(fmt.Errorf("stream %q: cannot renew the lock: %w", s.Stream, err))
			}
			cancel()
		}
	})
	err = do(held)
	if errors.Is(err, context.Canceled) && held.Err() != nil {
		return context.Cause(held)
	}
	return err
}
