package store

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// keptBytes is how much of its log a store keeps for watches that resume. Older versions are looked up in the stream.
	keptBytes = 4 << 20
	// MaxBehind is how many bytes of changes a watcher may have still to read.
	MaxBehind = 64 << 20
	// checkEvery is after how many bytes of changes the watchers are checked for that.
	checkEvery = 1 << 20
	// entryBytes is about what an entry takes without its objects.
	entryBytes = 256
	// maxRecurring bounds the versions that are remembered from before the log.
	maxRecurring = 100_000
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
	// bytes counts the bytes of the log up to and with this entry, so it also tells entries apart.
	bytes  int64
	offset uint64
	feed   wire.Key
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

type changeLog struct {
	// head is the entry before the oldest that is kept, and tail is the newest. head is the last entry of its offset.
	head, tail *Entry
	// wake is closed by the next entry. It is nil while nobody waits.
	wake chan struct{}
	// Versions that may also occur at or before head, so that resuming from one needs a stream lookup:
	// each feed's version there, those of lists, and with allMayRecur any, as after etcd was restored.
	atHead      map[wire.Key]string
	mayRecur    map[string]bool
	allMayRecur bool
	// slow holds what to call for a watcher that falls more than [MaxBehind] behind.
	slow map[*Watcher]func()
	// keepFrom is set in a replay, which keeps all from that offset on, and nothing before.
	keepFrom uint64
}

func (l *changeLog) start(markers []event.Marker) {
	l.head, l.slow = new(Entry), map[*Watcher]func(){}
	l.tail, l.atHead, l.mayRecur = l.head, map[wire.Key]string{}, map[string]bool{}
	for _, marker := range markers {
		l.noteRecurring(marker.ResourceVersion, marker.Reason == event.ReasonRewound)
	}
}

func (l *changeLog) noteRecurring(version string, all bool) {
	l.allMayRecur = l.allMayRecur || all || len(l.mayRecur) >= maxRecurring
	if !l.allMayRecur {
		l.mayRecur[version] = true
	}
}

func (l *changeLog) append(e *Entry) {
	e.bytes = l.tail.bytes + entryBytes + max(e.before.size(), e.after.size())
	if e.bytes/checkEvery != l.tail.bytes/checkEvery {
		for w, drop := range l.slow {
			if e.bytes-w.read.Load() > MaxBehind {
				drop()
			}
		}
	}
	l.tail.next.Store(e)
	l.tail = e
	if l.wake != nil {
		close(l.wake)
		l.wake = nil
	}
}

func (l *changeLog) trim() error {
	switch {
	case l.keepFrom == 0:
	case l.tail.offset < l.keepFrom:
		l.head = l.tail
		return nil
	case l.tail.bytes-l.head.bytes > MaxBehind:
		return ErrTooFar
	default:
		return nil
	}
	for next := l.head.following(); next != nil && (l.tail.bytes-l.head.bytes > keptBytes || next.offset == l.head.offset); next = next.following() {
		l.head = next
		if next.marks {
			l.atHead[next.feed] = next.version
		}
		if next.rewound || next.endsResync {
			l.noteRecurring(next.version, next.rewound)
		}
	}
	return nil
}
