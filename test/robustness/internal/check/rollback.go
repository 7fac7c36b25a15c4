package check

import (
	"slices"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// A rollback excuses nothing. What is left of the stream must be right as if the lost messages had never been written,
// and the stream as it stood before must have been right too.

// tail is what a rollback took.
type tail struct {
	// kept counts the messages that stood before it.
	kept int
	lost []*message
}

func lostTails(h *history.History, messages []*message, found *findings) (tails []tail) {
	for _, rollback := range h.Rollbacks {
		kept, _ := slices.BinarySearchFunc(messages, rollback.After+1, func(m *message, seq uint64) int { return int(m.Seq) - int(seq) })
		t := tail{kept: kept, lost: parse(h, messages[:kept], rollback.Tail, found)}
		for len(t.lost) > 0 && t.kept < len(messages) && t.lost[0].Body == messages[t.kept].Body {
			t.kept, t.lost = t.kept+1, t.lost[1:]
		}
		tails = append(tails, t)
	}
	return tails
}

// judge checks the lost messages, and what a subscriber that had seen them is owed afterwards.
func (t tail) judge(h *history.History, messages []*message) []Violation {
	if len(t.lost) == 0 {
		return nil
	}
	before, after := messages[:t.kept], messages[t.kept:]
	found := findings{list: slices.DeleteFunc(judge(h, slices.Concat(before, t.lost), false), func(v Violation) bool { return v.Seq < t.lost[0].Seq })}
	for i := range found.list {
		found.list[i].What += " (in a tail that was lost)"
	}
	if last := t.lost[len(t.lost)-1]; len(after) > 0 && after[0].Epoch <= last.Epoch {
		found.add(Order, after[0], "epoch %s goes on after messages of epoch %s were lost, so sequences come twice", after[0].Epoch, last.Epoch)
	}
	// If a writer's whole term is lost after a clean stop, the next one cannot know.
	if t.kept > 0 && before[t.kept-1].data.Stopped {
		return found.list
	}
	later := feedsOf(after)
	for feed, lost := range feedsOf(t.lost) {
		found.feed = feed
		checkSweep(lost, later[feed], &found)
	}
	return found.list
}

// checkSweep holds a feed to telling again what it lost, or else to a full resync. Only that has a floor
// that sweeps an object whose only message was lost.
func checkSweep(lost, later []*message, found *findings) {
	var newest int64
	for _, m := range lost {
		if m.kind.puts() || m.kind.removes() {
			newest = max(newest, m.revision)
		}
	}
	for _, m := range later {
		if m.kind == end && m.data.Gap && m.data.Mode != "full" && newest > 0 {
			found.add(Convergence, m, "a diff resync skips revision %d, whose message was lost", newest)
		}
		if m.kind == end && m.data.Mode == "full" || m.revision >= newest && !m.data.Inferred && m.kind != snapshot {
			return
		}
	}
}
