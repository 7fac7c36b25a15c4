package nats

import (
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

// floor is what a feed's markers store, so that a restart can skip the feed's dead names.
type floor struct {
	// finished is the stream sequence of the begin marker of the last full resync that ended, or zero if
	// that is not known. Every live object of the feed has its newest message after it.
	finished uint64
	// begun is the stream sequence of the last begin marker.
	begun uint64
	// removed is about how many removals of the feed the stream has.
	removed uint64
}

// after returns the floor once m is stored at sequence.
func (f floor) after(m *pipeline.Message, sequence uint64) floor {
	switch {
	case m.Header.Type.Removes():
		f.removed++
	case m.Header.Type == event.TypeResyncBegin:
		f.begun = sequence
	case m.End != nil && m.End.Mode == event.ModeFull:
		f.finished = f.begun
	}
	return f
}

// floors holds the floor of each open feed, as of the last acknowledged message.
type floors map[pipeline.FeedID]floor

// note takes in a message that is stored at sequence.
func (fs floors) note(m *pipeline.Message, sequence uint64) {
	if !isMarker(m.Header.Type) && !m.Header.Type.Removes() {
		return
	}
	id := feedOf(m.Subject, m.Header.Feed)
	if m.End != nil && m.End.Reason == event.ReasonClosed {
		delete(fs, id)
		return
	}
	fs.set(id, fs[id].after(m, sequence))
}

// set keeps no reference to the message that id was cut from.
func (fs floors) set(id pipeline.FeedID, f floor) {
	fs[pipeline.FeedID{Source: strings.Clone(id.Source), Scope: strings.Clone(id.Scope)}] = f
}

func isMarker(t event.Type) bool { return t == event.TypeResyncBegin || t == event.TypeResyncEnd }

// feedOf names the feed of a message with the given Feed header.
func feedOf(subject, state string) pipeline.FeedID {
	tokens, _ := event.ParseSubject(subject)
	scope, _, _ := strings.Cut(strings.TrimPrefix(state, "scope="), "&")
	return pipeline.FeedID{Source: tokens.Source, Scope: scope}
}
