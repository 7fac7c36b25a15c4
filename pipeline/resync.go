package pipeline

import (
	"cmp"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// newResync fills in what follows from a reason. mode counts only where the reason leaves a choice.
func newResync(reason event.Reason, mode event.Mode) wire.Resync {
	switch reason {
	case event.ReasonRequested, event.ReasonInterval:
		return wire.Resync{Reason: reason, Mode: mode}
	case event.ReasonRetention:
		return wire.Resync{Reason: reason, Mode: event.ModeFull}
	case event.ReasonExpired:
		return wire.Resync{Reason: reason, Mode: mode, Gap: true}
	default:
		return wire.Resync{Reason: reason, Mode: event.ModeFull, Gap: true}
	}
}

// merge returns the resync that does the work of both. Without this, a
// crash would turn a config resync's releases into deletes.
func merge(r, next wire.Resync) wire.Resync {
	gap, since := r.Gap || next.Gap, min(cmp.Or(r.Since, next.Since), cmp.Or(next.Since, r.Since))
	unchanged := gap && (r.Unchanged || !r.Gap) && (next.Unchanged || !next.Gap)
	if priority(next) > priority(r) {
		r = next
	}
	r.Gap, r.Since, r.Unchanged = gap, since, unchanged
	return r
}

// priority ranks resyncs: a higher one does all the work of a lower one.
func priority(r wire.Resync) int {
	switch {
	case r.Reason == event.ReasonClosed:
		return 5
	case r.Reason == event.ReasonConfig:
		return 4
	case !r.Compares(): // or objects whose records were lost would be announced as added again
		return 3
	case r.Mode == event.ModeFull:
		return 2
	case r.Pending():
		return 1
	default:
		return 0
	}
}

// releaseReason returns the reason for which this resync releases whatever leaves the feed, if it does.
func releaseReason(r wire.Resync) event.ReleaseReason {
	switch r.Reason {
	case event.ReasonConfig:
		return event.ReleasedByConfig
	case event.ReasonClosed:
		return event.ReleasedByClose
	default:
		return ""
	}
}
