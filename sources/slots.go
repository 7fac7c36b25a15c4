package sources

import (
	"context"
	"sync"
	"time"
)

const (
	pagesAtOnce = 6
	// slotPatience is how long a silent server may keep a slot, so that one that hangs holds up no other feed.
	slotPatience = 2 * time.Second
)

// slots bound the list requests that are under way, across all feeds.
type slots chan struct{}

type slot struct {
	free     func()
	patience *time.Timer
}

func (s slots) acquire(ctx context.Context) (slot, error) {
	select {
	case s <- struct{}{}:
		free := sync.OnceFunc(func() { <-s })
		return slot{free: free, patience: time.AfterFunc(slotPatience, free)}, nil
	case <-ctx.Done():
		return slot{}, ctx.Err()
	}
}

// during keeps the slot while work waits for the pipeline, however long that takes.
func (s slot) during(work func() error) error {
	s.patience.Stop()
	defer s.patience.Reset(slotPatience)
	return work()
}

func (s slot) release() {
	s.patience.Stop()
	s.free()
}
