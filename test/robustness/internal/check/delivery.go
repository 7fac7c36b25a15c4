package check

import (
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// maxLag is how long an event may have waited for a subscriber, if a purge is to excuse its absence.
const maxLag = 45 * time.Second

// Uptake counts what a subscriber got.
type Uptake struct {
	Name            string
	Events, Repeats int
	// Purged counts the events that left the stream before it had read them.
	Purged int
}

// Ledger has every object event and marker that the stream ever held, in the order in which they were stored.
type Ledger struct {
	entries []entry
	// byFeed has each feed's entries. Their sequences grow.
	byFeed map[string][]entry
	purges []history.Purge
}

type entry struct {
	*message
	index int
	// lost is set if a rollback took it, so that a subscriber may or may not have had it.
	lost bool
	// breaks counts the times before it at which the stream may have lost messages that were never recorded.
	breaks int
}

// NewLedger reads a history's messages.
func NewLedger(h *history.History) *Ledger {
	messages := parse(h, nil, h.Messages, &findings{})
	return newLedger(h, messages, lostTails(h, messages, &findings{}))
}

func newLedger(h *history.History, messages []*message, tails []tail) *Ledger {
	l, breaks := &Ledger{byFeed: map[string][]entry{}, purges: h.Purges}, 0
	add := func(m *message, lost bool) {
		if m.kind.numbered() {
			e := entry{m, len(l.entries), lost, breaks}
			l.entries, l.byFeed[m.feed] = append(l.entries, e), append(l.byFeed[m.feed], e)
		}
	}
	for i, m := range messages {
		for ; len(tails) > 0 && tails[0].kept == i; tails, breaks = tails[1:], breaks+1 {
			for _, lost := range tails[0].lost {
				add(lost, true)
			}
		}
		if slices.ContainsFunc(h.Purges, func(p history.Purge) bool { return p.Recreated && p.Below == m.Seq }) {
			breaks++
		}
		add(m, false)
	}
	return l
}

// Complete reports whether a subscriber has had every event that it is owed.
func (l *Ledger) Complete(s history.Subscriber) bool {
	found, _ := l.judge(s)
	return !slices.ContainsFunc(found, func(v Violation) bool { return strings.HasSuffix(v.What, neverCame) })
}

const neverCame = "never came"

func owed(s history.Subscriber, m *message) bool {
	source, _, _ := strings.Cut(m.feed, "/")
	return (s.Types == nil || slices.Contains(s.Types, string(m.kind))) && (s.Sources == nil || slices.Contains(s.Sources, source))
}

// lane names the events among which a subscriber's order holds.
func lane(s history.Subscriber, m *message) string {
	if s.ByObject {
		return m.Subject
	}
	return ""
}

// judge holds a subscriber to getting each event, for the first time in order, and few of them twice.
func (l *Ledger) judge(s history.Subscriber) ([]Violation, Uptake) {
	found, uptake := findings{feed: s.Name}, Uptake{Name: s.Name}
	// got has the time at which each entry first came. The others have the newest entry so far of each lane and feed.
	got := map[int]time.Time{}
	inLane, inFeed, markers := map[string]entry{}, map[string]entry{}, map[string]entry{}
	for _, receipt := range s.Receipts {
		e, known := l.find(receipt, &found)
		if !known {
			continue
		}
		if _, again := got[e.index]; again {
			uptake.Repeats++
			continue
		}
		got[e.index] = receipt.At
		uptake.Events++
		if !owed(s, e.message) {
			found.add(Delivery, e.message, "%s of %s was not asked for", e.kind, e.feed)
		}
		ahead := []entry{inLane[lane(s, e.message)], markers[e.feed]}
		if e.kind == begin || e.kind == end {
			ahead, markers[e.feed] = append(ahead, inFeed[e.feed]), e
		}
		if i := slices.IndexFunc(ahead, func(other entry) bool { return other.index > e.index }); i >= 0 {
			found.add(Delivery, e.message, "%s in %s was overtaken by message %d", e, e.feed, ahead[i].Seq)
			continue
		}
		inLane[lane(s, e.message)] = e
		if e.index >= inFeed[e.feed].index {
			inFeed[e.feed] = e
		}
	}
	uptake.Purged = l.checkMissing(s, got, &found)
	if uptake.Repeats > 100+uptake.Events/20 {
		found.add(Delivery, &message{Message: &history.Message{}}, "%d repeats among %d events", uptake.Repeats, uptake.Events)
	}
	return found.list, uptake
}

// find returns a receipt's entry. There may be none only where the recording can lack messages: at a break, and at its end.
func (l *Ledger) find(receipt history.Receipt, found *findings) (entry, bool) {
	_, name, _ := strings.Cut(strings.TrimPrefix(receipt.Source, "/"), "/")
	feed := l.byFeed[name]
	i, known := slices.BinarySearchFunc(feed, receipt.Sequence, func(e entry, sequence string) int { return strings.Compare(e.sequence, sequence) })
	if known {
		return feed[i], true
	}
	if i == 0 || i < len(feed) && feed[i-1].breaks == feed[i].breaks {
		found.add(Delivery, &message{Message: &history.Message{}}, "the stream never had %s of %s", receipt.Sequence, receipt.Source)
	}
	return entry{}, false
}

// checkMissing reports the events that never came, and counts those that a purge took first.
func (l *Ledger) checkMissing(s history.Subscriber, got map[int]time.Time, found *findings) (purged int) {
	// passed has the time at which each lane had got beyond the entry at hand.
	passed := map[string]time.Time{}
	for _, e := range slices.Backward(l.entries) {
		if at, ok := got[e.index]; ok {
			passed[lane(s, e.message)] = at
			continue
		}
		if e.lost || e.Seq <= s.After || !owed(s, e.message) {
			continue
		}
		at := passed[lane(s, e.message)]
		if slices.ContainsFunc(l.purges, func(p history.Purge) bool {
			return e.Seq < p.Below && p.At.Sub(e.Stored) < maxLag && (at.IsZero() || at.After(p.At))
		}) {
			purged++
		} else {
			found.add(Delivery, e.message, "%s in %s %s", e, e.feed, neverCame)
		}
	}
	return purged
}
