package check

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// The checks in this file need the stream alone.

// checkWriters holds each epoch to one instance, starting with its claim and ending at the next.
func checkWriters(messages []*message, found *findings) {
	var epoch, instance string
	for _, m := range messages {
		switch {
		case m.Epoch < epoch:
			found.add(OneWriter, m, "epoch %s wrote %s after the claim of epoch %s", m.Epoch, m.kind, epoch)
		case m.Epoch > epoch:
			if m.kind != heartbeat {
				found.add(OneWriter, m, "epoch %s wrote %s with no claim", m.Epoch, m.kind)
			}
			epoch, instance = m.Epoch, m.data.Instance
		case m.kind == heartbeat && m.data.Instance != instance:
			found.add(OneWriter, m, "%q and %q share epoch %s", instance, m.data.Instance, epoch)
		}
		if m.kind.numbered() && !strings.HasPrefix(m.sequence, m.Epoch+"-") {
			found.add(OneWriter, m, "epoch %s wrote the sequence %s", m.Epoch, m.sequence)
		}
	}
}

// checkNumbering holds a feed to ids that never repeat and a counter that goes up by one.
func checkNumbering(feed []*message, loss retention, found *findings) {
	ids := map[string]uint64{}
	counters := map[uint64]bool{}
	for _, m := range feed {
		if m.kind.numbered() {
			counters[counter(m)] = true
		}
	}
	var last *message
	for _, m := range feed {
		if first, repeated := ids[m.id]; repeated {
			found.add(Once, m, "the id %s is that of message %d", m.id, first)
			continue
		}
		ids[m.id] = m.Seq
		if !m.kind.numbered() {
			continue
		}
		switch {
		case last == nil || m.Epoch > last.Epoch && loss.took(last, m):
			// The counter may start again once the stream has lost it.
		case m.sequence < last.sequence:
			found.add(Order, m, "the sequence %s follows %s", m.sequence, last.sequence)
			continue
		case counter(m) <= counter(last):
			found.add(Once, m, "the sequence %s uses a counter again, after %s", m.sequence, last.sequence)
		case !counters[counter(last)+1]:
			found.add(NoSilentGap, m, "the counter jumps from %s to %s", last.sequence, m.sequence)
		}
		last = m
	}
}

func counter(m *message) uint64 {
	_, digits, _ := strings.Cut(m.sequence, "-")
	n, _ := strconv.ParseUint(digits, 10, 64) // The form was checked when it was read.
	return n
}

// retention is how the stream loses messages.
type retention struct {
	maxAge time.Duration
	purges []history.Purge
}

// took reports whether a message, or a part of it, may have been removed by the time of another.
func (r retention) took(old, now *message) bool {
	return r.maxAge > 0 && now.Stored.Sub(old.Stored) >= r.maxAge ||
		slices.ContainsFunc(r.purges, func(p history.Purge) bool { return old.oldest < p.Below && p.At.Before(now.Stored) })
}

// checkWholeState looks, at each sample, for a live object whose newest message or a part of it is gone.
func checkWholeState(feed []*message, samples []history.Sample, found *findings) {
	live := map[key]*message{}
	for _, sample := range samples {
		for ; len(feed) > 0 && feed[0].Seq <= sample.Last; feed = feed[1:] {
			switch m := feed[0]; {
			case m.kind.puts():
				live[m.key()] = m
			case m.kind.removes():
				delete(live, m.key())
			case m.kind == end:
				maps.DeleteFunc(live, func(_ key, held *message) bool { return held.sequence < m.data.Floor })
			}
		}
		for _, m := range live {
			if m.oldest < sample.First {
				found.add(WholeState, m, "%s is live, but the stream held only messages %d to %d", m, sample.First, sample.Last)
			}
		}
	}
}
