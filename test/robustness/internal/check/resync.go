package check

import (
	"math"
	"slices"
	"strconv"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// listing is one resync, finished or not.
type listing struct {
	begin *message
	// end is nil if the resync was interrupted.
	end *message
	// earliest and latest bound the list's revision. Only an end marker tells it exactly.
	earliest, latest int64
}

func (l listing) because(reasons ...string) bool {
	return slices.Contains(reasons, l.begin.data.Reason)
}

// resync judges the messages from a begin marker to its end, or to where it broke off.
func (r *reader) resync(messages []*message) {
	last := messages[len(messages)-1]
	l := listing{begin: messages[0], earliest: r.cursor, latest: last.Horizon}
	for _, m := range messages {
		if m.kind.puts() {
			l.earliest = max(l.earliest, m.revision)
		}
	}
	if last.kind == end {
		l.end = last
		if !l.because("closed") {
			l.earliest, l.latest = last.revision, last.revision
		}
	}
	if l.earliest < r.cursor {
		r.add(Order, last, "a list at revision %d follows revision %d", l.earliest, r.cursor)
	}
	r.begin(l)
	for _, m := range messages {
		switch {
		case m.kind.puts():
			r.listed(l, m)
			r.fold(m)
		case m.kind.removes():
			r.unlisted(l, m)
			r.fold(m)
		}
	}
	r.cursor = l.earliest
	if l.end != nil {
		r.end(l)
	}
}

func (r *reader) begin(l listing) {
	m := l.begin
	if m.data.Mode != "full" && !l.because("expired", "requested", "interval") {
		r.add(Convergence, m, "a %s resync must be full", m.data.Reason)
	}
	if m.data.Mode == "full" {
		r.floor = m.sequence
	}
	switch old := r.unfinished; {
	case old == nil:
		r.skipped = r.firstOwed()
	case old.data.Reason == "config" && !l.because("config", "closed"):
		r.add(NoFalseDelete, m, "a %s resync replaces a config resync, so releases could become deletes", m.data.Reason)
	case old.data.Mode == "full" && m.data.Mode != "full":
		r.add(Convergence, m, "a diff resync replaces a full one")
	}
	r.unfinished = m
}

// firstOwed returns the next change that calls for an event, or nil.
func (r *reader) firstOwed() *history.Change {
	for _, c := range between(r.truth.changes, r.cursor, math.MaxInt64) {
		if r.view.owes(r.held[keyOf(c)], c) != "" {
			return c
		}
	}
	return nil
}

// listed judges a put inside a resync.
func (r *reader) listed(l listing, m *message) {
	c, held := r.truth.at(m.key(), l.earliest), r.held[m.key()]
	switch {
	case held != nil && m.revision < held.revision && !r.undone(held):
		r.add(Order, m, "%s follows revision %d of the same name", m, held.revision)
		return
	case !r.view.holds(c) || c.Revision != m.revision || c.UID != m.data.Ref.UID:
		r.add(Convergence, m, "%s is not in a list at revision %d", m, l.earliest)
		return
	case held != nil && held.data.Ref.UID != c.UID && !r.loss.took(held, m):
		r.add(NoSilentGap, m, "%s has a new UID, and the old one was not removed", m)
	case held != nil && held.Seq > l.begin.Seq:
		r.add(Once, m, "%s stands twice in one resync", m)
	}
	r.checkBody(m, c)

	owed := r.view.owes(held, c)
	news := r.mayBeNew && l.because("initial") && m.kind != snapshot
	if owed == "" || l.because("initial", "stream-loss", "config") && !news {
		owed = snapshot
	}
	switch {
	case owed == snapshot && (m.kind != snapshot || l.begin.data.Mode != "full"):
		r.add(Once, m, "%s is no news in a %s %s resync", m, l.begin.data.Mode, l.begin.data.Reason)
	case owed != m.kind:
		r.add(NoSilentGap, m, "%s should be %s", m, owed)
	case owed != snapshot && !m.data.Inferred:
		r.add(Order, m, "%s is a watch event inside a resync", m)
	}
}

// unlisted judges a removal inside a resync.
func (r *reader) unlisted(l listing, m *message) {
	held, uid := r.held[m.key()], m.data.Ref.UID
	if m.kind == deleted {
		r.checkGone(m)
	}
	if held == nil || held.data.Ref.UID != uid {
		r.add(Once, m, "%s, which the feed does not hold", m)
		return
	}
	r.checkLastForm(m, m.data.Object, "object")
	left := func(c *history.Change) bool { return c == nil || c.UID != uid || !r.view.holds(c) }
	switch {
	case !left(r.truth.at(m.key(), l.earliest)) && !slices.ContainsFunc(between(r.truth.byKey[m.key()], l.earliest, l.latest), left):
		r.add(Convergence, m, "%s, which the list has", m)
	case l.because("config", "closed"):
		if m.kind == deleted {
			r.add(NoFalseDelete, m, "%s in a %s resync", m, l.begin.data.Reason)
		} else if m.data.Reason != l.begin.data.Reason {
			r.add(Convergence, m, "%s gives the reason %q in a %s resync", m, m.data.Reason, l.begin.data.Reason)
		}
	case !m.data.Inferred:
		r.add(Order, m, "%s is a watch event inside a resync", m)
	case m.kind == released && r.truth.goneBy(uid, l.earliest):
		r.add(NoSilentGap, m, "%s should be %s", m, deleted)
	}
}

func (r *reader) end(l listing) {
	m, opened := l.end, l.begin.data
	if m.data.Resync != opened.Resync || m.data.Reason != opened.Reason || m.data.Mode != opened.Mode {
		r.add(Convergence, m, "the end marker does not match the begin at message %d", l.begin.Seq)
	}
	if m.data.Floor != r.floor {
		r.add(Convergence, m, "the floor is %s, but the latest full resync began at %s", m.data.Floor, r.floor)
	}
	if c := r.skipped; !m.data.Gap && c != nil && c.Revision <= l.earliest {
		r.add(NoSilentGap, m, "gap is false, but no watch event told of %s at revision %d", keyOf(c), c.Revision)
	}
	if r.restored && !m.data.Gap && !l.because("closed") {
		r.add(NoSilentGap, m, "gap is false, but etcd was restored")
	}
	for k, held := range r.held {
		if held.sequence >= m.data.Floor {
			continue
		}
		// The floor is for what the stream has lost. All else needs an event, or a reader of changes misses it.
		if !r.loss.took(held, m) {
			r.add(Convergence, m, "only the floor removes %s", held)
		}
		r.drop(k)
	}
	r.checkState(m, l.earliest, "after the resync")
	r.checkSummary(m, strconv.Itoa(m.data.Count), m.data.Digest)
	r.checkHeaders(m)
	r.unfinished, r.mayBeNew, r.restored = nil, false, false
}
