package nats

import (
	"sync"
	"time"
)

// counterSteps is how many marks span the stream's limit in bytes.
const counterSteps = 64

// byteCounter counts the bytes written, across epochs, to tell how far back the stream's limit reaches.
// Each message stores its offset in this count, which also identifies it after a lost acknowledgement.
type byteCounter struct {
	limit uint64

	mu     sync.Mutex
	offset uint64
	// marks are at least a step apart, oldest first. Only the first can be more than the limit behind.
	marks []mark
}

// mark says that the message at offset was stored by a time.
type mark struct {
	offset uint64
	at     time.Time
}

func (l *byteCounter) step() uint64 { return max(l.limit/counterSteps, 1) }

// advanceTo records that the bytes between two offsets were stored by a time.
func (l *byteCounter) advanceTo(from, to uint64, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if to <= l.offset {
		return
	}
	l.offset = to
	if l.limit == 0 {
		return
	}
	if n := len(l.marks); n == 0 || from >= l.marks[n-1].offset+l.step() {
		l.marks = append(l.marks, mark{from, at})
	}
	for len(l.marks) > 1 && to-l.marks[1].offset >= l.limit {
		l.marks = l.marks[1:]
	}
}

func (l *byteCounter) total() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offset
}

// before returns the time before which records have about the given bytes after them, or zero if none has.
func (l *byteCounter) before(bytes uint64) (at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.marks {
		if l.offset-m.offset+l.step() < bytes { // one step early, since marks are a step apart
			break
		}
		at = m.at.Add(time.Millisecond)
	}
	return at
}
