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

// show gives the median and, in brackets, the range.
func (s series) show(unit string) string {
	text := figure(s.median()) + unit
	if low, high := figure(slices.Min(s)), figure(slices.Max(s)); low != high {
		text += " (" + low + "–" + high + ")"
	}
	return text
}

// costs is one contender's runs.
type costs struct {
	seconds, cpuSeconds, peakMiB, dataMiB series
}

func (c *costs) add(run cost) {
	c.seconds, c.cpuSeconds = append(c.seconds, run.seconds), append(c.cpuSeconds, run.cpuSeconds)
	c.peakMiB, c.dataMiB = append(c.peakMiB, run.peakMiB), append(c.dataMiB, run.dataMiB)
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

func (g target) judge(x float64, unit string) (words, verdict string) {
	switch {
	case g.holds == nil:
		return "", ""
	case g.holds(x):
		verdict = "met"
	default:
		verdict = "**short**"
	}
	return g.words + " " + figure(g.bound) + unit, verdict
}
