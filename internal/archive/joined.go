package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// Reach returns a reader whose log has a window, as far as it is kept anywhere. A zero Since means all. r's log is the stream, or nil to read the archive alone.
// The bucket is not asked if the stream is sure to do. If it cannot be read, the stream has to, and says itself what it lacks.
func Reach(ctx context.Context, cfg config.Archive, r log.Reader, w state.Window) (log.Reader, error) {
	if r.Log == nil {
		a, err := Find(ctx, cfg, r.Cluster)
		if err != nil {
			return r, err
		}
		a.limit(w, log.ToEnd)
		r.Log, r.Prefix, r.Cluster, a.progress = a, a.manifest.Prefix, a.cluster, progressTo(r.Logger)
		return r, nil
	}
	info, err := log.Try(ctx, r, func() (log.Info, error) { return r.Log.Info(ctx, r.Selection) })
	// A state needs the snapshot before it, which the stream has for the newer half of what it retains.
	if sure := info.First; cfg.URL == "" || err != nil || info.Disorder > 0 || !sure.IsZero() && w.Since.After(sure) && (!info.Dropped || w.Since.After(sure.Add(info.Now.Sub(sure)*3/5))) {
		return r, nil //nolint:nilerr // The next read meets the error again.
	}
	a, err := Open(ctx, cfg, r.Cluster)
	if err == nil {
		a.progress = progressTo(r.Logger)
		var joined log.Log
		if joined, err = join(ctx, a, r, w, info); err == nil {
			r.Log = joined
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Logger.Warn("the archive cannot be read, so this is from the stream alone", "reason", err)
	}
	return r, ctx.Err()
}

// Find is [Open] for a user who may not have named the cluster. Then an archive's only one will do.
func Find(ctx context.Context, cfg config.Archive, cluster string) (*Archive, error) {
	a, err := Open(ctx, cfg, cluster)
	if !errors.Is(err, fs.ErrNotExist) {
		return a, err
	}
	names, err := a.List(ctx, "")
	var clusters []string
	for _, name := range names {
		if folder, ok := strings.CutSuffix(name, "/"+manifestName); ok && strings.HasPrefix(folder, folderPrefix) && !strings.Contains(folder, "/") {
			clusters = append(clusters, strings.TrimPrefix(folder, folderPrefix))
		}
	}
	switch {
	case err != nil:
		return nil, err
	case len(clusters) == 0:
		return nil, fmt.Errorf("%s has no archive: no cluster=NAME/%s is there", cfg.URL, manifestName)
	case len(clusters) == 1 && cluster == config.DefaultCluster:
		return Open(ctx, cfg, clusters[0])
	}
	return nil, fmt.Errorf("%s has no archive of the cluster %q; choose one of %s with --cluster", cfg.URL, cluster, strings.Join(clusters, ", "))
}

// progressTo says every few seconds where a long read is.
func progressTo(logger *slog.Logger) func(time.Time) {
	seldom := &rate.Sometimes{Interval: 3 * time.Second}
	seldom.Do(func() {})
	return func(at time.Time) { seldom.Do(func() { logger.Info("reading the archive", "at", words.Clock(at)) }) }
}

// joined is an archive and the stream that it was made from, as one log with the archive's offsets.
// The stream has the messages from the boundary on, since it is newer and may have Secrets' values.
type joined struct {
	log.Log
	archive   *Archive
	selection log.Selection
	// shift turns the stream's offsets into the archive's. It wraps around if it is below zero.
	shift uint64
	// hole is what is missing at the seam, or nil.
	hole *Hole

	mu       sync.Mutex
	boundary uint64
	placed   time.Time
}

func join(ctx context.Context, a *Archive, r log.Reader, w state.Window, stream log.Info) (log.Log, error) {
	m := a.Manifest()
	first, last := m.Span()
	if first.IsZero() || !stream.First.IsZero() && !first.Before(stream.First) {
		return r.Log, nil
	}
	id, err := identityOf(ctx, r.Log, r.Selection)
	if err := cmp.Or(err, m.checkIdentity(id)); err != nil {
		return nil, err
	}
	next, reason, err := findSeam(ctx, r.Log, r.Selection, m.Position)
	if err != nil {
		return nil, err
	}
	j := &joined{Log: r.Log, archive: a, selection: r.Selection, shift: m.Position.Offset + 1 - next, boundary: m.Base + 1}
	if n := len(m.Holes); n > 0 { // The shift may have been another before that.
		j.boundary = m.Holes[n-1].After + 1
	}
	if reason != "" {
		resumed, err := firstFrom(ctx, r.Log, log.Start{Offset: next})
		if err != nil {
			return nil, err
		}
		j.boundary, j.hole = m.Position.Offset+1, &Hole{From: last, To: cmp.Or(resumed.Stored, stream.Now), Reason: reason}
	}
	boundary, err := j.place(ctx)
	if err == nil && a.limit(w, boundary) {
		return a, nil
	}
	return j, err
}

// place returns the boundary. That keeps ahead of the stream's retention, also in a long read.
func (j *joined) place(ctx context.Context) (uint64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.hole != nil || time.Since(j.placed) < time.Second {
		return j.boundary, nil
	}
	info, err := j.Log.Info(ctx, j.selection)
	if err != nil || !info.Dropped {
		return j.boundary, err
	}
	safe, err := j.Log.Before(ctx, j.selection, cmp.Or(info.First, info.Now).Add(min(10*time.Minute, info.Now.Sub(info.First)/10)))
	if err = cmp.Or(err, j.archive.freshen(ctx, time.Second)); err == nil {
		j.boundary, j.placed = max(j.boundary, min(j.shifted(safe+1), j.archive.Manifest().Position.Offset+1)), time.Now()
	}
	return j.boundary, err
}

// shifted returns zero for an offset of the stream that lies before the archive's start.
func (j *joined) shifted(offset uint64) uint64 { return uint64(max(int64(offset+j.shift), 0)) }

func (j *joined) Info(ctx context.Context, selection log.Selection) (log.Info, error) {
	info, err := j.Log.Info(ctx, selection)
	old := j.archive.Manifest().info()
	info.End, info.First, info.Dropped, info.Holes = max(j.shifted(info.End), old.End), old.First, old.Dropped, old.Holes
	if h := j.hole; h != nil {
		info.Holes = append(info.Holes, log.Hole{From: h.From, To: h.To, Text: h.Text()})
	}
	return info, err
}

func (j *joined) Before(ctx context.Context, selection log.Selection, t time.Time) (uint64, error) {
	boundary, err := j.place(ctx)
	if err != nil {
		return 0, err
	}
	if offset, err := j.Log.Before(ctx, selection, t); err != nil || j.shifted(offset) >= boundary {
		return j.shifted(offset), err
	}
	offset, err := j.archive.Before(ctx, selection, t)
	return min(offset, boundary-1), err
}

func (j *joined) After(ctx context.Context, selection log.Selection, t time.Time) (uint64, error) {
	return j.Before(ctx, selection, t.Add(time.Nanosecond))
}

func (j *joined) Classify(err error) log.Fault {
	if errors.As(err, new(Damage)) {
		return log.Fatal
	}
	return j.Log.Classify(err)
}

func (j *joined) Open(ctx context.Context, span log.Span) (log.Cursor, error) {
	boundary, err := j.place(ctx)
	if err != nil {
		return nil, err
	}
	c, newer := &joinedCursor{joined: j, span: span, from: boundary}, map[string]bool{}
	if span.Start.LastOfEach || span.Start.Last {
		err = log.Scan(ctx, j.Log, log.Span{Filters: span.Filters, Start: span.Start, HeadersOnly: true}, func(msg wire.Message) error {
			newer[msg.Subject] = j.shifted(msg.Offset) >= boundary
			return nil
		})
	}
	old := span
	if old.Until = min(cmp.Or(span.Until, log.ToEnd), boundary-1); old.Until == 0 || span.Start.Last && slices.Contains(slices.Collect(maps.Values(newer)), true) {
		old.Start = log.Start{Next: true}
	}
	if err == nil {
		c.old, err = j.archive.openSkipping(ctx, old, newer)
	}
	if err == nil && c.old.CaughtUp() {
		err = c.cross(ctx)
	}
	return c, err
}

// joinedCursor reads the archive, and then the stream.
type joinedCursor struct {
	*joined
	span log.Span
	old  *cursor
	// from is the first offset that old does not cover. live is nil until old has ended.
	from uint64
	live log.Cursor
}

// cross opens the stream, or more of the archive if retention has come too close meanwhile.
func (c *joinedCursor) cross(ctx context.Context) error {
	boundary, err := c.place(ctx)
	span, start := c.span, c.span.Start
	switch ordinary := !start.Last && !start.LastOfEach && !start.Next; {
	case err != nil, span.Until != 0 && span.Until < c.from:
		return err
	case ordinary && boundary > max(c.from, start.Offset):
		span.Start.Offset, span.Until = max(c.from, start.Offset), min(cmp.Or(span.Until, log.ToEnd), boundary-1)
		if c.old, err = c.archive.openSkipping(ctx, span, nil); err == nil {
			if c.from = boundary; c.old.CaughtUp() {
				return c.cross(ctx)
			}
		}
		return err
	case ordinary && start.Time.IsZero():
		span.Start.Offset = max(c.from, start.Offset) - c.shift
	}
	if span.Until != 0 {
		span.Until -= c.shift
	}
	c.live, err = c.Log.Open(ctx, span)
	return err
}

func (c *joinedCursor) Next(ctx context.Context) ([]wire.Message, error) {
	if c.live == nil {
		batch, err := c.old.Next(ctx)
		if err == nil && c.old.CaughtUp() {
			err = c.cross(ctx)
		}
		return batch, err
	}
	batch, err := c.live.Next(ctx)
	for i := range batch {
		batch[i].Offset = c.shifted(batch[i].Offset)
	}
	return slices.DeleteFunc(batch, func(msg wire.Message) bool { return msg.Offset < c.from }), err
}

func (c *joinedCursor) CaughtUp() bool {
	return c.old.CaughtUp() && (c.live == nil || c.live.CaughtUp())
}

func (c *joinedCursor) Opened() (wire.Record, uint64) {
	if c.live == nil {
		return c.old.Opened()
	}
	at, messages := c.live.Opened()
	at.Offset = c.shifted(at.Offset)
	return at, messages
}

func (c *joinedCursor) Close() {
	if c.live != nil {
		c.live.Close()
	}
}
