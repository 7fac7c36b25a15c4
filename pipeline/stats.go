package pipeline

import (
	"hash/maphash"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// A feed refreshes its floor once at least minDead names have died since it, and deadPerLive for each live object.
	minDead     = 1000
	deadPerLive = 10
	// It also waits until it has written churnPerRefresh times what the refresh takes, which keeps refreshes under a tenth of the stream.
	churnPerRefresh = 12

	// minEventBytes is less than the size of any object event.
	minEventBytes = 500
	// storedOverhead is about what header names and the store add to [Message.Size].
	storedOverhead = 400
	// controlBytes is about what the two markers and two checkpoints of a resync take in the stream.
	controlBytes = 4 * 1000
	// estimateShortfall is about how much more a snapshot takes in the stream than its index entry says.
	estimateShortfall = 300
)

var nameSeed = maphash.MakeSeed()

// churn is what a feed has written since its floor, the begin of its last full resync.
// A reader that starts at the floor must pass all of it to find the live objects.
type churn struct {
	floor    string // as in the Feed header
	removals int
	bytes    int64
	// dead has a hash of each removed name that has not come back. It stops growing at minDead.
	dead map[uint64]struct{}
}

// note counts a message of the feed that takes at least the given bytes in the stream.
func (c *churn) note(subject string, h *wire.Header, bytes int64) {
	switch h.Type {
	case event.TypeSnapshot:
		return
	case event.TypeAdded:
		delete(c.dead, maphash.String(nameSeed, subject))
	case event.TypePart, event.TypeModified:
	default:
		if state, _ := wire.ParseFeed(h.Feed); string(state.Floor) != c.floor {
			*c = churn{floor: strings.Clone(string(state.Floor))}
		}
	}
	c.bytes += bytes
	if !h.Type.Removes() {
		return
	}
	c.removals++
	if c.dead == nil {
		c.dead = map[uint64]struct{}{}
	}
	if len(c.dead) < minDead {
		c.dead[maphash.String(nameSeed, subject)] = struct{}{}
	}
}

// noteRecovered counts a record that is read at a restart. Its size is not known, so a removal stands for the least that it and its put took.
func (c *churn) noteRecovered(record *Record) {
	var bytes int64
	if record.Header.Type.Removes() {
		bytes = 2 * minEventBytes
	}
	c.note(record.Subject, &record.Header, bytes)
}

// needsSnapshot reports whether a snapshot of the live objects, which takes the given bytes, is due.
func (c *churn) needsSnapshot(live int, snapshot int64) bool {
	return len(c.dead) >= minDead && c.removals >= deadPerLive*live && c.bytes >= churnPerRefresh*snapshot
}

// laneStats counts what a feed has queued, for upkeep.
type laneStats struct {
	churn churn
	// active says that an event or a marker has been queued since upkeep last wrote a checkpoint.
	active bool
	// taken is what the feed's snapshot events have taken in the stream, and estimated is what their index entries say.
	taken, estimated int64
}

// note counts one event with its parts.
func (t *laneStats) note(messages []Message) {
	var bytes int64
	for i := range messages {
		bytes += int64(messages[i].Size())
	}
	m := &messages[len(messages)-1]
	t.active = t.active || m.Header.Type != event.TypeCheckpoint
	t.churn.note(m.Subject, &m.Header, bytes)
	if m.Header.Type == event.TypeSnapshot {
		entry, _ := wire.ParseEntry(m.Header.Object) // the encoder has just written it
		t.taken, t.estimated = t.taken+bytes+int64(len(messages))*storedOverhead, t.estimated+int64(entry.Size)
	}
}

// snapshotBytes corrects the index's estimate of a full resync of so many objects by what earlier snapshots took.
func (t *laneStats) snapshotBytes(objects int, estimate int64) int64 {
	if t.estimated == 0 {
		return estimate + int64(objects)*estimateShortfall + controlBytes
	}
	return int64(float64(estimate)*float64(t.taken)/float64(t.estimated)) + controlBytes
}
