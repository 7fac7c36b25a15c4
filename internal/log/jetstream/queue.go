package jetstream

import (
	"container/list"
	"sync"

	"github.com/kubewake/kubewake/internal/wire"
)

// A queue stops asking for more once it holds this much. A pull that is open still arrives.
const (
	queueEvents = 1000
	queueBytes  = 8 << 20
)

// task is an event that waits for a handler, or is with one.
type task struct {
	msg   wire.Message
	event *wire.Event
	// previous is the message that was read before this one. All up to it is done once this task is the oldest.
	previous wire.Record
	// waits counts the unfinished tasks that must finish first, and blocks holds those that wait for this one.
	waits  int
	blocks []*task
	entry  *list.Element
}

// queue stands between the goroutine that reads and those that handle. With one worker it gives events in the
// stream's order. With more, an event waits for the earlier ones of its object, and a marker is a barrier for its feed.
type queue struct {
	parallel bool
	// passed is told, in order, of messages up to which all has been handled. It is called with the lock held.
	passed func(wire.Record)

	mu sync.Mutex
	// work is signalled when a task is ready or none will be, and room when one has finished.
	work, room sync.Cond
	// unfinished holds the tasks in the stream's order, and bytes is their size.
	unfinished list.List
	bytes      int
	ready      []*task
	// byKey holds the newest unfinished task of each object, and barriers the newest unfinished marker of each feed.
	byKey, barriers map[wire.Key]*task
	// newest is the last message that was read.
	newest wire.Record
	// closed means that nothing more is added. After err is set, nothing more is handed out.
	closed bool
	err    error
}

func newQueue(workers int, passed func(wire.Record)) *queue {
	q := &queue{parallel: workers > 1, passed: passed, byKey: map[wire.Key]*task{}, barriers: map[wire.Key]*task{}}
	q.work.L, q.room.L = &q.mu, &q.mu
	return q
}

// add takes the next message. With no event, it needs no handler.
func (q *queue) add(msg wire.Message, e *wire.Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	previous := q.newest
	q.newest = msg.Record
	if e == nil {
		if q.unfinished.Len() == 0 {
			q.passed(q.newest)
		}
		return
	}
	t := &task{msg: msg, event: e, previous: previous}
	if q.parallel {
		q.order(t)
	}
	t.entry = q.unfinished.PushBack(t)
	q.bytes += len(e.Data)
	if t.waits == 0 {
		q.ready = append(q.ready, t)
		q.work.Signal()
	}
}

// order makes a task wait for those that it must not overtake.
func (q *queue) order(t *task) {
	after := func(earlier *task) {
		if earlier != nil {
			earlier.blocks = append(earlier.blocks, t)
			t.waits++
		}
	}
	if t.event.Marker == nil {
		after(q.byKey[t.event.Key])
		after(q.barriers[t.event.Feed])
		q.byKey[t.event.Key] = t
		return
	}
	for entry := q.unfinished.Front(); entry != nil; entry = entry.Next() {
		if earlier := entry.Value.(*task); earlier.event.Feed == t.event.Feed {
			after(earlier)
		}
	}
	q.barriers[t.event.Feed] = t
}

// next waits for a task. It returns nil once there will be none.
func (q *queue) next() *task {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.err == nil && len(q.ready) == 0 && (!q.closed || q.unfinished.Len() > 0) {
		q.work.Wait()
	}
	if q.err != nil || len(q.ready) == 0 {
		return nil
	}
	t := q.ready[0]
	q.ready[0], q.ready = nil, q.ready[1:]
	return t
}

func (q *queue) finish(t *task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasOldest := q.unfinished.Front() == t.entry
	q.unfinished.Remove(t.entry)
	q.bytes -= len(t.event.Data)
	if q.byKey[t.event.Key] == t {
		delete(q.byKey, t.event.Key)
	}
	if q.barriers[t.event.Feed] == t {
		delete(q.barriers, t.event.Feed)
	}
	for _, later := range t.blocks {
		later.waits--
		if later.waits == 0 {
			q.ready = append(q.ready, later)
			q.work.Signal()
		}
	}
	switch oldest := q.unfinished.Front(); {
	case oldest == nil:
		q.passed(q.newest)
		q.work.Broadcast()
	case wasOldest:
		q.passed(oldest.Value.(*task).previous)
	}
	if !q.full() {
		q.room.Signal()
	}
}

func (q *queue) full() bool { return q.unfinished.Len() >= queueEvents || q.bytes >= queueBytes }

// awaitRoom reports whether it had to wait, and why the queue has stopped, if it has.
func (q *queue) awaitRoom() (waited bool, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.err == nil && q.full() {
		waited = true
		q.room.Wait()
	}
	return waited, q.err
}

// close lets the workers end once they have handled what is there.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.work.Broadcast()
}

// stop lets the workers end once they have returned from their handlers. The first cause is kept.
func (q *queue) stop(cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.err == nil {
		q.err = cause
	}
	q.work.Broadcast()
	q.room.Broadcast()
}

func (q *queue) cause() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.err
}
