package rule

import (
	"maps"
	"time"
)

// Mark is the last event that a throttle let through for a key.
type Mark struct {
	ID string `json:"id"`
	// At is the notice's Stored. By the stream's clock, a backlog or a repeat gets the same answers as it would have got live.
	At time.Time `json:"at"`
}

// Throttle lets one event through for each key in a time. It is not safe for concurrent use.
type Throttle struct {
	For time.Duration
	// Marks must not be nil. Whoever stores each new one, and loads them all, gets the same answers after a restart.
	Marks map[string]Mark
}

// Admit reports whether a notice may be sent, and if so makes it its key's mark.
// The notice that is the mark passes again, since nothing here knows whether it arrived.
func (t *Throttle) Admit(key string, n *Notice) bool {
	last, marked := t.Marks[key]
	switch {
	case marked && last.ID == n.ID:
		return true
	case marked && n.Stored.Sub(last.At) < t.For:
		return false
	}
	t.Marks[key] = Mark{ID: n.ID, At: n.Stored}
	return true
}

// Forget drops the marks that can hold back no event stored at oldest or later, and returns the time before which they lie.
func (t *Throttle) Forget(oldest time.Time) time.Time {
	before := oldest.Add(-t.For)
	maps.DeleteFunc(t.Marks, func(_ string, m Mark) bool { return m.At.Before(before) })
	return before
}
