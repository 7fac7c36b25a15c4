package pipeline

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubewake/kubewake/event"
)

const (
	// A commit holds batchBytes if the sink is near. With one in flight, the rate is a commit for
	// each round trip, so commits grow with that: by bytesPerMillisecond, up to farBatchBytes.
	batchBytes          = 1 << 20
	farBatchBytes       = 4 << 20
	bytesPerMillisecond = 256 << 10
	// queueBytes holds the commit in flight and the next one, if the sink is near.
	queueBytes = 2 * batchBytes
	// A lane is light while it holds no more than lightBytes. For sharedFor after one has competed with a backlog,
	// commits are sharedDivisor times smaller, since the next light message must wait for one.
	lightBytes    = 32 << 10
	sharedFor     = time.Second
	sharedDivisor = 4
	// batchMessages is the most that NATS takes in one atomic batch.
	batchMessages = 1000
	// gatherFor is how long snapshots may wait for others to fill their commit.
	gatherFor = 25 * time.Millisecond
)

// queue holds accepted messages until they are acknowledged. It serves feeds round-robin, so that a busy one cannot
// starve the rest. However many feeds there are, it holds at most three commits' bytes, two events, and their checkpoints.
type queue struct {
	mu     sync.Mutex
	active []*lane // those with messages, in the order in which they are served next
	// bytes counts the messages of all lanes, and the room that lanes have reserved.
	bytes int
	// overLimit is the one lane that was let into a full queue with a large event, until that is acknowledged.
	overLimit *lane
	// roundTrip is the time that the quickest commit took, or zero before the first.
	roundTrip time.Duration
	since     time.Time     // of the last progress, while there are messages
	shared    time.Time     // when a light lane last competed with a heavy one
	lightOnly bool          // the last commit was for light lanes only
	work      chan struct{} // signals that there is something to take
	acked     chan struct{} // closed, and replaced, by each acknowledgement
}

// lane holds one feed's queued messages.
type lane struct {
	messages []Message
	taken    int // how many of them are in flight
	bytes    int
	reserved int // the room for the event that the feed is encoding
	stats    laneStats
}

func newQueue() *queue {
	return &queue{work: make(chan struct{}, 1), acked: make(chan struct{})}
}

// commitBytes is the size at which a commit is cut off.
func (q *queue) commitBytes() int {
	return int(min(max(q.roundTrip.Milliseconds()*bytesPerMillisecond, batchBytes), farBatchBytes))
}

// admit reserves size bytes for l, if there is room. Room for a third commit is kept for lanes that
// hold little, and one empty lane at a time may pass all limits, so that a large event does not starve.
func (q *queue) admit(l *lane, size int) bool {
	commit := q.commitBytes()
	switch {
	case q.bytes < 2*commit:
	case q.bytes+size <= 3*commit && l.bytes+size <= max(lightBytes, commit/(2*max(len(q.active), 1))):
	case q.overLimit == nil && l.bytes == 0:
		q.overLimit = l
	default:
		return false
	}
	l.reserved += size
	q.bytes += size
	return true
}

// await returns once ready, which is called under the lock, holds.
func (q *queue) await(ctx context.Context, ready func() bool) error {
	for {
		q.mu.Lock()
		ok, acked := ready(), q.acked
		q.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-acked:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// reserve waits for room for an event with size bytes of data. The caller must push it next.
func (q *queue) reserve(ctx context.Context, l *lane, size int) error {
	return q.await(ctx, func() bool { return q.admit(l, size+recordOverhead) })
}

// holds reports whether a message of the given type is waiting in l.
func (q *queue) holds(l *lane, typ event.Type) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(l.messages, func(m Message) bool { return m.Header.Type == typ })
}

// withStats calls use with l's statistics, under the lock.
func (q *queue) withStats(l *lane, use func(*laneStats)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	use(&l.stats)
}

// push queues one event with its parts. It never blocks: the caller reserves room first.
func (q *queue) push(l *lane, messages []Message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	idle := len(q.active) == 0
	if idle {
		q.since = time.Now()
	}
	if len(l.messages) == 0 {
		q.active = append(q.active, l)
	}
	l.messages = append(l.messages, messages...)
	l.stats.note(messages)
	q.bytes, l.reserved = q.bytes-l.reserved, 0
	for i := range messages {
		size := messages[i].Size()
		l.bytes += size
		q.bytes += size
	}
	if idle || !q.mayWait(l) {
		signal(q.work)
	}
}

// mayWait reports whether a lane is in the middle of a list, with room left in the next commit.
func (q *queue) mayWait(l *lane) bool {
	return q.bytes < q.commitBytes() && l.messages[0].Header.Type == event.TypeSnapshot && l.messages[len(l.messages)-1].Header.Type == event.TypeSnapshot
}

// gather lets lists fill the next commit, since NATS needs much less CPU for a few large ones. Any other message ends the wait.
func (q *queue) gather() {
	allMayWait := func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return len(q.active) > 0 && !slices.ContainsFunc(q.active, func(l *lane) bool { return !q.mayWait(l) })
	}
	for until := time.Now().Add(gatherFor); allMayWait(); {
		select {
		case <-q.work:
		case <-time.After(time.Until(until)):
			return
		}
	}
}

// take appends the next commit to batch, taking one event from each lane, round-robin.
func (q *queue) take(batch []Message) []Message {
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting, size, limit := q.nextLanes(), 0, q.commitBytes()
	if time.Since(q.shared) < sharedFor {
		limit /= sharedDivisor
	}
	for len(waiting) > 0 {
		next := waiting[:0]
		for _, l := range waiting {
			if size >= limit || len(batch) >= batchMessages {
				return batch
			}
			for part := true; part; l.taken++ { // parts stay next to their event
				m := &l.messages[l.taken]
				batch, size, part = append(batch, *m), size+m.Size(), m.Header.Type == event.TypePart
			}
			if l.taken < len(l.messages) {
				next = append(next, l)
			}
		}
		waiting = next
	}
	return batch
}

// nextLanes returns the lanes for the next commit. Beside a backlog, light lanes get every
// other commit to themselves, since a small one is acknowledged much sooner.
func (q *queue) nextLanes() []*lane {
	lanes := slices.Clone(q.active)
	isHeavy := func(l *lane) bool { return l.bytes > lightBytes }
	if !q.lightOnly && slices.ContainsFunc(lanes, isHeavy) {
		if light := slices.DeleteFunc(slices.Clone(lanes), isHeavy); len(light) > 0 {
			q.lightOnly, q.shared = true, time.Now()
			return light
		}
	}
	q.lightOnly = false
	return lanes
}

// acknowledge drops what was taken, in a commit that took the given time. Lanes that were not served come first next time.
func (q *queue) acknowledge(took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.roundTrip == 0 || took < q.roundTrip {
		q.roundTrip = max(took, time.Nanosecond)
	}
	var served []*lane
	unserved := q.active[:0]
	for _, l := range q.active {
		if l.taken == 0 {
			unserved = append(unserved, l)
			continue
		}
		for i := range l.taken {
			size := l.messages[i].Size()
			l.bytes -= size
			q.bytes -= size
			l.messages[i].releaseBody()
		}
		if q.overLimit == l {
			q.overLimit = nil
		}
		l.messages, l.taken = slices.Delete(l.messages, 0, l.taken), 0
		if len(l.messages) > 0 {
			served = append(served, l)
		} else {
			l.messages = nil // thousands of idle feeds must not keep their buffers
		}
	}
	q.active, q.since = append(q.active[:len(unserved)], served...), time.Now()
	close(q.acked)
	q.acked = make(chan struct{})
}

// last returns a copy of the body of the newest message for a subject in l.
func (q *queue) last(l *lane, subject string) ([]byte, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := len(l.messages) - 1; i >= 0; i-- {
		if l.messages[i].Subject == subject {
			return bytes.Clone(l.messages[i].Body), true
		}
	}
	return nil, false
}

// signal wakes the one reader of a channel with a buffer of one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
