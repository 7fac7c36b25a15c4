// Package check judges a history against the seven guarantees. It imports nothing of
// the bridge: subjects, bodies and digests are read here from the documented format.
//
// Unlike the bridge, it knows that a resourceVersion is an etcd revision, and orders them.
package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Name names a check.
type Name string

// One check for each guarantee.
const (
	Order         Name = "Order"
	Once          Name = "Once"
	NoSilentGap   Name = "NoSilentGap"
	Convergence   Name = "Convergence"
	OneWriter     Name = "OneWriter"
	WholeState    Name = "WholeState"
	NoFalseDelete Name = "NoFalseDelete"
)

// Format fails on a message that cannot be read, and on a recording with a hole.
const Format Name = "Format"

// Delivery fails on a durable subscriber that misses an event, gets one out of order, or gets many twice.
const Delivery Name = "Delivery"

// FalseAlarm fails on a rewound resync that neither a restore nor a stall explains.
const FalseAlarm Name = "FalseAlarm"

// Archived fails on an archive that differs from the stream, outside the holes that it has recorded.
const Archived Name = "Archived"

// Names lists every check.
var Names = []Name{Order, Once, NoSilentGap, Convergence, OneWriter, WholeState, NoFalseDelete, Format, Delivery, FalseAlarm, Archived}

// Violation is one finding.
type Violation struct {
	Check Name
	// Feed is "<source>/<scope>", or empty if the finding is about the stream.
	Feed string
	// Seq is the stream sequence at which it showed.
	Seq  uint64
	What string
}

func (v Violation) String() string {
	return fmt.Sprintf("%s at message %d, %s: %s", v.Check, v.Seq, cmp.Or(v.Feed, "stream"), v.What)
}

// Report is the verdict on a history, and what the history exercised.
type Report struct {
	Violations []Violation
	Coverage   Coverage
}

// Of returns one check's violations.
func (r Report) Of(name Name) []Violation {
	return slices.DeleteFunc(slices.Clone(r.Violations), func(v Violation) bool { return v.Check != name })
}

// findings collects the violations of one feed, or of the stream.
type findings struct {
	feed string
	list []Violation
}

func (f *findings) add(check Name, m *message, format string, args ...any) {
	f.list = append(f.list, Violation{Check: check, Feed: f.feed, Seq: m.Seq, What: fmt.Sprintf(format, args...)})
}

// Run judges a history that ends at rest: no faults, no traffic, and the bridge and the subscribers caught up.
func Run(h *history.History) Report {
	var stream findings
	messages := parse(h, nil, h.Messages, &stream)
	all := judge(h, messages, true)
	tails := lostTails(h, messages, &stream)
	for _, t := range tails {
		all = append(all, t.judge(h, messages)...)
	}
	coverage := cover(h, messages)
	coverage.Archived = checkArchive(h, messages, &stream)
	ledger := newLedger(h, messages, tails)
	for _, s := range h.Subscribers {
		found, uptake := ledger.judge(s)
		all, coverage.Subscribers = append(all, found...), append(coverage.Subscribers, uptake)
	}
	for _, t := range tails {
		coverage.Lost += len(t.lost)
	}
	all = append(all, stream.list...)
	slices.SortStableFunc(all, func(a, b Violation) int { return cmp.Compare(a.Seq, b.Seq) })
	return Report{Violations: all, Coverage: coverage}
}

// judge checks the messages that the stream had held by some moment. Unless it was at rest then, more may have been on the way.
func judge(h *history.History, messages []*message, atRest bool) (all []Violation) {
	var stream findings
	checkWriters(messages, &stream)
	byFeed := feedsOf(messages)
	for _, feed := range h.Feeds {
		found := findings{feed: feed.Source + "/" + feed.Scope()}
		own, eras := byFeed[found.feed], erasOf(h, feed)
		delete(byFeed, found.feed)
		markEras(own, h.Restores)
		checkNumbering(own, retention{h.MaxAge, h.Purges}, &found)
		checkRewinds(own, h, &found)
		checkFinality(own, eras, &found)
		if atRest {
			checkWholeState(own, h.Samples, &found)
		}
		replay(h, feed, eras, own, atRest, &found)
		all = append(all, found.list...)
	}
	for feed, own := range byFeed {
		stream.add(Convergence, own[0], "the config never had the feed %s", feed)
	}
	return append(all, stream.list...)
}

func feedsOf(messages []*message) map[string][]*message {
	byFeed := map[string][]*message{}
	for _, m := range messages {
		if m.kind != heartbeat && m.kind != description {
			byFeed[m.feed] = append(byFeed[m.feed], m)
		}
	}
	return byFeed
}
