package main

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type silent struct{ *testing.T }

func (silent) Logf(string, ...any) {}

// verdicts counts those of many runs of a row whose rounds each meet the target with a chance.
func verdicts(t *testing.T, runs int, chance float64) (counts map[string]int, meanRounds float64) {
	random, counts := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for range runs {
		var samples series
		b := new(bench)
		b.rounds(silent{t}, func() { b.bound("row", "", samples, under(chance)) }, func(int) { samples = append(samples, random.Float64()) })
		if len(b.rows) != 1 || len(b.rows[0].rounds) != len(samples) {
			t.Fatalf("%d rounds left the rows %v", len(samples), b.rows)
		}
		counts[b.rows[0].verdict]++
		meanRounds += float64(len(samples)) / float64(runs)
	}
	return counts, meanRounds
}

func TestRoundsGoOnUntilARowIsClear(t *testing.T) {
	if got, rounds := verdicts(t, 10, 1); got["met"] != 10 || figure(rounds) != figure(leastRuns) {
		t.Errorf("a row far from its target gave %v, in %v rounds", got, rounds)
	}
	if got, rounds := verdicts(t, 200, 0.75); got["met"] < 198 || rounds > 40 {
		t.Errorf("a row that three rounds in four meet gave %v, in %v rounds", got, rounds)
	}
}

// Stopping at the first clear verdict must not make one out of noise more often than the page says.
func TestARowOnItsTargetStaysUnclearNineTimesInTen(t *testing.T) {
	// chances[k] is that of k rounds below the target, with no verdict so far.
	chances := []float64{1}
	for n := 1; n <= mostRuns; n++ {
		next := make([]float64, n+1)
		for below := range next {
			samples := slices.Concat(slices.Repeat(series{-1}, below), slices.Repeat(series{1}, n-below))
			if _, verdict := under(0).judge(samples, ""); n < leastRuns || verdict == unclear {
				next[below] = sum(chances[max(below-1, 0):min(below+1, n)]) / 2
			}
		}
		chances = next
	}
	if got := sum(chances); got < 0.9 || got > 0.92 {
		t.Errorf("the chance is %v", got)
	}
}

func sum(all []float64) (total float64) {
	for _, x := range all {
		total += x
	}
	return total
}
