package archive

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/archive/bucket"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/words"
)

const (
	// A window's files begin leadTime before it, since the outages at its start show only in what came earlier.
	// They end trailTime after it, since a gap shows only at the next self-check.
	leadTime, trailTime = 15 * time.Minute, 2 * time.Hour
	// followEvery is how often a cursor at the end looks for new files.
	followEvery = 5 * time.Second
	// openFiles is how many files' tails are cached.
	openFiles = 128
)

// Archive is the log of one cluster's archive, or of a window of it. That begins with a snapshot, whose messages are marked as a summary.
type Archive struct {
	place
	// narrow makes of a manifest the part that is read.
	narrow func(*Manifest) *Manifest
	files  *lru.Cache
	// progress, if set, is told where a cursor has come to.
	progress func(time.Time)

	mu       sync.Mutex
	manifest *Manifest
	loaded   time.Time
}

// Open reads the manifest of a cluster's archive.
func Open(ctx context.Context, cfg config.Archive, cluster string) (*Archive, error) {
	store, err := bucket.Open(cfg)
	if err != nil {
		return nil, err
	}
	a := newArchive(place{store, cfg.URL, cluster}, nil)
	return a, a.reload(ctx)
}

func newArchive(p place, m *Manifest) *Archive {
	return &Archive{place: p, manifest: m, files: lru.New(openFiles), narrow: func(m *Manifest) *Manifest { return m }}
}

// Manifest returns the one that was last read. It must not be changed.
func (a *Archive) Manifest() *Manifest {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.manifest
}

func (a *Archive) reload(ctx context.Context) error {
	m, _, err := a.load(ctx)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	m = a.narrow(m)
	if was := a.manifest; was != nil && was.Generation > m.Generation {
		return nil
	}
	a.manifest, a.loaded = m, time.Now()
	return nil
}

// freshen reloads a manifest that is older than an age. One that was handed in stays.
func (a *Archive) freshen(ctx context.Context, age time.Duration) error {
	a.mu.Lock()
	stale := !a.loaded.IsZero() && time.Since(a.loaded) > age
	a.mu.Unlock()
	if !stale {
		return nil
	}
	return a.reload(ctx)
}

// limit narrows the archive to what a window needs. It begins with a snapshot before an offset. It reports whether that has cut off the end.
func (a *Archive) limit(w state.Window, before uint64) (cut bool) {
	base, end := a.manifest.from(func(s File) bool { return s.To.Before(w.Since.Add(-leadTime)) && s.Last < before }).Base, uint64(math.MaxUint64)
	if i := slices.IndexFunc(a.manifest.Snapshots, func(s File) bool { return w.Passed(s.To.Add(-trailTime)) && s.Last > base }); i >= 0 && a.manifest.Snapshots[i].Last < before {
		end = a.manifest.Snapshots[i].Last
	}
	a.narrow = func(m *Manifest) *Manifest {
		if m = m.from(func(s File) bool { return s.Last <= base }); end < m.Position.Offset {
			return m.upTo(end)
		}
		return m
	}
	a.manifest = a.narrow(a.manifest)
	return a.manifest.Position.Stream == 0 && a.manifest.Position.Offset != 0
}

// Name implements [log.Log].
func (a *Archive) Name() string { return a.url }

// Info implements [log.Log].
func (a *Archive) Info(ctx context.Context, _ log.Selection) (log.Info, error) {
	err := a.freshen(ctx, time.Second)
	m := a.Manifest()
	info := m.info()
	if m.Position.Stream != 0 { // It is not cut off, so what follows is not known.
		info.Holes = append(info.Holes, log.Hole{From: info.Now, Text: "the archive ends at " + words.Clock(info.Now)})
		info.Now = time.Now()
	}
	return info, err
}

func (m *Manifest) info() log.Info {
	info := log.Info{End: m.Position.Offset, Dropped: m.Dropped}
	info.First, info.Now = m.Span()
	for _, f := range m.Files {
		info.Messages, info.Bytes = info.Messages+uint64(f.Rows), info.Bytes+uint64(f.Size)
	}
	for _, h := range m.Holes {
		info.Holes = append(info.Holes, log.Hole{From: h.From, To: h.To, Text: h.Text()})
	}
	return info
}

// Before implements [log.Log].
func (a *Archive) Before(ctx context.Context, _ log.Selection, t time.Time) (uint64, error) {
	m := a.Manifest()
	c := a.cursor(log.Span{Start: log.Start{Offset: m.Base + 1, Time: t}}, subjectOnly)
	for !c.CaughtUp() {
		if batch, err := c.Next(ctx); err != nil {
			return 0, err
		} else if len(batch) > 0 {
			return batch[0].Offset - 1, nil
		}
	}
	return c.end, nil
}

// After implements [log.Log].
func (a *Archive) After(ctx context.Context, selection log.Selection, t time.Time) (uint64, error) {
	return a.Before(ctx, selection, t.Add(time.Nanosecond))
}

// Ping implements [log.Log].
func (*Archive) Ping(context.Context, log.Selection) (event.Heartbeat, error) {
	return event.Heartbeat{}, errors.ErrUnsupported
}

// Classify implements [log.Log]. The bucket's client has tried again by itself.
func (*Archive) Classify(err error) log.Fault {
	if errors.Is(err, log.ErrLost) {
		return log.Outage
	}
	return log.Fatal
}

// Open implements [log.Log].
func (a *Archive) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	return a.openSkipping(ctx, span, nil)
}

// openSkipping leaves some subjects out of a span that starts with the last of each.
func (a *Archive) openSkipping(ctx context.Context, span log.Span, skip map[string]bool) (*cursor, error) {
	c := a.cursor(span, withBody)
	if span.HeadersOnly {
		c.depth = withHeader
	}
	if !span.Start.LastOfEach && !span.Start.Last {
		return c, nil
	}
	last, all := map[string]uint64{}, a.cursor(log.Span{Filters: span.Filters, Until: c.end}, subjectOnly)
	for !all.CaughtUp() {
		batch, err := all.Next(ctx)
		if err != nil {
			return nil, err
		}
		for _, msg := range batch {
			if span.Start.Last {
				clear(last)
			}
			if !skip[msg.Subject] {
				last[msg.Subject] = msg.Offset
			}
		}
	}
	c.pick(slices.Collect(maps.Values(last)))
	return c, nil
}
