package web

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

func TestSummingUpKeepsEachCountWithItsOwner(t *testing.T) {
	start, want := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), map[wire.Key]int{}
	var rows []*row
	for i := range 10_000 {
		key := wire.Key{Source: fmt.Sprint("s", i%2), Namespace: fmt.Sprint("n", i%3)}
		rows, want[key] = append(rows, &row{key: key, lane: laneKey{namespace: key.Namespace}, at: start.Add(time.Duration(i) * time.Second), count: 1}), want[key]+1
	}
	fewer := sumUp(sumUp(rows, time.Hour), time.Hour)
	for _, r := range fewer {
		want[r.key] -= r.count
	}
	for key, rest := range want {
		if rest != 0 || len(fewer) > 200 || fewer[len(fewer)-1].summed || rows[0].count != 1 {
			t.Errorf("%v is %d short, in %d rows", key, rest, len(fewer))
		}
	}
}

func TestARecordServesOnlyWindowsThatItCanShow(t *testing.T) {
	var all records
	last := func(d time.Duration) *record { return all.use(question{}, state.Window{Since: time.Now().Add(-d)}) }
	day := last(24 * time.Hour)
	if last(time.Minute) != day || all.use(question{all: true}, day.window) == day {
		t.Error("a day must serve its last minute, and no other question")
	}
	day.rows = make([]*row, maxRows)
	all.keep(day, time.Minute)
	hour := last(time.Hour)
	if hour == day || last(23*time.Hour) != day {
		t.Error("a day in sums of a minute is too coarse for an hour, and only for that")
	}
	hour.rows = make([]*row, 1)
	if all.keep(hour, 0); len(all.recent) != 1 {
		t.Errorf("%d records are kept", len(all.recent))
	}
}
