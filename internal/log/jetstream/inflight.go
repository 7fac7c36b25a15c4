package jetstream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// renewEvery is how often a program tells the server that it is still at work.
	renewEvery = time.Second
	// gatherPause is the wait before it looks again for what a crashed program held.
	gatherPause = 200 * time.Millisecond
	// gatherTimeout outlasts the ack wait of any durable, also of one that has just been migrated.
	gatherTimeout = 15 * time.Second
)

// inFlight has the messages of a durable that were delivered to this program and not yet acknowledged, and keeps
// the server from sending them elsewhere. Errors of acknowledgements are ignored: a lost one only brings a message again.
type inFlight struct {
	cursor *cursor
	// lock is nil if the stream has no room for one.
	lock *lock

	mu   sync.Mutex
	held map[uint64]wire.Message // by offset
	// gathering is set while earlier messages than those held may be with a program that crashed.
	gathering bool
	// safeUntil is the earliest time at which the server may give a held message to another program.
	safeUntil time.Time
}

func redelivered(msg wire.Message) bool {
	meta, err := msg.Metadata()
	return err == nil && meta.NumDelivered > 1
}

// take holds a batch, and returns those of its messages that were not held already.
func (h *inFlight) take(batch []wire.Message) []wire.Message {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(batch, func(msg wire.Message) bool {
		_, again := h.held[msg.Offset]
		h.held[msg.Offset] = msg
		return again
	})
}

func (h *inFlight) ack(msg wire.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.held, msg.Offset)
	_ = msg.Ack()
}

func (h *inFlight) inOrder() []wire.Message {
	return slices.SortedFunc(maps.Values(h.held), func(a, b wire.Message) int { return cmp.Compare(a.Offset, b.Offset) })
}

func (h *inFlight) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// gather waits until this program holds every message that is unacknowledged, and returns them in order.
// The server sends a crashed program's messages again only after a while, and later ones meanwhile.
func (h *inFlight) gather(ctx context.Context) (gathered []wire.Message, _ error) {
	c, info := h.cursor, h.cursor.info
	h.locked(func() { h.gathering = true })
	for began := time.Now(); info.NumAckPending > len(gathered); {
		if time.Since(began) > gatherTimeout {
			return nil, fmt.Errorf("%w: another program holds earlier events of the durable", log.ErrLost)
		}
		c.limit = info.NumAckPending - len(gathered)
		batch, err := c.Next(ctx)
		onlyLater := c.expected == 0 && !slices.ContainsFunc(batch, redelivered)
		gathered = append(gathered, h.take(batch)...)
		if err != nil {
			return nil, err
		}
		if onlyLater && !wait.Sleep(ctx, gatherPause) {
			return nil, ctx.Err()
		}
		if info, err = c.refresh(ctx); err != nil {
			return nil, err
		}
	}
	c.limit, c.exclusive, c.delivered = 0, true, info.Delivered.Consumer
	h.locked(func() { h.gathering, gathered = false, h.inOrder() })
	return gathered, nil
}

// keep renews the held messages and the lock until ctx ends, or the server may have given them away.
func (h *inFlight) keep(ctx context.Context) error {
	// slow is the newest offset that was held at the last round. What is above it came since, and needs no renewal yet.
	var slow uint64
	for wait.Sleep(ctx, renewEvery) {
		began := time.Now()
		if err := h.safe(); err != nil {
			return err
		}
		h.locked(func() {
			held := h.inOrder()
			// All or none, and in order, so that after a crash they come again in order.
			renew := len(held) > 0 && held[0].Offset <= slow
			for _, msg := range held {
				slow = max(slow, msg.Offset)
				if renew {
					_ = msg.InProgress()
				}
			}
		})
		if err := h.confirm(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("%w: cannot renew the durable's lock: %w", log.ErrLost, err)
		}
		h.locked(func() { h.safeUntil = began.Add(ackWait - renewEvery) })
	}
	return nil
}

// confirm makes a round trip, which also shows that what was sent before has arrived.
func (h *inFlight) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ackWait-2*renewEvery)
	defer cancel()
	if h.lock != nil {
		return h.lock.renew(ctx)
	}
	return h.cursor.stream.JS.Conn().FlushWithContext(ctx)
}

// safe fails once another program may have been given what this one holds, as after a freeze.
func (h *inFlight) safe() (err error) {
	h.locked(func() {
		if time.Now().After(h.safeUntil) {
			err = fmt.Errorf("%w: the durable's lock has expired", log.ErrLost)
		}
	})
	return err
}

// release gives back what is held, and the lock. All of it only spares the next program a wait.
func (h *inFlight) release(ctx context.Context) {
	stillOwn := h.safe() == nil
	h.take(h.cursor.unread())
	for _, msg := range h.inOrder() {
		// What is given back comes first, so it must not be later than what another program may hold.
		if stillOwn && (!h.gathering && !h.cursor.interleaved || redelivered(msg)) {
			_ = msg.Nak()
		}
	}
	if h.lock != nil && stillOwn {
		h.lock.release(ctx)
	}
	_ = h.cursor.stream.JS.Conn().FlushTimeout(time.Second)
}
