package sources

import (
	"context"
	"sync"
	"time"
)

const (
	pagesAtOnce = 6
	// slotIdleTimeout is how long a silent server may keep a slot, so that one that hangs holds up no other feed.
	slotIdleTimeout = 2 * time.Second
)

// slots bound the list requests that are under way, across all feeds.
type slots chan struct{}

type slot struct {
	free func()
	idle *time.Timer
}

func (s slots) acquire(ctx context.Context) (slot, error) {
	select {
	case s <- struct{}{}:
		free := sync.OnceFunc(func() { <-s })
		return slot{free: free, idle: time.AfterFunc(slotIdleTimeout, free)}, nil
	case <-ctx.Done():
		return slot{}, ctx.Err()
	}
}

// during keeps the slot while work waits for the pipeline, however long that takes.
func (s slot) during(work func() error) error {
	s.idle.Stop()
	defer s.idle.Reset(slotIdleTimeout)
	return work()
}

func (s slot) release() {
	s.idle.Stop()
	s.free()
}
