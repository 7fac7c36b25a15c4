package attribution

import (
	"slices"
	"time"

	"k8s.io/utils/lru"

	"github.com/kubewake/kubewake/event"
)

const (
	// reviewTTL is the API server's request timeout.
	reviewTTL = time.Minute
	// maxHeldBytes bounds the reviews, of which each counts heldOverhead beside its user.
	maxHeldBytes, heldOverhead = 24 << 20, 400
	// maxEndings bounds the terminating objects whose deleter is remembered.
	maxEndings = 20_000
)

// outcome is the value of a metric's label.
type outcome string

const (
	named outcome = "named"
	// noReview means that none fits, ambiguous that those of two users do, and inDoubt that the right one may have been lost.
	noReview  outcome = "no_review"
	ambiguous outcome = "ambiguous"
	inDoubt   outcome = "in_doubt"
)

// held is a review that has not expired.
type held struct {
	review
	at   time.Time
	size int
	// led is the version that a binding or an eviction has led to.
	led string
	// rivalled says that another user's review of the same version has been dropped, which may have been the right one.
	rivalled bool
}

// verdict is who made a change, or why that is not known.
type verdict struct {
	user    *event.User
	outcome outcome
}

// joiner decides who made a change. It does no I/O, reads no clock, and is not safe for concurrent use.
type joiner struct {
	byObject map[string][]*held
	// queue has the oldest review first.
	queue []*held
	bytes int
	// endings has, by UID, the verdict on who asked for a terminating object's deletion.
	endings *lru.Cache
}

func newJoiner() *joiner {
	return &joiner{byObject: map[string][]*held{}, endings: lru.New(maxEndings)}
}

func (j *joiner) add(now time.Time, r review) {
	h := &held{review: r, at: now, size: heldOverhead + len(r.User.Name)}
	for _, group := range r.User.Groups {
		h.size += len(group) + 16
	}
	j.byObject[r.Object], j.queue, j.bytes = append(j.byObject[r.Object], h), append(j.queue, h), j.bytes+h.size
	j.expire(now)
}

func (j *joiner) expire(now time.Time) {
	for len(j.queue) > 0 && (j.bytes > maxHeldBytes || now.Sub(j.queue[0].at) > reviewTTL) {
		oldest := j.queue[0]
		j.queue[0], j.queue, j.bytes = nil, j.queue[1:], j.bytes-oldest.size
		rest := slices.Delete(j.byObject[oldest.Object], 0, 1)
		// A review that came long after the dropped one is for a version that outlived it.
		for _, r := range rest {
			if r.at.Sub(oldest.at) > reviewTTL/2 {
				break
			}
			r.rivalled = r.rivalled || r.From == oldest.From && r.User.Name != oldest.User.Name
		}
		if j.byObject[oldest.Object] = rest; len(rest) == 0 {
			delete(j.byObject, oldest.Object)
		}
	}
}

// knows reports whether anything could name the user of an object's change.
func (j *joiner) knows(c Change) bool {
	_, ending := j.endings.Get(c.Ref.UID)
	return j.byObject[c.Ref.UID] != nil || ending && c.Deleted || isPod(c.Ref) && j.byObject[podKey(c.Ref.Namespace, c.Ref.Name)] != nil
}

// judge names the user of a change. No review has been lost from the time in sure on.
func (j *joiner) judge(now, sure time.Time, f *facts, previous string) verdict {
	if v, ok := j.endings.Get(f.uid); ok && f.deleted {
		known, _ := v.(verdict)
		return known
	}
	fitting := j.fitting(f.uid, f, previous)
	// An update cannot bind or evict, so if one has the very content of the change, no binding or eviction made that.
	if f.left || !slices.ContainsFunc(fitting, func(r *held) bool { return r.Action == writes }) {
		fitting = append(fitting, j.fitting(f.pod, f, previous)...)
	}
	v := decide(fitting, sure)
	if f.left && f.unreviewed {
		v = verdict{outcome: noReview}
	}
	for _, r := range fitting {
		switch {
		case f.left || f.deleted:
		case r.Action == deletes:
			j.endings.Add(f.uid, v)
		case r.Action == evicts && r.led == "" && !f.terminating:
			// The API server goes on to delete the pod, with no further review.
			j.add(now, review{Object: f.uid, Action: deletes, From: f.version, User: r.User})
			j.queue[len(j.queue)-1].rivalled = v.outcome == inDoubt
		}
		if r.Action == binds || r.Action == evicts {
			r.led = f.version
		}
	}
	return v
}

func (j *joiner) fitting(object string, f *facts, previous string) (fitting []*held) {
	for _, r := range j.byObject[object] {
		if f.fits(r, previous) {
			fitting = append(fitting, r)
		}
	}
	return fitting
}

func decide(fitting []*held, sure time.Time) verdict {
	if len(fitting) == 0 {
		return verdict{outcome: noReview}
	}
	last := fitting[len(fitting)-1]
	for _, r := range fitting {
		// Only one request can have made a UID.
		creates := r.Action == writes && r.From == ""
		if r.User.Name != last.User.Name {
			return verdict{outcome: ambiguous}
		} else if !creates && (r.rivalled || r == last && r.at.Before(sure)) {
			return verdict{outcome: inDoubt}
		}
	}
	return verdict{&last.User, named}
}
