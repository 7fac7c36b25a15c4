package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/wire"
)

// WriterOptions describe one writer's term.
type WriterOptions struct {
	// Prefix and Cluster are the first two subject tokens.
	Prefix, Cluster string
	// ClusterID is the cluster's identity, or empty if it is not known.
	ClusterID string
	Epoch     uint64
	// Committed, if set, is told of each commit. It must not keep the batch.
	Committed func(batch []Message, took time.Duration)
}

// Writer carries all feeds' messages to the sink for one epoch, with one commit in flight.
type Writer struct {
	sink       Sink
	options    WriterOptions
	cluster    string // ClusterID, as feeds store it
	queue      *queue
	heartbeats lane // which carries descriptions too
	ids        atomic.Uint64
	// ahead is the budget of aheadBytes that all feeds share.
	ahead *semaphore.Weighted

	mu     sync.Mutex
	feeds  map[FeedID]*Feed
	closed closedFeeds
}

// NewWriter returns a writer whose feeds continue from what was recovered.
func NewWriter(sink Sink, from *Recovery, options WriterOptions) *Writer {
	w := &Writer{sink: sink, options: options, queue: newQueue(), ahead: semaphore.NewWeighted(aheadBytes), feeds: map[FeedID]*Feed{}}
	if options.ClusterID != "" {
		sum := sha256.Sum256([]byte(options.ClusterID))
		w.cluster = hex.EncodeToString(sum[:6])
	}
	for id, found := range from.feeds {
		if c := from.core(found); c.Closed {
			w.closed.add(id, c.Counter)
		} else {
			w.feeds[id] = w.newFeed(id, c)
			w.feeds[id].lane.stats.churn = found.churn
		}
	}
	*from = Recovery{}
	return w
}

// Run commits until ctx ends or the sink fails. What queues up during one commit is the next.
func (w *Writer) Run(ctx context.Context) error {
	var batch []Message
	for {
		w.queue.gather()
		if batch = w.queue.take(batch[:0]); len(batch) == 0 {
			select {
			case <-w.queue.work:
				continue
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		began := time.Now()
		if err := w.sink.Commit(ctx, batch); err != nil {
			return err
		}
		took := time.Since(began)
		if w.options.Committed != nil {
			w.options.Committed(batch, took)
		}
		w.queue.acknowledge(took)
		clear(batch)
	}
}

// Flush waits until nothing is queued.
func (w *Writer) Flush(ctx context.Context) error {
	return w.queue.await(ctx, func() bool { return len(w.queue.active) == 0 })
}

// Backlog returns the bytes that wait for a commit, and since when none has succeeded.
func (w *Writer) Backlog() (bytes int, since time.Time) {
	w.queue.mu.Lock()
	defer w.queue.mu.Unlock()
	if len(w.queue.active) == 0 {
		return 0, time.Time{}
	}
	return w.queue.bytes, w.queue.since
}

// Feeds returns the feeds that are not closed, whether they run or were only recovered.
func (w *Writer) Feeds() []*Feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.AppendSeq(make([]*Feed, 0, len(w.feeds)), maps.Values(w.feeds))
}

// Feed returns the feed of that name, which it creates if need be.
func (w *Writer) Feed(id FeedID) *Feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.feeds[id] == nil {
		w.feeds[id] = w.newFeed(id, core{FeedState: wire.FeedState{Counter: w.closed.reopen(id), Closed: true}})
	}
	return w.feeds[id]
}

func (w *Writer) forget(id FeedID, counter uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.feeds, id)
	w.closed.add(id, counter)
}

// SnapshotBytes returns about what a full resync of every feed takes in the stream.
func (w *Writer) SnapshotBytes() int64 {
	var bytes int64
	for _, f := range w.Feeds() {
		status := f.Status()
		w.queue.withStats(&f.lane, func(t *laneStats) { bytes += t.snapshotBytes(status.Objects, status.Bytes) })
	}
	return bytes
}

func (w *Writer) nextID() string { return plainID(w.options.Epoch, w.ids.Add(1)) }

// plainID is the id of a message that has no sequence. The letter keeps the two kinds apart.
func plainID(epoch, n uint64) string { return fmt.Sprintf("%013d-n%d", epoch, n) }
