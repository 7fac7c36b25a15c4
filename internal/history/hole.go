package history

import (
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Hole is a time of which the log does not know all.
type Hole struct {
	Kind HoleKind
	// Text says what is not known, in a sentence.
	Text string
	// Feed, From and To are as in a [state.Problem]. A time that is not known is zero.
	Feed     wire.Key
	From, To time.Time
}

// HoleKind is a hole's name for people.
type HoleKind string

// The kinds. Silence is the start of an outage, while the log is being followed.
const (
	Outage    HoleKind = "outage"
	Gap       HoleKind = "gap"
	FirstSync HoleKind = "first sync"
	Silence   HoleKind = "silence"
)

// holes turns one cluster's outages and gaps into entries, and leaves out those that would repeat one.
type holes struct {
	cluster string
	emit    func(Entry) error
	// told holds when each source last had an entry for a kind of hole.
	told map[string]time.Time
}

func newHoles(cluster string, emit func(Entry) error) *holes {
	return &holes{cluster, emit, map[string]time.Time{}}
}

func (h *holes) add(at time.Time, hole Hole) error {
	return h.emit(Entry{Cluster: h.cluster, Time: at, Hole: &hole})
}

// addForFeed gives what strikes many feeds at once one entry, and a second that says so.
// That is a source's feeds in many namespaces, and at a bridge's first start all.
func (h *holes) addForFeed(at time.Time, hole Hole) error {
	const together = time.Minute
	group, likewise := hole.Feed.Source, "the same holds for "+hole.Feed.Source+" in other namespaces"
	if hole.Kind == FirstSync {
		group, likewise = "", "the same holds for other feeds"
	} else if hole.Feed.Namespace == "" {
		return h.add(at, hole)
	}
	for i, text := range []string{hole.Text, likewise} {
		if key := fmt.Sprint(group, hole.Kind, i); at.Sub(h.told[key]).Abs() > together {
			h.told[key], hole.Text = at, text
			return h.add(at, hole)
		}
	}
	return nil
}

func (h *holes) outage(p state.Problem) error {
	at, hole := p.From, Hole{Outage, p.Error(), p.Feed, p.From, p.To}
	switch {
	case p.To.IsZero():
		hole.Text += "; what changed since is not known"
	case p.Cause == state.FeedGap:
		at, hole.Kind, hole.Text = p.To, Gap, hole.Text+": at most their net effect is known"
	}
	return h.addForFeed(at, hole)
}

// marker adds the hole that an end marker shows. A gap that says since when it lasted comes as an outage.
func (h *holes) marker(e *wire.Event) error {
	hole := Hole{Kind: Gap, Feed: e.Feed, To: e.At}
	switch m := e.Marker; {
	case e.Type != event.TypeResyncEnd || !m.Gap || m.Reason == event.ReasonClosed:
		return nil
	case m.Unchanged && h.told[e.Feed.Source].IsZero():
		// A quiet feed of Events has such a gap every few minutes.
		h.told[e.Feed.Source] = e.At
		hole.Text = e.Feed.Source + " was listed again (expired) and had not changed, so only what came and went can be missing; more such gaps are not shown"
		return h.add(e.At, hole)
	case m.Unchanged, !m.Since.IsZero():
		return nil
	case m.Reason == event.ReasonInitial:
		hole.Kind, hole.Text = FirstSync, e.Feed.FeedName()+" is followed from "+words.Clock(e.At)+" on"
	default:
		hole.Text = fmt.Sprintf("%s was listed again at %s (%s): of what the watch missed, at most the net effect is known", e.Feed.FeedName(), words.Clock(e.At), m.Reason)
	}
	return h.addForFeed(e.At, hole)
}
