package check

import (
	"slices"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

const (
	// restoreFound is how soon after it resumes a feed must resync, if etcd was restored meanwhile.
	restoreFound = 30 * time.Second
	// A restore explains a feed's first rewound resync within afterRestore, and a stall any until afterStall past its end.
	afterRestore, afterStall = 2 * time.Minute, 15 * time.Second
)

// checkRewinds holds a feed's rewound resyncs against the faults that call for one, in both directions.
func checkRewinds(feed []*message, h *history.History, found *findings) {
	var last time.Time // of the last end marker of one
	unfinished := false
	for _, m := range feed {
		switch rewound := m.data.Reason == "rewound"; {
		case m.kind == end && rewound:
			last, unfinished = m.Stored, false
		case m.kind == end:
			unfinished = false
		case m.kind == begin && rewound && !unfinished:
			unfinished = true
			restored := slices.ContainsFunc(h.Restores, func(r history.Restore) bool {
				return last.Before(r.At) && within(m.Stored, r.At, r.At.Add(afterRestore))
			})
			stalled := slices.ContainsFunc(h.Stalls, func(s history.Stall) bool { return within(m.Stored, s.From, s.To.Add(afterStall)) })
			if !restored && !stalled {
				found.add(FalseAlarm, m, "a rewound resync, but etcd was not restored and no watch was stalled")
			}
		}
	}
	for _, restore := range h.Restores {
		resumed := slices.IndexFunc(feed, func(m *message) bool { return m.Stored.After(restore.At) })
		if !restore.Overtaken || resumed < 0 {
			continue
		}
		// A feed that never resyncs is reported at the history's end.
		if n := slices.IndexFunc(feed[resumed:], func(m *message) bool { return m.kind == begin }); n >= 0 {
			if m := feed[resumed+n]; m.Stored.Sub(feed[resumed].Stored) > restoreFound {
				found.add(NoSilentGap, m, "the first resync after a restore of etcd came %s after the feed had resumed", m.Stored.Sub(feed[resumed].Stored))
			}
		}
	}
}

func within(t, from, to time.Time) bool { return !t.Before(from) && !t.After(to) }
