package stream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
)

// This file has what those who change a hub need of its consumers.

// CopyDescription marks the consumer of a reader that builds its state again when that consumer is lost.
const CopyDescription = "kubewake's copy"

// Rebuild makes each running [Copy] of the stream read the current state again, by deleting its consumer.
// A purge leaves no message behind, so nothing else would tell them of it.
func (s *Stream) Rebuild(ctx context.Context) error {
	var copies []string
	err := s.request(ctx, "CONSUMER.LIST", func(ctx context.Context) error {
		found, err := s.JS.Stream(ctx, s.Name)
		if err != nil {
			return err
		}
		consumers := found.ListConsumers(ctx)
		for info := range consumers.Info() {
			if info.Config.Description == CopyDescription {
				copies = append(copies, info.Name)
			}
		}
		return consumers.Err()
	})
	for _, name := range copies {
		err = errors.Join(err, s.DeleteDurable(ctx, name))
	}
	return err
}

// InTurn calls do while no other program does so under the same name. Its context ends if the turn is lost.
// On a stream that has no room for a turn's consumer, it calls do all the same.
func (r *Reader) InTurn(ctx context.Context, name string, do func(context.Context) error) error {
	turn, err := r.Stream.takeTurn(ctx, name, rand.Text(), r.heartbeats())
	switch {
	case IsFull(err):
		return do(ctx)
	case err != nil:
		return err
	}
	defer turn.release(ctx)
	held, end := context.WithCancelCause(ctx)
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer end(nil)
	keeper.Go(func() {
		for sleep(held, keepEvery) {
			limited, cancel := context.WithTimeout(held, turnTime-keepEvery)
			if err := turn.renew(limited); err != nil {
				end(fmt.Errorf("stream %q: cannot keep the turn: %w", r.Stream.Name, err))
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

// Purge removes all that the stream has of the selected cluster.
func (r *Reader) Purge(ctx context.Context) error {
	return r.Stream.request(ctx, "STREAM.PURGE", func(ctx context.Context) error {
		found, err := r.Stream.JS.Stream(ctx, r.Stream.Name)
		if err != nil {
			return err
		}
		return found.Purge(ctx, jetstream.WithPurgeSubject(r.Prefix+"."+r.Cluster+".>"))
	})
}
