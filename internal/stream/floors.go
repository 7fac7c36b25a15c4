package stream

import (
	"context"

	"github.com/kubewake/kubewake/event"
)

// floor is where a feed's last finished full resync began. All that the feed holds was published after it.
type floor struct {
	sequence event.Sequence
	// place is that of the begin marker, or zero if it has not been found.
	place  uint64
	closed bool
}

// markerLog gathers markers, in any order, to find each feed's floor.
type markerLog struct {
	// ends holds each feed's newest end marker. A feed of which only a begin was seen has nil.
	ends   map[Key]*Event
	begins map[Key]map[event.Sequence]uint64
}

func newMarkerLog() *markerLog {
	return &markerLog{ends: map[Key]*Event{}, begins: map[Key]map[event.Sequence]uint64{}}
}

// add passes over foreign messages in silence, since the build that follows reports them.
func (l *markerLog) add(msg Message) error {
	e, _ := parse(msg)
	if e == nil || e.Marker == nil {
		return nil
	}
	if l.begins[e.Feed] == nil {
		l.begins[e.Feed], l.ends[e.Feed] = map[event.Sequence]uint64{}, nil
	}
	if e.Type == event.TypeResyncBegin {
		l.begins[e.Feed][e.Sequence] = e.Place
	} else if end := l.ends[e.Feed]; end == nil || end.Place < e.Place {
		l.ends[e.Feed] = e
	}
	return nil
}

func (l *markerLog) floor(feed Key) floor {
	end := l.ends[feed]
	if end == nil {
		return floor{}
	}
	return floor{sequence: end.Marker.Floor, place: l.begins[feed][end.Marker.Floor], closed: end.Marker.Reason == event.ReasonClosed}
}

func (l *markerLog) floors() map[Key]event.Sequence {
	floors := make(map[Key]event.Sequence, len(l.ends))
	for feed := range l.ends {
		floors[feed] = l.floor(feed).sequence
	}
	return floors
}

// readMarkers finds each feed's newest end marker. A build needs them first, since it meets one only after the objects that it rules out.
func (r *Reader) readMarkers(ctx context.Context) (*markerLog, error) {
	log, filters := newMarkerLog(), r.subjects(event.TokenResync)
	var newest uint64
	err := r.Stream.Scan(ctx, Span{Filters: filters, Start: FromLastOfEach()}, func(msg Message) error {
		newest = msg.Place
		return log.add(msg)
	})
	if err != nil {
		return nil, err
	}
	// A feed in the middle of a resync has a begin as its last marker. If that is its first message, no end can matter.
	return log, r.Stream.searchBack(ctx, filters, newest, log.add, func() bool {
		for feed, end := range log.ends {
			if end == nil && !log.isNew(feed) {
				return false
			}
		}
		return true
	})
}

// isNew reports whether the log has the marker with which a feed began.
func (l *markerLog) isNew(feed Key) bool {
	for sequence := range l.begins[feed] {
		if counterOf(sequence) == 1 {
			return true
		}
	}
	return false
}
