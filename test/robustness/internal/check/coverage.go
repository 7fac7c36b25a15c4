package check

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// Coverage says what a history exercised. A clean verdict is worth no more than this.
type Coverage struct {
	// Archived counts the messages that the archive has.
	Archived                           int
	Changes, Messages, Epochs, Samples int
	// Watched counts the object events that came from a watch.
	Watched int
	// Checks counts the self-checks that found no difference.
	Checks int
	// Types counts messages by type, with inferred events apart.
	Types map[string]int
	// Resyncs counts finished resyncs by reason, and Interrupted those that never ended.
	Resyncs     map[string]int
	Interrupted int
	// Faults counts faults by kind, and MidResync those of them that struck
	// after a begin marker was stored and before its end marker was.
	Faults, MidResync map[string]int
	// Lost counts the messages that rollbacks took, and Undone the changes that restores did.
	Lost, Undone int
	Subscribers  []Uptake
}

func cover(h *history.History, messages []*message) Coverage {
	c := Coverage{
		Changes: len(h.Changes), Messages: len(h.Messages), Samples: len(h.Samples),
		Types: map[string]int{}, Resyncs: map[string]int{}, Faults: map[string]int{}, MidResync: map[string]int{},
	}
	for _, restore := range h.Restores {
		c.Undone += len(restore.Undone)
	}
	faults := slices.SortedFunc(slices.Values(h.Faults), func(a, b history.Fault) int { return a.At.Compare(b.At) })
	// open has the feeds in a resync, and whether its writer is still the stream's.
	open := map[string]bool{}
	countFaults := func(before time.Time) {
		for ; len(faults) > 0 && (before.IsZero() || faults[0].At.Before(before)); faults = faults[1:] {
			c.Faults[faults[0].Kind]++
			if slices.Contains(slices.Collect(maps.Values(open)), true) {
				c.MidResync[faults[0].Kind]++
			}
		}
	}
	var epoch string
	// checked has what each feed last said of its self-check, unless a resync has moved that since.
	checked := map[string]string{}
	for _, m := range messages {
		countFaults(m.Stored)
		if m.Epoch > epoch {
			epoch = m.Epoch
			c.Epochs++
			for feed := range open {
				open[feed] = false
			}
		}
		_, inResync := open[m.feed]
		_, name, _ := strings.Cut(string(m.kind), ".")
		switch {
		case m.kind == begin:
			if inResync {
				c.Interrupted++
			}
			open[m.feed] = true
		case m.kind == end:
			c.Resyncs[m.data.Reason]++
			delete(open, m.feed)
			delete(checked, m.feed)
		case m.kind == checkpoint:
			if last := checked[m.feed]; last != "" && m.data.Checked > last {
				c.Checks++
			}
			checked[m.feed] = m.data.Checked
		case m.data.Inferred:
			name = "inferred " + name
		case m.kind.numbered() && !inResync:
			c.Watched++
		}
		c.Types[name]++
	}
	countFaults(time.Time{})
	return c
}

// Demand is the least that a run must exercise to count.
type Demand struct {
	Changes, Watched, Faults, MidResync, Epochs, Checks int
	// Types must each stand in the stream.
	Types []string
}

// Meets returns an error that names each shortfall.
func (c Coverage) Meets(d Demand) error {
	var short []error
	need := func(what string, have, want int) {
		if have < want {
			short = append(short, fmt.Errorf("%d %s, and at least %d are needed", have, what, want))
		}
	}
	need("changes", c.Changes, d.Changes)
	need("events from watches", c.Watched, d.Watched)
	need("faults", total(c.Faults), d.Faults)
	need("faults inside a resync", total(c.MidResync), d.MidResync)
	need("epochs", c.Epochs, d.Epochs)
	need("self-checks that agreed", c.Checks, d.Checks)
	need("samples of the stream", c.Samples, 1)
	for _, s := range c.Subscribers {
		need("events for "+s.Name, s.Events, d.Watched/4)
	}
	for _, name := range d.Types {
		need(name+" messages", c.Types[name], 1)
	}
	return errors.Join(short...)
}

func total(counts map[string]int) (n int) {
	for _, count := range counts {
		n += count
	}
	return n
}

// String is the summary of a run.
func (c Coverage) String() string {
	var out []byte
	out = fmt.Appendf(out, "%-22s %6s %12s\n", "fault", "landed", "in a resync")
	for _, name := range slices.Sorted(maps.Keys(c.Faults)) {
		out = fmt.Appendf(out, "%-22s %6d %12d\n", name, c.Faults[name], c.MidResync[name])
	}
	out = fmt.Appendf(out, "%-22s %6d %12d\n", "all", total(c.Faults), total(c.MidResync))
	out = fmt.Appendf(out, "changes:  %d\nepochs:   %d\nchecks:   %d agreed\n", c.Changes, c.Epochs, c.Checks)
	out = fmt.Appendf(out, "messages: %d (%s)\n", c.Messages, tally(c.Types))
	out = fmt.Appendf(out, "lost:     %d messages to power cuts, %d changes to restores\n", c.Lost, c.Undone)
	for _, s := range c.Subscribers {
		out = fmt.Appendf(out, "%-9s %d events, %d repeats, %d purged unread\n", s.Name+":", s.Events, s.Repeats, s.Purged)
	}
	out = fmt.Appendf(out, "resyncs:  %d finished (%s), %d interrupted", total(c.Resyncs), tally(c.Resyncs), c.Interrupted)
	return string(out)
}

func tally(counts map[string]int) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		entries = append(entries, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(entries, ", ")
}
