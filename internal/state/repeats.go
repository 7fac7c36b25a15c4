package state

import (
	"strconv"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Repeats tells the events that a log has copied a second time, as a hub does after a repair. The zero value has seen none.
type Repeats struct {
	// numbered holds each feed's newest sequence, and reports the id of its newest checkpoint or heartbeat.
	numbered map[wire.Key]event.Sequence
	reports  map[wire.Key]string
}

// Seen reports whether an event is no later in its feed than one that it was shown before.
func (r *Repeats) Seen(e *wire.Event) bool {
	if r.numbered == nil {
		r.numbered, r.reports = map[wire.Key]event.Sequence{}, map[wire.Key]string{}
	}
	switch {
	case e.Origin == 0:
	case e.Sequence != "":
		if e.Sequence <= r.numbered[e.Feed] {
			return true
		}
		r.numbered[e.Feed] = e.Sequence
	case e.Checkpoint != nil || e.Heartbeat != nil:
		if !reportFollows(r.reports[e.Feed], e.ID) {
			return true
		}
		r.reports[e.Feed] = e.ID
	}
	return false
}

// reportFollows compares the ids of two unnumbered messages of a feed, which are "<epoch>-n<count>".
func reportFollows(last, next string) bool {
	count := func(id string) uint64 {
		_, digits, _ := strings.Cut(id, "-n")
		n, _ := strconv.ParseUint(digits, 10, 64)
		return n
	}
	return epochOf(next) > epochOf(last) || epochOf(next) == epochOf(last) && count(next) > count(last)
}
