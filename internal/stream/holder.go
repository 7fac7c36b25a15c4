package stream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// keepEvery is how often a holder tells the server that it is still at work.
	keepEvery = time.Second
	// gatherPause is the wait before a holder looks again for what a crashed program held.
	gatherPause = 200 * time.Millisecond
)

// holder has the messages of a durable that were delivered to this program and not yet acknowledged, and keeps
// the server from sending them elsewhere. Errors of acknowledgements are ignored: a lost one only brings a message again.
type holder struct {
	cursor *Cursor
	// turn is nil if the durable has one message in flight, or if the stream has no room for a turn.
	turn *turn

	mu   sync.Mutex
	held map[uint64]Message // by place
	// gathering is set while earlier messages than those held may be with a program that crashed.
	gathering bool
	// safeUntil is the earliest time at which the server may give a held message to another program.
	safeUntil time.Time
}

func newHolder(cursor *Cursor, turn *turn) *holder {
	return &holder{cursor: cursor, turn: turn, held: map[uint64]Message{}, safeUntil: time.Now().Add(windowAckWait)}
}

// take holds a batch, and returns those of its messages that were not held already.
func (h *holder) take(batch []Message) []Message {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(batch, func(msg Message) bool {
		_, again := h.held[msg.Place]
		h.held[msg.Place] = msg
		return again
	})
}

func (h *holder) ack(msg Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.held, msg.Place)
	_ = msg.Ack()
}

func (h *holder) inOrder() []Message {
	return slices.SortedFunc(maps.Values(h.held), func(a, b Message) int { return cmp.Compare(a.Place, b.Place) })
}

func (h *holder) locked(do func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	do()
}

// gather waits until this program holds every message that is unacknowledged, and returns them in order.
// The server sends a crashed program's messages again only after a while, and later ones meanwhile.
func (h *holder) gather(ctx context.Context) (gathered []Message, _ error) {
	c, info := h.cursor, h.cursor.Info
	if !c.windowed() && info.NumAckPending <= 1 {
		return nil, nil
	}
	h.locked(func() { h.gathering = true })
	for began := time.Now(); info.NumAckPending > len(gathered); {
		if time.Since(began) > singleAckWait+windowAckWait {
			return nil, fmt.Errorf("%w: another program holds earlier events of the durable", ErrLost)
		}
		c.limit = info.NumAckPending - len(gathered)
		batch, err := c.Next(ctx)
		onlyLater := c.owed == 0 && !slices.ContainsFunc(batch, func(msg Message) bool { return msg.redelivered })
		gathered = append(gathered, h.take(batch)...)
		if err != nil {
			return nil, err
		}
		if onlyLater && !sleep(ctx, gatherPause) {
			return nil, ctx.Err()
		}
		if info, err = c.info(ctx); err != nil {
			return nil, err
		}
	}
	c.limit, c.exclusive, c.delivered = 0, c.windowed(), info.Delivered.Consumer
	h.locked(func() { h.gathering, gathered = false, h.inOrder() })
	return gathered, nil
}

// keep renews the held messages and the turn until ctx ends, or the server may have given them away.
func (h *holder) keep(ctx context.Context) error {
	// slow is the newest place that was held at the last round. What is above it came since, and needs no renewal yet.
	var slow uint64
	for sleep(ctx, keepEvery) {
		began := time.Now()
		if err := h.safe(); err != nil {
			return err
		}
		h.locked(func() {
			held := h.inOrder()
			// All or none, and in order, so that after a crash they come again in order.
			renew := len(held) > 0 && held[0].Place <= slow
			for _, msg := range held {
				slow = max(slow, msg.Place)
				if renew {
					_ = msg.InProgress()
				}
			}
		})
		if err := h.confirm(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("%w: cannot keep the durable's turn: %w", ErrLost, err)
		}
		h.locked(func() { h.safeUntil = began.Add(windowAckWait - keepEvery) })
	}
	return nil
}

// confirm makes a round trip, which also shows that what was sent before has arrived.
func (h *holder) confirm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, windowAckWait-2*keepEvery)
	defer cancel()
	switch {
	case h.turn != nil:
		return h.turn.renew(ctx)
	case h.cursor.windowed():
		return h.cursor.stream.JS.Conn().FlushWithContext(ctx)
	}
	return nil
}

// safe fails once another program may have been given what this one holds, as after a freeze.
// With one message in flight that costs one repeat, and nothing needs to stop.
func (h *holder) safe() (err error) {
	h.locked(func() {
		if h.cursor.windowed() && time.Now().After(h.safeUntil) {
			err = fmt.Errorf("%w: the durable's turn has run out", ErrLost)
		}
	})
	return err
}

// release gives back what is held, and the turn. All of it only spares the next program a wait.
func (h *holder) release(ctx context.Context) {
	stillOwn := h.safe() == nil
	h.take(h.cursor.unread())
	for _, msg := range h.inOrder() {
		// What is given back comes first, so it must not be later than what another program may hold.
		if stillOwn && (!h.gathering && !h.cursor.interleaved || msg.redelivered) {
			_ = msg.Nak()
		}
	}
	if h.turn != nil && stillOwn {
		h.turn.release(ctx)
	}
	_ = h.cursor.stream.JS.Conn().FlushTimeout(time.Second)
}
