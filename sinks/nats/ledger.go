package nats

import (
	"sync"
	"time"
)

// ledgerSteps is how many marks span the stream's limit in bytes.
const ledgerSteps = 64

// ledger counts the bytes written, across epochs, to tell how far back the stream's limit reaches.
// Each message stores its offset in this count, which also identifies it after a lost acknowledgement.
type ledger struct {
	limit uint64

	mu     sync.Mutex
	offset uint64
	marks  []mark
	half   time.Time
}

type mark struct {
	offset uint64
	at     time.Time
}

func (l *ledger) reach(offset uint64, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset <= l.offset {
		return
	}
	l.offset = offset
	if l.limit == 0 {
		return
	}
	step := l.limit / ledgerSteps
	if n := len(l.marks); n == 0 || offset-l.marks[n-1].offset >= step {
		l.marks = append(l.marks, mark{offset, at})
	}
	// One step early, since marks are a step apart.
	for len(l.marks) > 0 && offset-l.marks[0].offset >= l.limit/2-step {
		l.half, l.marks = l.marks[0].at.Add(time.Millisecond), l.marks[1:]
	}
}

func (l *ledger) position() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offset
}

func (l *ledger) halfWay() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.half
}
