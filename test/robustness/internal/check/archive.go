package check

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// checkArchive demands the stream's messages, once and in order. The archive may lack some only in a hole that it has recorded, or
// if a purge took them before it began. It may have others only where the stream lost them. It returns how many it has.
func checkArchive(h *history.History, messages []*message, found *findings) (archived int) {
	if h.Archive == nil || len(messages) == 0 {
		return 0
	}
	byID := map[string]int{}
	for i, m := range messages {
		byID[m.feed+" "+m.id] = i
	}
	inHole := func(t time.Time, slack time.Duration) bool {
		return slices.ContainsFunc(h.Archive.Holes, func(hole history.Hole) bool { return !t.Before(hole.From.Add(-slack)) && !t.After(hole.To) })
	}
	next, seq := 0, int64(0)
	skipTo := func(end int) {
		for ; next < end; next++ {
			if m := messages[next]; m.kind != part && !inHole(m.Stored, 0) && (end < len(messages) || m.kind.puts() || m.kind.removes()) {
				found.add(Archived, m, "the archive lacks this %s", m.kind)
			}
		}
	}
	for _, row := range h.Archive.Rows {
		var got struct {
			ID, Source string
			Time       time.Time
			Data       data
		}
		err := json.Unmarshal([]byte(row.Event), &got)
		_, feed, _ := strings.Cut(strings.TrimPrefix(got.Source, "/"), "/")
		i, known := byID[feed+" "+got.ID]
		switch m := messages[i]; {
		case err != nil || row.Seq <= seq:
			found.add(Archived, m, "row %d follows row %d: %v", row.Seq, seq, err)
		case !known && (inHole(got.Time, time.Minute) || got.Time.After(messages[len(messages)-1].Stored.Add(-time.Second))):
		case !known:
			found.add(Archived, m, "row %d, %s, was never in the stream", row.Seq, got.ID)
		case i < next:
			found.add(Archived, m, "row %d has it again, or out of order", row.Seq)
		case row.Subject != m.Subject || row.Event != m.Body && (m.oldest == m.Seq || !reflect.DeepEqual(got.Data, m.data)):
			found.add(Archived, m, "row %d differs from it", row.Seq)
		default:
			if archived == 0 {
				next = purgedBefore(h, messages[:i+1])
			}
			skipTo(i)
			next, archived = i+1, archived+1
		}
		seq = row.Seq
	}
	skipTo(len(messages))
	if losses := len(h.Purges) + len(h.Rollbacks); len(h.Archive.Holes) > losses && archived < len(messages)*9/10 {
		found.add(Archived, messages[0], "%d holes, for %d losses of the stream, leave %d of %d messages", len(h.Archive.Holes), losses, archived, len(messages))
	}
	return archived
}

// purgedBefore counts the messages that a purge took, of those up to an archive's first. An archive begins with what the stream still has.
func purgedBefore(h *history.History, upToFirst []*message) (purged int) {
	for _, p := range h.Purges {
		purged = max(purged, slices.IndexFunc(upToFirst, func(m *message) bool { return m.Seq >= p.Below }))
	}
	return purged
}
