package route

import (
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/route/store"
)

// condition is all that a process knows of how one route does.
type condition struct {
	// placed is set once the route has found its stream and, unless it keeps a table, its identity.
	placed   bool
	identity store.Identity
	// problem is why the last session ended, until a later one has shown that it works.
	problem      string
	problemSince time.Time
	warning      string

	// locks is one while this process holds the route's lock, and so delivers, and else zero.
	locks int
	// progress is stale without the lock.
	progress store.Progress

	// backlog and aside are as of the last report.
	backlog, aside uint64
	// The rest count from the route's start in this process.
	sent, throttled, setAside, failures, whenErrors, behind uint64
}

// failingSince is when the route's trouble began, or zero if it has none.
func (c condition) failingSince() time.Time {
	if c.problem == "" && c.locks > 0 {
		return c.progress.FailingSince
	}
	return c.problemSince
}

// health guards a condition.
type health struct {
	mu  sync.Mutex
	now condition
}

func (h *health) update(change func(*condition)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.now)
}

func (h *health) snapshot() (c condition) {
	h.update(func(now *condition) { c = *now })
	return c
}

// setProblem records why a session ended, or with nil that one works. It reports whether that is news.
func (h *health) setProblem(err error) (news bool) {
	h.update(func(c *condition) {
		if err == nil {
			c.problem, c.problemSince = "", time.Time{}
			return
		}
		if c.problem == "" {
			c.problemSince = time.Now()
		}
		news, c.problem = c.problem != err.Error(), err.Error()
		c.failures++
	})
	return news
}

// acquired takes over what the lock's last holder has left. Its error is no longer known to hold.
func (h *health) acquired(last store.Progress) (end func()) {
	h.update(func(c *condition) {
		c.locks++
		if last.LastSuccess.Before(c.progress.LastSuccess) {
			last = c.progress // Its own newest report has not been stored.
		}
		c.progress = store.Progress{LastSuccess: last.LastSuccess, Behind: last.Behind, SetAsideInARow: last.SetAsideInARow}
	})
	return func() { h.update(func(c *condition) { c.locks-- }) }
}
