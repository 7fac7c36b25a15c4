package nats

import (
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

// removals holds, for each open feed, about how many of its removals the stream has. Markers store
// that number, so that a reader can tell whether starting at the feed's floor would skip many dead names.
type removals map[pipeline.FeedID]uint64

// note counts a message. If it is a marker, the feed has at least the removals that it was stored with.
func (r removals) note(subject string, h *wire.Header, stored uint64) {
	if !isMarker(h.Type) && !h.Type.Removes() {
		return
	}
	id := feedOf(subject, h)
	n := max(r[id], stored)
	switch {
	case h.Type.Removes():
		n++
	case h.Type == event.TypeResyncEnd:
		if state, _ := wire.ParseFeed(h.Feed); state.Resync.Reason == event.ReasonClosed {
			n = 0
		}
	}
	if n == 0 {
		delete(r, id)
		return
	}
	// The key must not keep the message alive.
	r[pipeline.FeedID{Source: strings.Clone(id.Source), Scope: strings.Clone(id.Scope)}] = n
}

func isMarker(t event.Type) bool { return t == event.TypeResyncBegin || t == event.TypeResyncEnd }

func feedOf(subject string, h *wire.Header) pipeline.FeedID {
	tokens, _ := event.ParseSubject(subject)
	scope, _ := wire.Scope(h.Feed)
	return pipeline.FeedID{Source: tokens.Source, Scope: scope}
}
