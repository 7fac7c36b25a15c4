package stream

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/event"
)

// HeaderRemoved is the header in which a marker says about how many of its feed's removals the stream has.
const HeaderRemoved = "Kubewake-Removed"

// survey is what markers and checkpoints, taken in any order, say of where each feed's objects lie.
type survey map[Key]*feedSurvey

type feedSurvey struct {
	// end is the newest end marker, or nil. All that the feed holds was published after the begin marker that its Floor names.
	end *Event
	// begins holds the place of each begin marker.
	begins map[event.Sequence]uint64
	// counter and live are the feed's counter and count in the newest message, which is at place.
	counter, live, place uint64
	// removed is the highest [HeaderRemoved].
	removed uint64
}

// add passes over foreign messages in silence, since the read that follows reports them.
func (s survey) add(msg Message) error {
	e, _ := parse(msg)
	if e == nil || e.Marker == nil && e.Checkpoint == nil {
		return nil
	}
	fd := s[e.Feed]
	if fd == nil {
		fd = &feedSurvey{begins: map[event.Sequence]uint64{}}
		s[e.Feed] = fd
	}
	switch {
	case e.Type == event.TypeResyncBegin:
		fd.begins[e.Sequence] = e.Place
	case e.Type == event.TypeResyncEnd && (fd.end == nil || fd.end.Place < e.Place):
		fd.end = e
	}
	// What cannot be read here only makes the choice of how to read worse.
	removed, _ := strconv.ParseUint(msg.Header.Get(HeaderRemoved), 10, 64)
	fd.removed = max(fd.removed, removed)
	if e.Place > fd.place {
		state, _ := url.ParseQuery(msg.Header.Get(headerFeed))
		fd.counter, _ = strconv.ParseUint(state.Get("counter"), 10, 64)
		fd.live, fd.place = uint64(max(e.Count, 0)), e.Place
	}
	return nil
}

// floorPlace returns the place of the begin marker that the newest end names as its floor, or zero if that has not been seen.
func (fd *feedSurvey) floorPlace() uint64 {
	if fd == nil || fd.end == nil {
		return 0
	}
	return fd.begins[fd.end.Marker.Floor]
}

// mayHaveEnd reports whether an end marker that has not been seen may lie before the begin markers that have.
func (fd *feedSurvey) mayHaveEnd() bool {
	for sequence := range fd.begins {
		if counterOf(sequence) == 1 {
			return false
		}
	}
	return fd.end == nil && len(fd.begins) > 0
}

func (s survey) floors() map[Key]event.Sequence {
	floors := make(map[Key]event.Sequence, len(s))
	for feed, fd := range s {
		if fd.end != nil {
			floors[feed] = fd.end.Marker.Floor
		}
	}
	return floors
}

// survey finds each feed's newest end marker. A build needs them first, since it meets one only after the objects that it rules out.
// If heartbeat is set, the survey waits for the heartbeat at that place, so that a replica that is behind cannot hide a feed.
func (r *Reader) survey(ctx context.Context, heartbeat uint64) (survey, error) {
	span, markers := Span{Filters: r.outlineFilters(), Start: FromLastOfEach()}, r.subjects(event.TokenResync)
	if r.Stream.Confined {
		span.Filters = markers
	}
	cursor, err := r.Stream.Open(ctx, span)
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	found, newest := survey{}, uint64(0)
	for heard := time.Now(); !cursor.CaughtUp() || newest < heartbeat; {
		batch, err := cursor.Next(ctx)
		switch {
		case err != nil:
			return nil, err
		case len(batch) > 0:
			heard = time.Now()
		case time.Since(heard) > requestTimeout:
			return nil, fmt.Errorf("%w: the message at %d did not come", ErrLost, heartbeat)
		}
		for _, msg := range batch {
			newest, _ = msg.Place, found.add(msg)
		}
	}
	// A feed in the middle of a resync has a begin as its last marker.
	var unfinished uint64
	for _, fd := range found {
		if fd.mayHaveEnd() {
			unfinished = max(unfinished, fd.place)
		}
	}
	return found, r.Stream.searchBack(ctx, markers, unfinished, found.add, func() bool {
		for _, fd := range found {
			if fd.mayHaveEnd() {
				return false
			}
		}
		return true
	})
}
