package log

import (
	"context"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// heartbeatTimeout is how long a replica may take to bring a heartbeat that is known to be stored.
const heartbeatTimeout = 5 * time.Second

// Markers is what markers and checkpoints, taken in any order, say of where each feed's objects lie.
type Markers map[wire.Key]*feedMarkers

type feedMarkers struct {
	// end is the newest end marker, or nil. All that the feed holds was published after the begin marker that its Floor names.
	end *wire.Event
	// begins holds the offset of each begin marker.
	begins map[event.Sequence]uint64
	// counter and live are the feed's counter and count in the newest message, which is at offset.
	counter, live, offset uint64
	// removed is the highest [wire.HeaderRemoved].
	removed uint64
}

// Add passes over foreign messages in silence, since the read that follows reports them.
func (s Markers) Add(msg wire.Message) error {
	e, _ := wire.Parse(msg)
	if e == nil || e.Marker == nil && e.Checkpoint == nil {
		return nil
	}
	fd := s[e.Feed]
	if fd == nil {
		fd = &feedMarkers{begins: map[event.Sequence]uint64{}}
		s[e.Feed] = fd
	}
	switch {
	case e.Type == event.TypeResyncBegin:
		fd.begins[e.Sequence] = e.Offset
	case e.Type == event.TypeResyncEnd && (fd.end == nil || fd.end.Offset < e.Offset):
		fd.end = e
	}
	// What cannot be read here only makes the choice of how to read worse.
	fd.removed = max(fd.removed, wire.Number(msg.Header, wire.HeaderRemoved))
	if e.Offset > fd.offset {
		fd.counter, fd.live, fd.offset = e.State().Counter, uint64(max(e.Count, 0)), e.Offset
	}
	return nil
}

// floor returns the offset of the begin marker that the newest end names as its floor, or zero if that has not been seen.
func (fd *feedMarkers) floor() uint64 {
	if fd == nil || fd.end == nil {
		return 0
	}
	return fd.begins[fd.end.Marker.Floor]
}

// mayHaveEnd reports whether an end marker that has not been seen may lie before the begin markers that have.
func (fd *feedMarkers) mayHaveEnd() bool {
	for sequence := range fd.begins {
		if wire.Counter(sequence) == 1 {
			return false
		}
	}
	return fd.end == nil && len(fd.begins) > 0
}

// Floor returns the offset from which a feed's state can be read, which is zero if that is not known. closed says that the feed has no objects.
func (s Markers) Floor(feed wire.Key) (offset uint64, closed bool) {
	fd := s[feed]
	return fd.floor(), fd != nil && fd.end != nil && fd.end.Marker.Reason == event.ReasonClosed && fd.offset == fd.end.Offset
}

// Floors returns the floor of each feed that has an end marker.
func (s Markers) Floors() map[wire.Key]event.Sequence {
	floors := make(map[wire.Key]event.Sequence, len(s))
	for feed, fd := range s {
		if fd.end != nil {
			floors[feed] = fd.end.Marker.Floor
		}
	}
	return floors
}

// Markers finds each feed's newest end marker. A build needs them first, since it meets one only after the objects that it rules out.
// If heartbeat is set, it waits for the heartbeat at that offset, so that a replica that is behind cannot hide a feed.
func (r Reader) Markers(ctx context.Context, heartbeat uint64) (Markers, error) {
	span, markers := Span{Filters: r.OutlineFilters(), Start: Start{LastOfEach: true}}, r.Subjects(event.TokenResync)
	if r.Tenant {
		span.Filters = markers
	}
	cursor, err := r.Log.Open(ctx, span)
	if err != nil {
		return nil, err
	}
	defer cursor.Close()
	found, newest := Markers{}, uint64(0)
	for heard := time.Now(); !cursor.CaughtUp() || newest < heartbeat; {
		batch, err := cursor.Next(ctx)
		switch {
		case err != nil:
			return nil, err
		case len(batch) > 0:
			heard = time.Now()
		case time.Since(heard) > heartbeatTimeout:
			return nil, fmt.Errorf("%w: the message at %d did not come", ErrLost, heartbeat)
		}
		for _, msg := range batch {
			newest, _ = msg.Offset, found.Add(msg)
		}
	}
	// A feed in the middle of a resync has a begin as its last marker.
	var unfinished uint64
	for _, fd := range found {
		if fd.mayHaveEnd() {
			unfinished = max(unfinished, fd.offset)
		}
	}
	return found, SearchBack(ctx, r.Log, markers, unfinished, found.Add, func() bool {
		for _, fd := range found {
			if fd.mayHaveEnd() {
				return false
			}
		}
		return true
	})
}
