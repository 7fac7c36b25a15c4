package post

import (
	"sync"
	"time"
)

// gate holds back all requests to a receiver for a while.
type gate struct {
	// pace is the least time between an answer and the next request.
	pace time.Duration

	mu sync.Mutex
	// opens is when the next request may start.
	opens time.Time
}

// enter returns how long a request must wait before it asks again, or zero if it may start.
func (g *gate) enter() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait := time.Until(g.opens); wait > 0 {
		return wait
	}
	g.opens = time.Now().Add(g.pace)
	return 0
}

// leave notes an answer, which may have asked for a pause.
func (g *gate) leave(pause time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if opens := time.Now().Add(max(pause, g.pace)); opens.After(g.opens) {
		g.opens = opens
	}
}

// Gates lets routes that post to one Slack webhook share its rate. The zero value is ready, and is safe for concurrent use.
type Gates struct{ byURL sync.Map }

func (g *Gates) slack(url string) *gate {
	shared, _ := g.byURL.LoadOrStore(url, &gate{pace: slackPace})
	return shared.(*gate)
}
