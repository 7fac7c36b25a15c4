package bridge

import (
	"reflect"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/pipeline"
)

// intervals says how often each periodic task is due. A short maxAge speeds everything up, so that nothing needed ages out.
type intervals struct {
	maxAge                             time.Duration
	maxBytes                           int64
	tick, check, heartbeat, checkpoint time.Duration
}

func intervalsFor(maxAge time.Duration, maxBytes int64) intervals {
	p := intervals{maxAge: maxAge, maxBytes: maxBytes, tick: time.Second, check: 10 * time.Second, heartbeat: 30 * time.Second, checkpoint: 5 * time.Minute}
	if maxAge > 0 {
		often := maxAge / 4
		p.tick, p.check, p.heartbeat, p.checkpoint = min(p.tick, often/5), min(p.check, often), min(p.heartbeat, often), min(p.checkpoint, often)
	}
	// These are looked at on a tick, and must not be late.
	p.heartbeat, p.checkpoint = p.heartbeat-p.tick, p.checkpoint-p.tick
	return p
}

const (
	tooFewBytes   = "the stream is too small for two snapshots, so it may lack live objects: raise nats.stream.maxBytes"
	tooShortAnAge = "the stream is too small for two snapshots, since one takes over half its age limit: raise nats.stream.maxAge"

	// reportBytes is more than a checkpoint takes in the stream, and than a heartbeat does beside its texts.
	reportBytes = 2000
)

// load is what the stream must hold, and what retention has removed so far.
type load struct {
	// snapshot is the bytes that refreshing everything writes. reports is the part of it that is checkpoints and the heartbeat.
	snapshot, reports int64
	// slowest is the longest that a feed's last full resync took.
	slowest time.Duration
	// gone is the time before which the stream has no records left, or zero.
	gone time.Time
	// filledBy returns the time since which so many bytes have been written, or zero.
	filledBy func(bytes int64) time.Time
}

// retention says what must be written again before the stream's limits take it, and names a limit that is too low.
func (p intervals) retention(now time.Time, l load) (u pipeline.Upkeep, problem string) {
	u.Every = p.checkpoint
	if p.maxAge > 0 {
		u.Stale = now.Add(-p.maxAge / 2)
	}
	slow := p.maxAge > 0 && 2*l.slowest > p.maxAge
	switch {
	case p.maxBytes > 0 && 2*l.snapshot > p.maxBytes:
		problem = tooFewBytes
	case slow:
		problem = tooShortAnAge
	}
	switch {
	case !slow && p.canRefresh(l.snapshot):
		u.Gone = l.gone
		if filled := l.filledBy(p.refreshAfter(l.snapshot)); filled.After(u.Stale) {
			u.Stale = filled
		}
	case p.canRefresh(l.reports):
		// Objects drop out, but readers must still find the bridge, its feeds and the problem.
		u.Pushed = l.filledBy(p.refreshAfter(l.reports))
	}
	return u, problem
}

// refreshAfter is how many bytes must follow a record before it is written again, if a refresh of all records takes size.
// That is half the stream, but at least a quarter more than size, so that no refresh can make the next one due.
func (p intervals) refreshAfter(size int64) int64 {
	return max(p.maxBytes/2, size+size/4+p.maxBytes/64)
}

// canRefresh reports whether records are still in the stream when [intervals.refreshAfter] makes them due.
func (p intervals) canRefresh(size int64) bool { return p.maxBytes == 0 || size+size/2 <= p.maxBytes }

// beatDue reports whether next must be written, after last was at the given time.
func (p intervals) beatDue(now, written time.Time, u *pipeline.Upkeep, last, next *event.Heartbeat) bool {
	news := *next
	news.Attribution = last.Attribution // It changes with each write to the cluster.
	return now.Sub(written) >= p.heartbeat || written.Before(u.Stale) || written.Before(u.Gone) || written.Before(u.Pushed) ||
		!reflect.DeepEqual(last, &news)
}

// upkeep has the feeds refresh what retention would take, and writes the heartbeat.
func (t *term) upkeep() {
	feeds, now, beatBytes := t.writer.Feeds(), time.Now(), textBytes(&t.beat)+reportBytes+t.describer.bytes()
	l := load{
		snapshot: t.writer.SnapshotBytes() + beatBytes, reports: int64(len(feeds))*reportBytes + beatBytes,
		gone: t.usage.Load().Gone, filledBy: t.sink.FilledBy,
	}
	for _, feed := range feeds {
		l.slowest = max(l.slowest, feed.Status().SnapshotTime)
	}
	u, problem := t.intervals.retention(now, l)
	switch was := t.tooSmall.swap(problem); {
	case was == "" && problem != "":
		t.Log.Error(problem, "snapshotBytesSoFar", l.snapshot, "maxBytes", t.intervals.maxBytes, "maxAge", t.intervals.maxAge)
	case was != "" && problem == "":
		t.Log.Info("the stream holds two snapshots again")
	}
	for _, feed := range feeds {
		feed.RunUpkeep(&u)
	}
	t.describer.renewStale(&u)

	beat := t.heartbeat(t)
	if t.intervals.beatDue(now, t.beatTime, &u, &t.beat, &beat) && t.writer.Heartbeat(beat) {
		t.beat, t.beatTime = beat, now
	}
}

func textBytes(beat *event.Heartbeat) int64 {
	n := len(beat.Error) + len(beat.ReloadError)
	for _, warning := range beat.Warnings {
		n += len(warning)
	}
	for _, w := range beat.Waiting {
		n += len(`{"resource":"","name":"","reason":""},`) + len(w.Resource) + len(w.Name) + len(w.Reason)
	}
	return int64(n)
}
