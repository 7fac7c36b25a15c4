package check

import (
	"slices"
	"testing"
	"time"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
)

// deliver gives a subscriber a ledger's entries with some indexes, a second apart from a time on.
func deliver(h *history.History, s history.Subscriber, from time.Time, indexes ...int) Report {
	entries := NewLedger(h).entries
	for i, index := range indexes {
		s.Receipts = append(s.Receipts, history.Receipt{At: from.Add(time.Duration(i) * time.Second), Source: "/test/w/_all", Sequence: entries[index].sequence})
	}
	h.Subscribers = []history.Subscriber{s}
	return Run(h)
}

// The entries are 0 begin, 1 a, 2 end, 3 a, 4 b, 5 b and 6 a.
var plainRun = slices.Concat(cut[:4], retold)

func TestDelivery(t *testing.T) {
	var whole history.Subscriber
	byObject := history.Subscriber{ByObject: true}
	changesOnly := history.Subscriber{ByObject: true, Types: []string{"object.modified"}, Sources: []string{"w"}}
	for _, c := range []struct {
		name string
		who  history.Subscriber
		got  []int
		text string
	}{
		{"all", whole, []int{0, 1, 2, 3, 4, 5, 6}, ""},
		{"a replay", whole, []int{0, 1, 2, 3, 2, 3, 4, 5, 6}, ""},
		{"objects side by side", byObject, []int{0, 1, 2, 4, 3, 6, 5}, ""},
		{"what was asked for", changesOnly, []int{3, 6}, ""},
		{"a late start", history.Subscriber{After: 5}, []int{4, 5, 6}, ""},
		{"a start that is too late", history.Subscriber{After: 5}, []int{5, 6}, neverCame},
		{"a hole", whole, []int{0, 1, 2, 3, 5, 6}, neverCame},
		{"an early end", changesOnly, []int{3}, neverCame},
		{"a swap", whole, []int{0, 1, 2, 4, 3, 5, 6}, "overtaken"},
		{"a swap within an object", byObject, []int{0, 1, 2, 3, 5, 4, 6}, "overtaken"},
		{"a marker ahead of an event", byObject, []int{0, 2, 1, 3, 4, 5, 6}, "overtaken"},
		{"an event ahead of a marker", byObject, []int{0, 1, 4, 2, 3, 5, 6}, "overtaken"},
		{"another type", changesOnly, []int{3, 4, 6}, "not asked for"},
		{"many repeats", whole, slices.Repeat([]int{0, 1, 2, 3, 4, 5, 6}, 16), "105 repeats"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if r := deliver(plainRun.render(shortLived, narrow), c.who, start, c.got...); c.text == "" {
				wantClean(t, r)
			} else {
				wantFailure(t, r, Delivery, c.text)
			}
		})
	}
}

func TestAPurgeExcusesOnlyFreshEventsThatWereUnread(t *testing.T) {
	purged := func(wait time.Duration, readFrom time.Duration, got ...int) Report {
		h := plainRun.render(shortLived, narrow)
		at := h.Messages[len(h.Messages)-1].Stored.Add(wait)
		h.Purges = []history.Purge{{At: at, Below: 7}} // It takes the entries up to 4.
		return deliver(h, history.Subscriber{}, at.Add(readFrom), got...)
	}
	wantClean(t, purged(0, 0, 0, 1, 2, 5, 6))
	wantFailure(t, purged(0, 0, 0, 1, 2, 6), Delivery, neverCame)
	wantFailure(t, purged(0, -time.Minute, 0, 1, 2, 4, 5, 6), Delivery, neverCame)
	wantFailure(t, purged(maxLag, 0, 0, 1, 2, 5, 6), Delivery, neverCame)
}

func TestOnlyALostTailNeedNotBeDelivered(t *testing.T) {
	// The entries 3 and 4 were lost, and 5 to 8 follow the rollback.
	run := func(got ...int) Report {
		return deliver(slices.Concat(cut, retold).render(shortLived, narrow), history.Subscriber{}, start, got...)
	}
	wantClean(t, run(0, 1, 2, 3, 4, 5, 6, 7, 8))
	wantClean(t, run(0, 1, 2, 5, 6, 7, 8))
	wantFailure(t, run(0, 1, 2, 3, 4, 7, 8), Delivery, neverCame)
	wantFailure(t, run(0, 1, 5, 6, 7, 8), Delivery, neverCame)
}

func TestAnUnrecordedEventMayComeOnlyFromALostTail(t *testing.T) {
	run := func(s script) Report {
		unrecorded := history.Receipt{Source: "/test/w/_all", Sequence: "0000000000001-000000000000009"}
		return deliver(s.render(shortLived, narrow), history.Subscriber{After: 99, Receipts: []history.Receipt{unrecorded}}, start)
	}
	wantClean(t, run(slices.Concat(cut, retold)))
	wantFailure(t, run(slices.Concat(cut[:4], script{"claim"}, retold)), Delivery, "never had")
}
