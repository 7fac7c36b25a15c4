package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wire"
)

// Subscription says which events a handler gets.
type Subscription struct {
	Selection
	// Durable names a position that NATS keeps, so that a restarted program goes on where it stopped.
	// Programs that share a name share a lock: one reads, and another takes over within 10 seconds if that one crashes.
	// Without it, each call begins at Start.
	Durable string
	// Start is where to begin, unless Durable already has a position. The default is [FromState].
	Start Start
	// Health adds checkpoints and heartbeats to the object events and markers.
	Health bool
	// Workers, above one, is how many handlers run at once. Each object's events are still handled in order.
	// A marker waits for the earlier events of its feed, and the later ones wait for it.
	Workers int
}

// Start is a place in the stream.
type Start struct {
	now  bool
	time *time.Time
}

// FromState starts with the last event of each object, in the stream's order and marked [Event.Initial].
// That includes the removals that the stream still has.
func FromState() Start { return Start{} }

// FromNow starts with the next event.
func FromNow() Start { return Start{now: true} }

// FromTime starts with the first event that was stored at or after t. The zero time is the stream's beginning.
func FromTime(t time.Time) Start { return Start{time: &t} }

func (s Start) start() log.Start {
	if s.time == nil {
		return log.Start{Next: true}
	}
	return log.Start{Time: *s.time}
}

// maxWorkers is as many events as a subscription has in flight.
const maxWorkers = 1000

// Subscribe calls handle with each event: one at a time and in the stream's order, unless there are Workers.
// It returns nil when ctx ends.
//
// If handle fails, the error is logged and it gets the same event again after a pause, until it succeeds:
// no event is overtaken. To give up on an event, return nil. To stop, cancel ctx.
//
// Delivery is at least once. To make an effect happen once, store [Event.ChangeID] with it, and skip an event whose id is stored.
func Subscribe(ctx context.Context, js jetstream.JetStream, sub Subscription, handle func(context.Context, Event) error) error {
	if handle == nil {
		return errors.New("a subscription needs a handler")
	}
	if sub.Workers < 0 || sub.Workers > maxWorkers {
		return fmt.Errorf("a subscription has from 0 to %d workers, not %d", maxWorkers, sub.Workers)
	}
	stream, reader, err := sub.open(js)
	if err != nil {
		return err
	}
	how := jslog.Subscription{Durable: sub.Durable, Start: sub.Start.start(), State: sub.Start == FromState(), Retry: true, Workers: sub.Workers}
	return unlessStopped(ctx, stream.Subscribe(ctx, reader, how, func(ctx context.Context, e *wire.Event) error {
		if e.IsObject() || e.Marker != nil || sub.Health && (e.Checkpoint != nil || e.Heartbeat != nil) {
			return handle(ctx, eventOf(e))
		}
		return nil
	}))
}

// unlessStopped drops an error once ctx has ended, since being told to stop is no failure.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // That is this function's purpose.
	}
	return err
}
