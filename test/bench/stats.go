package main

import (
	"math"
	"slices"
	"strconv"
)

// series is one figure's samples.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// medians returns that of each n samples in a row.
func (s series) medians(n int) (medians series) {
	for some := range slices.Chunk(s, n) {
		medians = append(medians, some.median())
	}
	return medians
}

// percentile returns the least sample that p percent of all do not exceed.
func (s series) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1]
}

func (s series) times(factor float64) series {
	scaled := make(series, len(s))
	for i, x := range s {
		scaled[i] = x * factor
	}
	return scaled
}

// leastRuns is the fewest samples that have an interval. It is looked at after each further one, up to mostRuns,
// and each look may be the one that errs. With lookError on each side, all of them together hold with a confidence of 90%.
const (
	leastRuns, mostRuns = 7, 125
	lookError           = 0.008
)

// interval returns two samples between which the true median lies, whatever the noise is like.
// Each sample falls below that median with a chance of a half, so their count is binomial.
func (s series) interval() (low, high float64) {
	sorted, n, skipped := slices.Sorted(slices.Values(s)), len(s), 0
	exactly := math.Pow(0.5, float64(n))
	for tail := exactly; ; skipped++ {
		exactly *= float64(n-skipped) / float64(skipped+1)
		if tail += exactly; tail > lookError {
			return sorted[skipped], sorted[n-1-skipped]
		}
	}
}

// over returns each round's ratio to another series.
func (s series) over(other series) series {
	ratios := make(series, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// show gives the median and, in brackets, its interval.
func (s series) show(unit string) string {
	text := figure(s.median()) + unit
	if low, high := s.interval(); figure(low) != figure(high) {
		text += " (" + figure(low) + "–" + figure(high) + ")"
	}
	return text
}

// costs is one contender's runs.
type costs struct {
	seconds, cpuSeconds, peakMiB, kubeSeconds, natsSeconds series
}

func (c *costs) add(run cost) {
	c.seconds, c.cpuSeconds = append(c.seconds, run.seconds), append(c.cpuSeconds, run.cpuSeconds)
	c.kubeSeconds, c.natsSeconds = append(c.kubeSeconds, run.kubeSeconds), append(c.natsSeconds, run.natsSeconds)
	c.peakMiB = append(c.peakMiB, run.peakMiB)
}

// rates turns the times for n objects into objects a second.
func (s series) rates(n int) series {
	rates := make(series, len(s))
	for i, seconds := range s {
		rates[i] = float64(n) / seconds
	}
	return rates
}

// microsEach turns the seconds for n objects into microseconds an object.
func (s series) microsEach(n int) series { return s.times(1e6 / float64(n)) }

// figure rounds to three significant digits.
func figure(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	if rounded >= 1000 && !math.IsInf(rounded, 0) {
		return whole(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// whole writes a number with commas.
func whole(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// target is a bound on a figure.
type target struct {
	words string
	bound float64
	holds func(x float64) bool
}

func atLeast(bound float64) target {
	return target{"at least", bound, func(x float64) bool { return x >= bound }}
}

func atMost(bound float64) target {
	return target{"at most", bound, func(x float64) bool { return x <= bound }}
}

func under(bound float64) target {
	return target{"under", bound, func(x float64) bool { return x < bound }}
}

// noTarget marks a row that only informs.
var noTarget target

// unclear is the verdict on a row whose interval holds its target.
const unclear = "unclear"

func (g target) judge(s series, unit string) (words, verdict string) {
	switch low, high := s.interval(); {
	case g.holds == nil:
		return "", ""
	case g.holds(low) != g.holds(high):
		verdict = unclear
	case g.holds(low):
		verdict = "met"
	default:
		verdict = "**short**"
	}
	return g.words + " " + figure(g.bound) + unit, verdict
}
