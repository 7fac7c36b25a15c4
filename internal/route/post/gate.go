package post

import (
	"sync"
	"time"
)

// gate holds back all requests to a receiver for a while.
type gate struct {
	mu sync.Mutex
	// opens is when the next request may start.
	opens time.Time
}

// enter returns how long a request must wait before it asks again, or zero if it may start. The next may start after an interval.
func (g *gate) enter(interval time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait := time.Until(g.opens); wait > 0 {
		return wait
	}
	g.opens = time.Now().Add(interval)
	return 0
}

// leave starts a pause at an answer. An interval counts from there too, since the receiver may have seen the request only just before.
func (g *gate) leave(pause time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if opens := time.Now().Add(pause); opens.After(g.opens) {
		g.opens = opens
	}
}

// Gates lets routes with a rate share it, if they post to one URL with one token. The zero value is ready, and is safe for concurrent use.
type Gates struct{ byReceiver sync.Map }

func (g *Gates) of(url, token string) *gate {
	shared, _ := g.byReceiver.LoadOrStore([2]string{url, token}, &gate{})
	return shared.(*gate)
}
