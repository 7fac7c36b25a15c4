package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// mostTime ends the rounds of a row that lies on its target, which no number of them would settle.
const mostTime = 15 * time.Minute

// rounds runs round, and then judge, which adds rows. While one of those is unclear, it takes them back and runs another.
// So the time goes to the rows that lie near their targets, and a noisy machine makes a run longer and not less sure.
func (b *bench) rounds(t testenv.TB, judge func(), round func(n int)) {
	from, began := len(b.rows), time.Now()
	for n := 1; ; n++ {
		t.Logf("  round %d", n)
		if round(n - 1); n < cmp.Or(b.fixedRuns, leastRuns) {
			continue
		}
		judge()
		if b.fixedRuns > 0 || n == mostRuns || time.Since(began) > mostTime || !slices.ContainsFunc(b.rows[from:], func(r row) bool { return r.verdict == unclear }) {
			return
		}
		b.rows = b.rows[:from]
	}
}

// interleave runs the trials in turn, each round starting one further on.
func (b *bench) interleave(t testenv.TB, judge func(), trials ...func(testenv.TB)) {
	b.rounds(t, judge, func(round int) {
		for i := range trials {
			scope(t, trials[(round+i)%len(trials)])
		}
	})
}
