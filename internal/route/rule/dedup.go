package rule

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Dedup tells which of a hub's events a route owes nothing for. A hub copies a cluster's whole history when that is added
// or repaired, to offsets that the route's position has not passed. Events of any other stream are left to the position.
// It is not safe for concurrent use.
type Dedup struct {
	// from is when the route began.
	from time.Time
	// stored holds, by [FeedKey], how far the route had come before.
	stored map[string]event.Sequence
	feeds  map[string]*dedupFeed // by the events' source
}

type dedupFeed struct {
	// read is the newest sequence that was let through, and done the one up to which all of those are finished.
	read, done event.Sequence
	// saved is the newest value of done that is known to be stored.
	saved event.Sequence
	// open holds the sequences after done, in order. Those that are finished, though an earlier one is not, are also in ahead.
	open  []event.Sequence
	ahead map[event.Sequence]bool
}

// FeedKey stands for an event's source in a subject.
func FeedKey(source string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(source))) }

// NewDedup is for a route that began at a time, with what was stored of [Dedup.Unsaved].
func NewDedup(from time.Time, stored map[string]event.Sequence) *Dedup {
	// An event's time has no finer part.
	return &Dedup{from: from.Truncate(time.Millisecond), stored: stored, feeds: map[string]*dedupFeed{}}
}

// Skip must be shown the events in the stream's order. It reports whether one is older than the route, or has come before.
func (l *Dedup) Skip(e *wire.Event) bool {
	if e.Origin == 0 || e.Sequence == "" {
		return false
	}
	if e.Time.Before(l.from) {
		return true
	}
	fd := l.feeds[e.Source]
	if fd == nil {
		done := l.stored[FeedKey(e.Source)]
		fd = &dedupFeed{read: done, done: done, saved: done, ahead: map[event.Sequence]bool{}}
		l.feeds[e.Source] = fd
	}
	if e.Sequence <= fd.read {
		return true
	}
	fd.read, fd.open = e.Sequence, append(fd.open, e.Sequence)
	return false
}

// Finish notes that an event was sent, set aside or not chosen. Events may finish in any order.
func (l *Dedup) Finish(e *wire.Event) {
	fd := l.feeds[e.Source]
	if fd == nil || e.Sequence == "" {
		return
	}
	fd.ahead[e.Sequence] = true
	for len(fd.open) > 0 && fd.ahead[fd.open[0]] {
		delete(fd.ahead, fd.open[0])
		fd.done, fd.open = fd.open[0], fd.open[1:]
	}
}

// Unsaved returns, by the events' source, how far each feed is finished that has moved since [Dedup.Saved].
func (l *Dedup) Unsaved() map[string]event.Sequence {
	unsaved := map[string]event.Sequence{}
	for source, fd := range l.feeds {
		if fd.done != fd.saved {
			unsaved[source] = fd.done
		}
	}
	return unsaved
}

// Saved notes that an entry of [Dedup.Unsaved] has been stored.
func (l *Dedup) Saved(source string, done event.Sequence) { l.feeds[source].saved = done }
