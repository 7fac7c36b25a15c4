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
	// Discreet is Text as of [state.Problem.Discreet], where that may differ.
	Discreet string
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
	// eachFeed leaves out no feed's hole for being like another's.
	eachFeed bool
	echoes   Echoes
	// quiet has the sources, or feeds, that have had an entry for a gap with no change.
	quiet map[string]bool
}

func newHoles(cluster string, emit func(Entry) error) *holes {
	return &holes{cluster: cluster, emit: emit, quiet: map[string]bool{}}
}

func (h *holes) add(at time.Time, hole Hole) error {
	return h.emit(Entry{Cluster: h.cluster, Time: at, Hole: &hole})
}

func (h *holes) addForFeed(at time.Time, hole Hole) error {
	if !h.eachFeed && !h.echoes.Admit(at, &hole) {
		return nil
	}
	return h.add(at, hole)
}

// Echoes gives what strikes many feeds at once one entry, and a second that says so.
// That is a source's feeds in many namespaces, and at a bridge's first start all.
type Echoes struct {
	// told holds when each source last had an entry for a kind of hole.
	told map[string]time.Time
}

// Admit reports whether a hole gets an entry, and may change its text.
func (e *Echoes) Admit(at time.Time, hole *Hole) bool {
	const together = time.Minute
	group, likewise := hole.Feed.Source, "the same holds for "+hole.Feed.Source+" in other namespaces"
	if hole.Kind == FirstSync {
		group, likewise = "", "the same holds for other feeds"
	} else if hole.Feed.Namespace == "" {
		return true
	}
	if e.told == nil {
		e.told = map[string]time.Time{}
	}
	for i, text := range []string{hole.Text, likewise} {
		if key := fmt.Sprint(group, hole.Kind, i); at.Sub(e.told[key]).Abs() > together {
			e.told[key], hole.Text = at, text
			return true
		}
	}
	return false
}

func (h *holes) outage(p state.Problem) error {
	at, kind, more := p.From, Outage, ""
	switch {
	case p.To.IsZero():
		more = "; what changed since is not known"
	case p.Cause == state.FeedGap:
		at, kind, more = p.To, Gap, ": at most their net effect is known"
	}
	return h.addForFeed(at, Hole{kind, p.Error() + more, p.Discreet().Error() + more, p.Feed, p.From, p.To})
}

// marker adds the hole that an end marker shows. A gap that says since when it lasted comes as an outage.
func (h *holes) marker(e *wire.Event) error {
	hole := Hole{Kind: Gap, Feed: e.Feed, To: e.At}
	quiet := e.Feed.Source
	if h.eachFeed {
		quiet = e.Feed.FeedName()
	}
	switch m := e.Marker; {
	case e.Type != event.TypeResyncEnd || !m.Gap || m.Reason == event.ReasonClosed:
		return nil
	case m.Unchanged && !h.quiet[quiet]:
		// A quiet feed of Events has such a gap every few minutes.
		h.quiet[quiet] = true
		hole.Text = quiet + " was listed again (expired) and had not changed, so only what came and went can be missing; more such gaps are not shown"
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
