package pipeline

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
)

var usualUpkeep = Upkeep{Every: 5*time.Minute - time.Second}

func TestAnIdleFeedWritesLittleMoreThanReadersNeed(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		feed, source := h.run("pods", FeedOptions{}, put("a", "A", "1"))
		last, written := time.Now(), 0
		for second := range 24 * 60 * 60 {
			time.Sleep(time.Second)
			if second%60 == 0 {
				source.send(Change{Kind: Bookmark, Ref: event.Ref{ResourceVersion: strconv.Itoa(second)}})
			}
			feed.RunUpkeep(&usualUpkeep)
			synctest.Wait()
			if n := len(h.sink.stream); n > written {
				last, written = time.Now(), n
			}
			if time.Since(last) >= 5*time.Minute {
				t.Fatalf("no checkpoint for 5 minutes, at second %d", second)
			}
		}
		if written > 300 {
			t.Errorf("%d messages in a day", written)
		}

		// A change that is not published is progress that a restart would have to repeat.
		filtered := put("b", "B", "x")
		filtered.Filtered = true
		source.send(filtered)
		time.Sleep(progressEvery)
		feed.RunUpkeep(&usualUpkeep)
		synctest.Wait()
		if len(h.sink.stream) != written+1 {
			t.Error("a filtered change gets no checkpoint")
		}
	})
}

// churn creates and deletes n objects, with upkeep after each hundred.
func (s *fedSource) churn(feed *Feed, n int, name func(i int) string) {
	for i := range n {
		added := put(name(i), fmt.Sprint("uid", i), fmt.Sprint("add", i))
		deleted := put(name(i), fmt.Sprint("uid", i), fmt.Sprint("delete", i))
		deleted.Kind = Deleted
		s.changes <- added
		s.changes <- deleted
		if i%100 == 99 {
			synctest.Wait()
			feed.RunUpkeep(&usualUpkeep)
			synctest.Wait()
		}
	}
}

func TestDeadNamesRefreshTheFloor(t *testing.T) {
	fresh := func(i int) string { return fmt.Sprint("dead", i) }
	for name, c := range map[string]struct {
		live, size, dead int
		name             func(int) string
		refreshes        int
	}{
		"fewer than a thousand":        {live: 1, dead: 900, name: fresh},
		"a thousand":                   {live: 1, dead: 1000, name: fresh, refreshes: 1},
		"again and again":              {live: 50, dead: 5000, name: fresh, refreshes: 5},
		"not many times the live ones": {live: 500, dead: 4000, name: fresh},
		"the same few names":           {live: 1, dead: 3000, name: func(i int) string { return fresh(i % 10) }},
		"live objects that are large":  {live: 10, size: 50_000, dead: 6000, name: fresh, refreshes: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, 1<<20, func(t *testing.T, h *harness) {
				h.flow()
				var objects []Change
				for i := range c.live {
					objects = append(objects, sized(put(strconv.Itoa(i), strconv.Itoa(i), "1"), c.size))
				}
				feed, source := h.run("pods", FeedOptions{}, objects...)
				first := len(h.sink.of(""))
				source.churn(feed, c.dead, c.name)

				var changes, added, refreshes int
				for _, m := range h.sink.of("")[first:] {
					if m.Header.Type == event.TypeAdded || m.Header.Type == event.TypeDeleted {
						changes += m.Size()
					} else {
						added += m.Size()
					}
					if m.End != nil && m.End.Reason == event.ReasonRetention && m.End.Mode == event.ModeFull && !m.End.Gap {
						refreshes++
					}
				}
				if refreshes != c.refreshes || added*10 > changes {
					t.Errorf("%d refreshes add %d bytes to %d, want %d refreshes", refreshes, added, changes, c.refreshes)
				}
			})
		})
	}
}

func TestDeadNamesAreCountedAcrossARestart(t *testing.T) {
	var stream []Message
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		feed, source := h.run("pods", FeedOptions{Fingerprint: "same"}, put("a", "A", "1"))
		source.churn(feed, 600, func(i int) string { return fmt.Sprint("early", i) })
		stream = h.sink.of("")
	})
	synctest.Test(t, func(t *testing.T) {
		h := &harness{t: t, sink: &memorySink{limit: 1 << 20, stalled: make(chan struct{})}}
		h.writer = NewWriter(h.sink, lastPerSubject(stream), WriterOptions{Prefix: "k8s", Cluster: "c", Epoch: 2})
		h.group.Go(func() { _ = h.writer.Run(t.Context()) })
		t.Cleanup(h.group.Wait)
		h.flow()
		feed, source := h.run("pods", FeedOptions{Fingerprint: "same"}, put("a", "A", "1"))
		source.churn(feed, 400, func(i int) string { return fmt.Sprint("late", i) })
		if ends := h.sink.of(event.TypeResyncEnd); len(ends) != 1 || ends[0].End.Reason != event.ReasonRetention {
			t.Errorf("after the restart there are %d resyncs", len(ends))
		}
	})
}

func TestASnapshotsSizeCountsItsParts(t *testing.T) {
	inBubble(t, 16<<10, func(t *testing.T, h *harness) {
		h.flow()
		h.run("pods", FeedOptions{}, sized(put("a", "A", "1"), 200_000))
		var written int64
		for _, m := range h.sink.of("") {
			written += int64(m.Size()) + storedOverhead
		}
		if estimate := h.writer.SnapshotBytes(); estimate < written || estimate > written*21/20 {
			t.Errorf("a snapshot is said to take %d bytes, and took %d", estimate, written)
		}
	})
}
