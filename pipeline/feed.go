package pipeline

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// FeedOptions say how a feed runs.
type FeedOptions struct {
	// APIVersion and Kind complete a ref when the stream no longer has the object.
	APIVersion, Kind string
	// Fingerprint stands for all that decides the feed's content. A new one means a config resync.
	Fingerprint string
	// Mode is that of expired, requested and interval resyncs.
	Mode event.Mode
	// Interval, if set, is the longest time between resyncs.
	Interval time.Duration
	// Previous adds the form published before to modified events.
	Previous bool
	// Changes, if set, fills in the changes and managers of an added event, and of a
	// modified one whose earlier form the stream still has. earlier is nil for the first.
	Changes func(data *event.ObjectData, earlier, managedFields []byte)
	// Lost says that the stream is known to have lost messages of this feed.
	Lost bool
	// Created says that the feed's namespace or resource has just been created. If the
	// feed is new too, its first list is published as inferred added events.
	Created bool
	// Schema, if set, is the hash of the resource's schema just before the feed starts. See [Feed.NoteSchema].
	Schema string
	// Redact, if set, is applied to a form that is read back from the stream to be
	// published again, since it may have been shaped under another config.
	Redact func(ref event.Ref, object []byte) []byte
	// Lister, if set, makes the feed check itself. Checked must then be set too, and is told each verdict.
	Lister  Lister
	Checked func(Verdict)
	// Log, if set, gets a line for each change of state and each resync.
	Log *slog.Logger
}

// Feed runs one feed's decisions, and does their I/O. Run, Hold and Close must not overlap.
type Feed struct {
	id            FeedID
	writer        *Writer
	encoder       encoder
	lane          lane
	pendingUpkeep atomic.Pointer[Upkeep] // left by RunUpkeep for the holder of coreMu
	// current is set while a feed with previous or changes accepts a change, by the goroutine that does so.
	current prefetched
	// waiting counts the changes that the source has emitted and the feed has yet to accept.
	waiting atomic.Int32
	// resumed wakes the goroutine that runs the checks, which owns lastCheck.
	resumed   chan struct{}
	lastCheck time.Time

	coreMu       sync.Mutex // held from a decision until its messages are queued
	core         core
	options      FeedOptions
	err          error // once set, the core is ahead of the queue and nothing more is published
	scratch      []Message
	logged       event.State
	written      time.Time
	checkpointed time.Time
	listed       time.Time     // when the last list began
	listTook     time.Duration // how long the last full resync took

	mu        sync.Mutex // never held while waiting
	status    FeedStatus
	counter   uint64
	wanted    wire.Resync // to begin as soon as the feed is watching
	schema    string      // the core's
	newSchema string      // to hand to the core as soon as the feed is watching, or empty
	mode      event.Mode
	interrupt context.CancelFunc
}

// FeedStatus is a feed at one moment.
type FeedStatus struct {
	ID FeedID
	// State is empty for a feed that was recovered and has not been started.
	State   event.State
	Objects int
	// Bytes is about what a snapshot of the feed takes in the stream.
	Bytes int64
	// SnapshotTime is how long the last full resync took.
	SnapshotTime time.Duration
	// Closing says that the feed began to close, and must finish that before it can run.
	Closing  bool
	Sequence event.Sequence
	// Progress is when the API server last told the feed something.
	Progress time.Time
	// Checked is when it last agreed with a list of the cluster, or zero.
	Checked time.Time
}

func (w *Writer) newFeed(id FeedID, c core) *Feed {
	o := w.options
	c.epoch = o.Epoch
	f := &Feed{id: id, writer: w, core: c, resumed: make(chan struct{}, 1), encoder: encoder{
		subjects: o.Prefix + "." + o.Cluster + "." + id.Source + ".",
		source:   "/" + o.Cluster + "/" + id.Source + "/" + id.Scope,
		scope:    id.Scope,
		limit:    w.sink.MaxMessage(),
		nextID:   w.nextID,
	}}
	f.status = FeedStatus{ID: id, Progress: time.Now()}
	f.configure(FeedOptions{})
	f.updateStatus(false)
	return f
}

// Status never waits for the feed.
func (f *Feed) Status() FeedStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := f.status
	status.Sequence = event.NewSequence(f.writer.options.Epoch, f.counter)
	return status
}

// Run follows the source until stop ends, and then queues a checkpoint. ctx is the
// writer's: a change that was accepted is still queued after stop. An error ends the term.
func (f *Feed) Run(ctx, stop context.Context, source Source, options FeedOptions) error {
	err := f.decide(ctx, false, func(c *core) {
		f.configure(options)
		c.open(options, f.writer.cluster)
	})
	if options.Lister != nil {
		checking, stopChecking := context.WithCancel(stop)
		var checker sync.WaitGroup
		checker.Go(func() { f.keepChecking(ctx, checking) })
		defer checker.Wait()
		defer stopChecking()
	}
	for err == nil && stop.Err() == nil {
		run, interrupt := context.WithCancel(stop)
		f.mu.Lock()
		f.interrupt = interrupt
		f.mu.Unlock()
		f.follow(ctx, run, source)
		interrupt()
		err = f.decide(ctx, false, func(c *core) {
			wanted, schema := f.takeWanted()
			if schema != "" {
				c.noteSchema(schema)
			}
			if c.differs {
				wanted = merge(wanted, c.gap(event.ReasonRewound))
			}
			if wanted.Pending() {
				c.due(wanted)
			} else if schema == "" {
				c.pause()
			}
		})
	}
	return err
}

// Hold keeps a feed as it is, and says why it does not run.
func (f *Feed) Hold(ctx context.Context, why error, log *slog.Logger) error {
	return f.decide(ctx, false, func(c *core) {
		f.configure(FeedOptions{Log: log})
		c.report(event.StateFailing, why)
	})
}

// Close releases the feed's objects and waits until that is committed, so that
// another feed can take over its subjects. After it, ask the writer for a new Feed.
func (f *Feed) Close(ctx context.Context, options FeedOptions) error {
	var counter uint64
	err := f.decide(ctx, false, func(c *core) {
		f.configure(options)
		c.close()
		counter = c.Counter
	})
	if err == nil {
		err = f.writer.queue.await(ctx, func() bool { return len(f.lane.messages) == 0 })
	}
	if err == nil {
		f.writer.forget(f.id, counter)
	}
	return err
}

func (f *Feed) configure(options FeedOptions) {
	if options.Mode == "" {
		options.Mode = event.ModeDiff
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	f.options, f.core.mode = options, options.Mode
	f.mu.Lock()
	f.mode = options.Mode
	f.mu.Unlock()
}

func (f *Feed) start() Start {
	f.coreMu.Lock()
	defer f.coreMu.Unlock()
	return Start{Position: f.core.Position, Newest: f.core.Newest}
}

// accept is the source's emit.
func (f *Feed) accept(ctx, run context.Context, source Source, change Change) error {
	if err := run.Err(); err != nil {
		return err
	}
	if size := len(change.Object) + len(change.Ref.Name); size > f.encoder.limit && size > f.encoder.capacity()-stubOverhead && !change.Filtered {
		return f.encoder.tooLarge(size)
	}
	if change.Kind == Resumed {
		defer signal(f.resumed)
	}
	if change.Kind != ListEnd {
		return f.decide(ctx, change.Kind != Failing && change.Kind != Resumed, func(c *core) { c.apply(change) })
	}
	f.coreMu.Lock()
	missingRefs := f.core.missingRefs()
	f.coreMu.Unlock()
	surviving, err := source.Surviving(run, missingRefs)
	if err != nil {
		return err
	}
	return f.decide(ctx, true, func(c *core) { c.endList(change.Ref.ResourceVersion, surviving) })
}

// decide locks the core, and runs one step of the core with its messages going to the queue.
func (f *Feed) decide(ctx context.Context, progress bool, step func(*core)) error {
	f.coreMu.Lock()
	defer f.coreMu.Unlock()
	f.core.now = time.Now()
	f.core.out = func(d decision) {
		if f.err == nil {
			f.err = f.addEarlierForm(ctx, &d)
		}
		if f.err == nil {
			f.err = f.writer.queue.reserve(ctx, &f.lane, len(d.data.Object)+len(d.data.Previous)+changesBytes(&d.data))
		}
		f.publish(&d)
	}
	step(&f.core)
	f.runUpkeep()
	f.updateStatus(progress)
	return f.err
}

// updateStatus copies the core's state to where it can be read without coreMu.
func (f *Feed) updateStatus(progress bool) {
	c := &f.core
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.status
	s.State, s.Objects, s.Bytes, s.SnapshotTime = c.health.State, c.index.entries.count, c.index.bytes, f.listTook
	s.Closing, s.Checked, f.counter, f.schema = c.Resync.Reason == event.ReasonClosed, timeOf(c.Checked), c.Counter, c.Schema
	if progress {
		s.Progress = c.now
	}
	if f.interrupt != nil {
		f.interruptIfWanted()
		if f.err != nil || c.differs && s.State == event.StateWatching {
			f.interrupt()
		}
	}
}
