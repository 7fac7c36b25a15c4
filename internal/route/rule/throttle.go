package rule

import (
	"maps"
	"slices"
	"time"
)

// Mark is the last event that a throttle let through for a key.
type Mark struct {
	ID string `json:"id"`
	// At is the notice's Stored. By the stream's clock, a backlog or a repeat gets the same answers as it would have got live.
	At time.Time `json:"at"`
	// Earlier has the IDs of the key's earlier events that were let through, and not yet finished when this one was.
	Earlier []string `json:"earlier,omitempty"`
}

// Throttle lets one event through for each key in a time. It is not safe for concurrent use.
type Throttle struct {
	For time.Duration
	// Marks must not be nil. Whoever stores each new one, and loads them all, gets the same answers after a restart.
	Marks map[string]Mark

	// unfinished holds, by key, the IDs of the events that were let through and could still be read again after a crash.
	unfinished map[string][]string
}

// Admit reports whether a notice may be sent, and if so makes it its key's mark. It must see a key's notices in the stream's order.
// A notice that the mark names passes again, since nothing here knows whether it arrived.
func (t *Throttle) Admit(key string, n *Notice) bool {
	last, marked := t.Marks[key]
	switch {
	case marked && (last.ID == n.ID || slices.Contains(last.Earlier, n.ID)):
	case marked && n.Stored.Sub(last.At) < t.For:
		return false
	default:
		t.Marks[key] = Mark{ID: n.ID, At: n.Stored, Earlier: slices.Clone(t.unfinished[key])}
	}
	if t.unfinished == nil {
		t.unfinished = map[string][]string{}
	}
	t.unfinished[key] = append(t.unfinished[key], n.ID)
	return true
}

// Finish notes that an event that was let through needs no place in its key's next mark.
func (t *Throttle) Finish(key, id string) {
	if left := slices.DeleteFunc(t.unfinished[key], func(other string) bool { return other == id }); len(left) > 0 {
		t.unfinished[key] = left
	} else {
		delete(t.unfinished, key)
	}
}

// Forget drops the marks that can hold back no event stored at oldest or later, and returns the time before which they lie.
func (t *Throttle) Forget(oldest time.Time) time.Time {
	before := oldest.Add(-t.For)
	maps.DeleteFunc(t.Marks, func(_ string, m Mark) bool { return m.At.Before(before) })
	return before
}
