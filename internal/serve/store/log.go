package store

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
)

const (
	// keptBytes is how much of its log a store keeps for watches that resume. Older versions are looked up in the stream.
	keptBytes = 4 << 20
	// MaxBehind is how many bytes of changes a watcher may have still to read.
	MaxBehind = 64 << 20
	// entryBytes is about what an entry takes without its objects.
	entryBytes = 256
	// maxDoubted bounds the versions that are remembered from before the log.
	maxDoubted = 100_000
)

// ErrTooFar means that more than [MaxBehind] has changed since a version.
var ErrTooFar = errors.New("too much has changed since")

// Entry is a change, a version that a feed has reached, or both. It never changes once it is in the log.
//
// The log is a chain. Each watcher holds its own link, so it reads with no lock and nobody waits for it.
type Entry struct {
	next atomic.Pointer[Entry]
	// rejoins is set on a replay's last entry. It is the entry of the live log that has the same state.
	rejoins *Entry
	// offset counts the bytes of the log up to and with this entry, so it also tells entries apart.
	offset int64
	place  uint64
	feed   stream.Key
	// version is the one that a client has after this entry.
	version string
	// marks means that the feed had reached version here, so a watch may resume after the entry.
	marks bool
	// watched means that version came with a watch event. Unlike a list's or a bookmark's, no sibling feed has that one too.
	watched             bool
	rewound, endsResync bool
	before, after       *Object

	mu     sync.Mutex
	frames []frame
}

func (e *Entry) following() *Entry {
	if e.rejoins != nil {
		return e.rejoins.following()
	}
	return e.next.Load()
}

type log struct {
	// head is the entry before the oldest that is kept, and tail is the newest. head is the last entry of its place.
	head, tail *Entry
	// wake is closed by the next entry. It is nil while nobody waits.
	wake chan struct{}
	// These say which versions may have a place at or before head: each feed's
	// version there, those of lists, and with doubtAll any, as after etcd was restored.
	atHead   map[stream.Key]string
	doubted  map[string]bool
	doubtAll bool
	// keepFrom is set in a replay, which keeps all from that place on, and nothing before.
	keepFrom uint64
}

func (l *log) start(markers []event.Marker) {
	l.head = new(Entry)
	l.tail, l.atHead, l.doubted = l.head, map[stream.Key]string{}, map[string]bool{}
	for _, marker := range markers {
		l.doubt(marker.ResourceVersion, marker.Reason == event.ReasonRewound)
	}
}

func (l *log) doubt(version string, all bool) {
	l.doubtAll = l.doubtAll || all || len(l.doubted) >= maxDoubted
	if !l.doubtAll {
		l.doubted[version] = true
	}
}

func (l *log) append(e *Entry) {
	e.offset = l.tail.offset + entryBytes + max(e.before.size(), e.after.size())
	l.tail.next.Store(e)
	l.tail = e
	if l.wake != nil {
		close(l.wake)
		l.wake = nil
	}
}

func (l *log) trim() error {
	switch {
	case l.keepFrom == 0:
	case l.tail.place < l.keepFrom:
		l.head = l.tail
		return nil
	case l.tail.offset-l.head.offset > MaxBehind:
		return ErrTooFar
	default:
		return nil
	}
	for next := l.head.following(); next != nil && (l.tail.offset-l.head.offset > keptBytes || next.place == l.head.place); next = next.following() {
		l.head = next
		if next.marks {
			l.atHead[next.feed] = next.version
		}
		if next.rewound || next.endsResync {
			l.doubt(next.version, next.rewound)
		}
	}
	return nil
}
