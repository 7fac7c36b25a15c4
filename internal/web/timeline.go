package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	// columns is how many marks a lane has side by side. Entries that fall into one are summed up.
	columns  = 96
	maxLanes = 24
	// maxBands is how many holes get a lane of their own. All are shaded.
	maxBands = 4
)

// mark is the shape by which an entry is drawn. The later of two in a tier hides the earlier.
type mark int

const (
	markChange mark = iota
	markRollout
	markRecovery
	markDelete
	markFailure
	markHole
)

// String is also the name of its symbol and its class.
func (m mark) String() string {
	return [...]string{"change", "rollout", "recovery", "delete", "failure", "hole"}[m]
}

// Marks are for the legend.
func (*page) Marks() []mark {
	return []mark{markChange, markRollout, markFailure, markRecovery, markDelete, markHole}
}

func markOf(entry history.Entry) mark {
	var kind history.StoryKind
	if entry.Story != nil {
		kind = entry.Story.Kind
	}
	switch {
	case entry.Hole != nil:
		return markHole
	case kind == history.Started, kind == history.Finished, kind == history.Helm:
		return markRollout
	case kind == history.Up:
		return markRecovery
	case kind == history.Deleted, kind == "" && entry.Event.Type == event.TypeDeleted:
		return markDelete
	case kind == "", kind == history.Cordoned:
		return markChange
	}
	return markFailure
}

// timeline has every position as a percentage of its width.
type timeline struct {
	// Since and Until are in Unix milliseconds, for the script.
	Since, Until int64
	// Wider is the address of a window around this one.
	Wider  string
	Ticks  []tick
	Shades []band
	Bands  []band
	Lanes  []lane
}

type tick struct{ X, Label string }

type band struct{ X, Width, Kind, Text string }

type laneKey struct{ namespace, kind, name string }

type lane struct {
	Label, Kind string
	Spots       []spot
}

// spot is one mark. It links to its change, or if it stands for several to their time.
type spot struct {
	Mark           mark
	X, Title, Link string
	Y              int
	Many           bool
}

// cell sums up a lane's entries in one column.
type cell struct {
	counts [markHole]int
	// sample has a row of each mark.
	sample [markHole]*row
}

// axis places times.
type axis struct {
	since time.Time
	span  time.Duration
}

func (a axis) share(t time.Time) float64 {
	return min(max(float64(t.Sub(a.since))/float64(a.span), 0), 1)
}
func (a axis) column(t time.Time) int { return min(int(a.share(t)*columns), columns-1) }
func percent(share float64) string    { return fmt.Sprintf("%.2f%%", 100*share) }

// band is never too thin to see.
func (a axis) band(from, to time.Time, kind, text string) band {
	const least = 0.004
	left := min(a.share(from), 1-least)
	return band{percent(left), percent(max(a.share(to)-left, least)), kind, text}
}

func (v *visit) draw(rows []*row) {
	since, until := v.window.Since, cmp.Or(v.window.Until, time.Now())
	start := v.view.StartProblem(since)
	// A young record fills the width, unless another time was asked for.
	if first := v.view.First; start != nil && cmp.Or(v.Params.Get("since"), usualSpan) == usualSpan && !first.IsZero() && first.Before(until) {
		since = first.Add(-until.Sub(first) / 20)
	}
	a := axis{since, max(until.Sub(since), time.Millisecond)}
	t := &timeline{Since: since.UnixMilli(), Until: until.UnixMilli(), Wider: v.During(since.Add(-a.span), until.Add(a.span)), Ticks: a.ticks()}
	if time.Until(until.Add(a.span)) > 0 {
		t.Wider = v.During(since.Add(-2*a.span), time.Time{})
	}
	if start != nil {
		t.Bands = append(t.Bands, a.band(since, cmp.Or(v.view.First, until), "no record", start.Error()))
	}
	var events []*row
	for _, r := range rows {
		if r.hole == nil {
			events = append(events, r)
		} else if r.hole.Kind != history.FirstSync {
			t.Bands = append(t.Bands, a.band(cmp.Or(r.hole.From, r.hole.To), cmp.Or(r.hole.To, until), string(r.hole.Kind), r.Detail.Text))
		}
	}
	shaded := map[band]bool{}
	for _, b := range t.Bands {
		if b = (band{X: b.X, Width: b.Width}); !shaded[b] {
			shaded[b], t.Shades = true, append(t.Shades, b)
		}
	}
	if more := len(t.Bands) - maxBands; more > 0 {
		t.Bands, v.Notes = t.Bands[more:], append(v.Notes, words.Counted(more, "earlier hole")+" in the record: zoom in on the shaded times for the cause")
	}
	t.Lanes, v.Timeline = v.lanes(a, events), t
}

// lanes gives the workloads with the most failures, and then the most entries, a lane each. The rest share the last.
func (v *visit) lanes(a axis, rows []*row) (lanes []lane) {
	type weight struct{ failures, entries int }
	weights := map[laneKey]weight{}
	for _, r := range rows {
		w := weights[r.lane]
		if w.entries += r.count; r.mark == markFailure {
			w.failures += r.count
		}
		weights[r.lane] = w
	}
	byName := func(a, b laneKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	}
	keys := slices.SortedFunc(maps.Keys(weights), func(a, b laneKey) int {
		return cmp.Or(weights[b].failures-weights[a].failures, weights[b].entries-weights[a].entries, byName(a, b))
	})
	own := slices.SortedFunc(slices.Values(keys[:min(len(keys), maxLanes)]), byName)
	places := map[laneKey]int{}
	for i, key := range own {
		places[key], lanes = i, append(lanes, lane{Label: words.ObjectName(strings.TrimPrefix(key.namespace, v.Namespace), key.name), Kind: key.kind})
	}
	if rest := len(keys) - len(own); rest > 0 {
		lanes = append(lanes, lane{Label: words.Counted(rest, "other")})
	}
	cells := make([][columns]cell, len(lanes))
	for _, r := range rows {
		place, ok := places[r.lane]
		if !ok {
			place = len(own)
		}
		c := &cells[place][a.column(r.at)]
		c.counts[r.mark], c.sample[r.mark] = c.counts[r.mark]+r.count, r
	}
	for i := range lanes {
		for column, c := range &cells[i] {
			lanes[i].Spots = append(lanes[i].Spots, v.spots(a, column, c)...)
		}
	}
	return lanes
}

// spots draws a cell in two tiers: what went wrong above, and the rest below.
func (v *visit) spots(a axis, column int, c cell) (spots []spot) {
	for i, tier := range [][]mark{{markDelete, markFailure}, {markChange, markRecovery, markRollout}} {
		var top *row
		var counted []string
		total := 0
		for _, m := range tier {
			if c.counts[m] > 0 {
				top, total, counted = c.sample[m], total+c.counts[m], append(counted, fmt.Sprint(m, ": ", c.counts[m]))
			}
		}
		if top == nil {
			continue
		}
		s := spot{Mark: top.mark, X: percent(a.share(top.at)), Y: 9 + 14*i, Many: total > 1}
		if s.Many || top.summed {
			from := a.since.Add(a.span / columns * time.Duration(column))
			s.Title, s.Link = strings.Join(counted, ", "), v.During(from, from.Add(max(a.span/columns+time.Millisecond, time.Second)))
		} else {
			s.Title, s.Link = words.Shorten(strings.Join([]string{words.Clock(top.Time), top.What.Text, top.Object, top.Detail.Text}, " "), detailWidth), v.link(top)
		}
		spots = append(spots, s)
	}
	return spots
}

// ticks returns up to five round times.
func (a axis) ticks() (ticks []tick) {
	const day = 24 * time.Hour
	step := a.span / 4
	for _, round := range []time.Duration{
		time.Second / 4, time.Second, 5 * time.Second, 15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 15 * time.Minute, 30 * time.Minute,
		time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, 2 * day, 7 * day, 14 * day, 30 * day, 91 * day,
	} {
		if a.span <= 5*round {
			step = round
			break
		}
	}
	layout := "15:04"
	switch {
	case step < time.Second:
		layout = "15:04:05.00"
	case step < time.Minute:
		layout = time.TimeOnly
	case step >= day:
		layout = "Jan 2"
	case step >= 6*time.Hour:
		layout = "Mon 15:04"
	}
	// Truncate goes by UTC.
	_, seconds := a.since.Local().Zone()
	offset := time.Duration(seconds) * time.Second
	for t := a.since.Add(offset).Truncate(step).Add(step - offset); t.Sub(a.since) < a.span*19/20; t = t.Add(step) {
		ticks = append(ticks, tick{percent(a.share(t)), t.Local().Format(layout)})
	}
	return ticks
}
