package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

func TestTheQueueHasOneBoundHoweverManyFeedsWait(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		const feeds, size = 60, 700_000
		large := sized(put("a", "A", "1"), size)
		for i := range feeds {
			h.run(fmt.Sprint("large", i), FeedOptions{}, large)
		}
		for i := range 2000 {
			h.run(fmt.Sprint("small", i), FeedOptions{}, sized(put("a", "A", "1"), 2000))
		}
		if queued, _ := h.writer.Backlog(); queued > 3*batchBytes+2*(size+1000) {
			t.Errorf("%d bytes are queued", queued)
		}
		h.flow()
		if n := len(h.sink.of(event.TypeSnapshot)); n != feeds+2000 {
			t.Errorf("%d snapshots arrive", n)
		}
		if queued := h.writer.queue.bytes; queued != 0 {
			t.Errorf("an empty queue counts %d bytes", queued)
		}
	})
}

// farSink takes a round trip for each commit, and notes the largest.
type farSink struct {
	memorySink
	roundTrip time.Duration
	largest   int
}

func (s *farSink) Commit(_ context.Context, batch []Message) error {
	time.Sleep(s.roundTrip)
	size := 0
	for i := range batch {
		size += batch[i].Size()
	}
	s.largest = max(s.largest, size)
	return nil
}

func TestCommitsGrowWithTheRoundTrip(t *testing.T) {
	for roundTrip, want := range map[time.Duration]int{time.Millisecond: batchBytes, 8 * time.Millisecond: 2 * batchBytes, 20 * time.Millisecond: farBatchBytes, time.Second: farBatchBytes} {
		synctest.Test(t, func(t *testing.T) {
			sink := &farSink{memorySink: memorySink{limit: 1 << 20}, roundTrip: roundTrip}
			h := &harness{t: t, writer: NewWriter(sink, &Recovery{}, WriterOptions{})}
			h.group.Go(func() { _ = h.writer.Run(t.Context()) })
			t.Cleanup(h.group.Wait)
			var objects []Change
			for i := range 2000 {
				objects = append(objects, sized(put(strconv.Itoa(i), "", "1"), 8000))
			}
			h.run("pods", FeedOptions{}, objects...)
			time.Sleep(time.Minute)
			synctest.Wait()
			if sink.largest < want || sink.largest > want+10_000 {
				t.Errorf("%v away, the largest commit has %d bytes, want %d", roundTrip, sink.largest, want)
			}
		})
	}
}

func TestClosedFeedsAreForgottenButNeverCountLower(t *testing.T) {
	var closed closedFeeds
	id := func(i int) FeedID { return FeedID{Source: "pods", Scope: strconv.Itoa(i)} }
	if counter := closed.reopen(id(0)); counter != 0 {
		t.Errorf("a new feed starts after %d", counter)
	}
	const feeds = 5 * closedPerGeneration
	counterOf := func(i int) uint64 { return uint64(i*7919%1000 + 1) }
	for i := range feeds {
		closed.add(id(i), counterOf(i))
	}
	if n := len(closed.recent) + len(closed.earlier); n > 2*closedPerGeneration {
		t.Errorf("%d feeds are remembered", n)
	}
	for i := range feeds {
		if got, last := closed.reopen(id(i)), counterOf(i); got < last || got != last && i >= feeds-closedPerGeneration {
			t.Fatalf("feed %d closed at %d and reopens after %d", i, last, got)
		}
	}
}

func TestAFeedThatReopensGoesOnCounting(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		for range 2 {
			if err := h.writer.Feed(rigID).Close(t.Context(), FeedOptions{}); err != nil {
				t.Fatal(err)
			}
		}
		if last := decode(t, h.sink.of(event.TypeResyncEnd)[1]).Sequence; last != event.NewSequence(1, 4) || len(h.writer.Feeds()) > 0 {
			t.Errorf("the second life ends at %s", last)
		}
	})
}

func TestAHeartbeatFitsItsMessage(t *testing.T) {
	long := strings.Repeat("é<", 20_000)
	many := slices.Repeat([]string{"a warning that says what to do"}, 5000)
	for _, beat := range []event.Heartbeat{
		{Error: "too small", ReloadError: long, Warnings: []string{long}},
		{Error: long, ReloadError: "rejected", Warnings: many, Waiting: slices.Repeat([]event.Waiting{{Resource: "widgets", Reason: "not served"}}, 5000)},
	} {
		m := Claim(WriterOptions{Prefix: "k8s", Cluster: "c"}, beat, 5000)
		var got struct{ Data event.Heartbeat }
		if err := json.Unmarshal(m.Body, &got); err != nil || m.Size() > 5000 {
			t.Fatalf("%d bytes: %v", m.Size(), err)
		}
		for _, text := range [][2]string{{got.Data.Error, beat.Error}, {got.Data.ReloadError, beat.ReloadError}, {got.Data.Warnings[0], beat.Warnings[0]}} {
			if kept := strings.TrimSuffix(text[0], "…"); len(kept) < 8 || !strings.HasPrefix(text[1], kept) {
				t.Errorf("%.40q has become %q", text[1], text[0])
			}
		}
		if beat.Warnings[0] != long && beat.Warnings[0] != many[1] {
			t.Error("the caller's warnings were changed")
		}
	}
}

func TestOnlySnapshotsWaitForAFullerCommit(t *testing.T) {
	inBubble(t, 1<<20, func(t *testing.T, h *harness) {
		h.flow()
		var list, live lane
		push := func(l *lane, typ event.Type, size int) {
			h.writer.queue.push(l, []Message{{Header: wire.Header{Type: typ}, Body: make([]byte, size)}})
		}
		for name, c := range map[string]struct {
			then func()
			want int
		}{
			"time passes":            {func() { time.Sleep(gatherFor) }, 2},
			"the list ends":          {func() { push(&list, event.TypeResyncEnd, 1) }, 3},
			"another feed publishes": {func() { push(&live, event.TypeModified, 1) }, 3},
			"the commit is full":     {func() { push(&list, event.TypeSnapshot, batchBytes-500) }, 3},
		} {
			h.sink.commits = nil
			for range 2 {
				push(&list, event.TypeSnapshot, 400)
				time.Sleep(gatherFor / 4)
			}
			c.then()
			if synctest.Wait(); !slices.Equal(h.sink.commits, []int{c.want}) {
				t.Errorf("when %s, the commits have %v messages", name, h.sink.commits)
			}
		}
	})
}
