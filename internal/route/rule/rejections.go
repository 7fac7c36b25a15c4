package rule

import (
	"time"

	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// triesIfProven is how often an event is rejected before it is set aside, if the receiver accepts others meanwhile.
	triesIfProven = 3
	// triesIfAlone is the same when no other event shows that the receiver works. The extra time lets a run show itself.
	triesIfAlone = 5
	// RunLength is how many events must be rejected with no success between them for the fault to be the route's.
	RunLength = 5
	// maxSuspects bounds the memory for objects that were rejected and never came again.
	maxSuspects = 10_000
)

// Rejections tells a bad event from a bad route, such as one with a wrong key: a receiver answers 400 to both.
// A bad event is set aside, and a bad route waits. It is not safe for concurrent use.
type Rejections struct {
	// SetAside counts the events that were set aside since the last success with no proof that the fault was theirs.
	// It is stored, so that each restart does not set a few more aside.
	SetAside int

	// accepted is when the newest request that succeeded began.
	accepted time.Time
	// run holds the IDs of up to RunLength events that were rejected since then, and are still being tried.
	run map[string]bool
	// suspects holds, for each object, its first rejection since its own last success.
	suspects map[wire.Key]time.Time
}

// Limit returns after how many rejections an event is set aside, or zero if it must wait. read is when the route read it.
// Ask before the request: a receiver may be repaired while that is in flight.
func (r *Rejections) Limit(n *Notice, read time.Time) int {
	switch first, suspect := r.suspects[n.Key]; {
	case suspect && r.AcceptedSince(first) && r.AcceptedSince(read):
		return triesIfProven
	case r.InRun():
		return 0
	}
	return triesIfAlone
}

// InRun reports whether so many events were rejected since the last success that the fault is the route's.
func (r *Rejections) InRun() bool { return r.SetAside+len(r.run) >= RunLength }

// AcceptedSince reports whether a request that began after a time has succeeded.
func (r *Rejections) AcceptedSince(t time.Time) bool { return r.accepted.After(t) }

// Accepted notes the success of a request that began at a time.
func (r *Rejections) Accepted(n *Notice, began time.Time) {
	if began.After(r.accepted) {
		r.accepted = began
	}
	r.SetAside, r.run = 0, nil
	delete(r.suspects, n.Key)
}

// Rejected notes a rejection that arrived at a time.
func (r *Rejections) Rejected(n *Notice, at time.Time) {
	if r.suspects == nil || len(r.suspects) > maxSuspects {
		r.suspects = map[wire.Key]time.Time{}
	}
	if _, known := r.suspects[n.Key]; !known {
		r.suspects[n.Key] = at
	}
	if r.run == nil {
		r.run = map[string]bool{}
	}
	if len(r.run) < RunLength {
		r.run[n.ID] = true
	}
}

// WasSetAside notes that an event was set aside at a limit from [Rejections.Limit], or at zero because a later one of its object was accepted.
func (r *Rejections) WasSetAside(n *Notice, limit int) {
	delete(r.run, n.ID)
	if limit == triesIfAlone {
		r.SetAside++
	}
}
