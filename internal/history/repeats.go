package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// RepeatWithin is how soon a failure must come again to count as a repeat. A crash loop's pause grows to five minutes.
const RepeatWithin = 15 * time.Minute

// Repeats tells the stories that a channel can do without. The zero value has seen none. It is not safe for concurrent use.
type Repeats struct {
	runs  map[string]repeats
	swept time.Time
}

type repeats struct {
	last time.Time
	// news holds the IDs of the events that were no repeats, so that one that is asked about twice gets the same answer.
	news []string
}

// IsMinor reports whether an entry repeats a failure, or is one of the failed probes that a healthy pod has as it starts or stops.
func (r *Repeats) IsMinor(en Entry) bool {
	if en.Story == nil || en.Story.Key == "" {
		return false
	}
	e, story := en.Event, en.Story
	if text, count := Message(e.Object); story.Kind == Warning && count < 3 && (strings.HasPrefix(text, "Readiness probe") || strings.HasPrefix(text, "Startup probe")) {
		return true
	}
	if r.runs == nil {
		r.runs = map[string]repeats{}
	}
	if e.At.Sub(r.swept) > RepeatWithin {
		r.swept = e.At
		maps.DeleteFunc(r.runs, func(_ string, run repeats) bool { return e.At.Sub(run.last) > RepeatWithin })
	}
	run := r.runs[story.Key]
	if e.At.Sub(run.last) > RepeatWithin {
		run.news = nil
	}
	// Something that flaps is left at down, which errs on the safe side.
	id := e.Source + e.ID
	if len(run.news) < cmp.Or(map[StoryKind]int{Down: 3, Up: 2}[story.Kind], 1) && !slices.Contains(run.news, id) {
		run.news = append(run.news, id)
	}
	run.last = e.At
	r.runs[story.Key] = run
	return !slices.Contains(run.news, id)
}
