package check

import (
	"slices"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// A restore of etcd begins a new era, with a truth of its own. A feed enters that with its next resync.

// erasOf returns a feed's truth in each era.
func erasOf(h *history.History, feed history.Feed) []*truth {
	eras := make([]*truth, len(h.Restores)+1)
	changes := h.Changes
	eras[len(h.Restores)] = newTruth(changes, feed)
	for i, restore := range slices.Backward(h.Restores) {
		changes = slices.DeleteFunc(slices.Clone(changes), func(c history.Change) bool { return c.Revision > restore.Revision })
		changes = append(changes, restore.Undone...)
		eras[i] = newTruth(changes, feed)
	}
	for i, restore := range h.Restores {
		before, after := eras[i], eras[i+1]
		after.restored = restore.Revision
		// What was created after the snapshot is gone with no delete.
		for _, c := range between(before.changes, restore.Revision, 1<<62) {
			if kept := before.at(keyOf(c), restore.Revision); kept == nil || kept.UID != c.UID {
				after.gone[c.UID] = restore.Revision
			}
		}
	}
	return eras
}

// markEras sets the era of a feed's messages.
func markEras(feed []*message, restores []history.Restore) {
	era := 0
	for _, m := range feed {
		for m.kind == begin && era < len(restores) && restores[era].At.Before(m.Stored) {
			era++
		}
		m.era = era
	}
}

// enter moves on to an era. The messages so far account for its truth up to the snapshot at most.
func (r *reader) enter(era int) {
	for r.era < era {
		r.era++
		r.truth, r.restored = r.eras[r.era], true
		r.cursor = min(r.cursor, r.truth.restored)
	}
}

// undone reports whether a restore took back the version that a message published.
func (r *reader) undone(m *message) bool {
	return m.era < r.era && m.revision > r.eras[m.era+1].restored
}
