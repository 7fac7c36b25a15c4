package pipeline

import (
	"cmp"

	"github.com/kubewake/kubewake/event"
)

// resync is one that is due or under way. The zero value is none.
type resync struct {
	reason event.Reason
	mode   event.Mode
	gap    bool
	// since is when the gap began, in Unix milliseconds, or zero if the feed had nothing to lose before it.
	since int64
	// unchanged holds for an expired position until the list shows a difference.
	unchanged bool
	// news is set on the initial resync of a feed whose namespace or resource has just
	// been created. Before that the feed was truly empty, so all that it lists was added.
	news bool
}

// newResync fills in what follows from a reason. mode counts only where the reason leaves a choice.
func newResync(reason event.Reason, mode event.Mode) resync {
	switch reason {
	case event.ReasonRequested, event.ReasonInterval:
		return resync{reason: reason, mode: mode}
	case event.ReasonRetention:
		return resync{reason: reason, mode: event.ModeFull}
	case event.ReasonExpired:
		return resync{reason: reason, mode: mode, gap: true}
	default:
		return resync{reason: reason, mode: event.ModeFull, gap: true}
	}
}

func (r resync) pending() bool { return r.reason != "" }

// replacedBy returns the resync that does the work of both. Without this, a
// crash would turn a config resync's releases into deletes.
func (r resync) replacedBy(next resync) resync {
	gap, since := r.gap || next.gap, min(cmp.Or(r.since, next.since), cmp.Or(next.since, r.since))
	unchanged := gap && (r.unchanged || !r.gap) && (next.unchanged || !next.gap)
	if next.strength() > r.strength() {
		r = next
	}
	r.gap, r.since, r.unchanged = gap, since, unchanged
	return r
}

func (r resync) strength() int {
	switch {
	case r.reason == event.ReasonClosed:
		return 5
	case r.reason == event.ReasonConfig:
		return 4
	case !r.compares(): // or objects whose records were lost would be announced as added again
		return 3
	case r.mode == event.ModeFull:
		return 2
	case r.pending():
		return 1
	default:
		return 0
	}
}

// compares reports whether the published objects are a fair base for inferring changes.
func (r resync) compares() bool {
	return r.news || r.reason != event.ReasonInitial && r.reason != event.ReasonStreamLoss && r.reason != event.ReasonConfig
}

// release returns the reason for which this resync releases whatever leaves the feed, if it does.
func (r resync) release() event.ReleaseReason {
	switch r.reason {
	case event.ReasonConfig:
		return event.ReleasedByConfig
	case event.ReasonClosed:
		return event.ReleasedByClose
	default:
		return ""
	}
}
