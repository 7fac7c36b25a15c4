package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// mergeCount is how many small files of the present day are worth merging.
const mergeCount = 12

// Upkeep makes the snapshots that are due, merges small files, and removes what keep no longer needs.
// A step that meets a damaged file holds up no other.
func (w *Writer) Upkeep(ctx context.Context) (damage error) {
	for _, step := range []func(context.Context) error{w.snapshot, w.merge, w.expire, w.remove} {
		if err := step(ctx); errors.As(err, new(Damage)) {
			damage = err
		} else if err != nil {
			return err
		}
	}
	return damage
}

// view returns the log from the last snapshot up to an offset.
func (w *Writer) view(until uint64) *Archive {
	return newArchive(w.place, w.manifest.from(func(s File) bool { return s.Last < until }).upTo(until))
}

// copyOut stores a cursor's messages as one file with the given extent.
func (w *Writer) copyOut(ctx context.Context, c *cursor, folder string, e extent) (File, error) {
	var b builder
	for !c.CaughtUp() {
		batch, err := c.Next(ctx)
		for i := 0; i < len(batch) && err == nil; i++ {
			var parsed *wire.Event
			if parsed, err = wire.Parse(batch[i]); err == nil {
				err = b.add(batch[i], parsed)
			}
		}
		if err != nil {
			return File{}, err
		}
	}
	b.file.extent = e
	return w.upload(ctx, folder, &b)
}

// snapshot ends each day with one, or with a short keep each half of that.
func (w *Writer) snapshot(ctx context.Context) error {
	period := min(24*time.Hour, cmp.Or(w.cfg.Keep/2, math.MaxInt64))
	files := w.manifest.from(func(File) bool { return true }).Files
	for i := 1; i < len(files); i++ {
		end := files[i-1]
		if end.From.Truncate(period).Equal(files[i].From.Truncate(period)) {
			continue
		}
		a, r := w.view(end.Last), w.stream
		r.Log = a
		offsets, err := state.Summarize(ctx, r)
		if err != nil {
			return err
		}
		c := a.cursor(log.Span{}, withBody)
		c.pick(offsets)
		f, err := w.copyOut(ctx, c, "snapshots", extent{First: 1, Last: end.Last, From: end.To, To: end.To})
		if err != nil {
			return err
		}
		m := *w.manifest
		m.Snapshots = append(slices.Clip(m.Snapshots), f)
		if err := w.commit(ctx, m); err != nil {
			return err
		}
		if err := w.findStrays(ctx); err != nil {
			return err
		}
	}
	return nil
}

// nextMerge returns the newest run of files that is worth merging, as indexes. A row is written at most three times: when it comes, with the next dozen files, and when its day is over.
func (m *Manifest) nextMerge() (from, to int) {
	for to = len(m.Files); to > 0; to = from {
		last := m.Files[to-1]
		over, size := path.Dir(last.Name) != path.Dir(m.Files[len(m.Files)-1].Name), last.Size
		for from = to - 1; from > 0; from-- {
			f := m.Files[from-1]
			_, ends := m.snapshotAt(f.Last)
			if size += f.Size; ends || size > fileBytes || path.Dir(f.Name) != path.Dir(last.Name) || !over && (f.Merged || last.Merged) {
				break
			}
		}
		if to-from >= mergeCount || over && to-from > 1 {
			return from, to
		}
	}
	return 0, 0
}

func (w *Writer) merge(ctx context.Context) error {
	for from, to := w.manifest.nextMerge(); from < to; from, to = w.manifest.nextMerge() {
		m := *w.manifest
		first, last := m.Files[from], m.Files[to-1]
		c := newArchive(w.place, &m).cursor(log.Span{Start: log.Start{Offset: first.First}, Until: last.Last}, withBody)
		f, err := w.copyOut(ctx, c, path.Dir(first.Name), extent{first.First, last.Last, first.From, last.To})
		if err != nil {
			return err
		}
		f.Merged = true
		m.Files = slices.Concat(m.Files[:from], []File{f}, m.Files[to:])
		if err := w.replace(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// expire begins the archive with the last snapshot that is older than keep.
func (w *Writer) expire(ctx context.Context) error {
	m := w.manifest.from(func(s File) bool { return w.cfg.Keep > 0 && w.Now().Sub(s.To) > w.cfg.Keep })
	if m.Base == w.manifest.Base {
		return nil
	}
	return w.replace(ctx, *m)
}

// replace commits a manifest, and retires the files that it no longer has.
func (w *Writer) replace(ctx context.Context, m Manifest) error {
	kept := m.names()
	for _, f := range slices.Concat(w.manifest.Files, w.manifest.Snapshots) {
		if !kept[f.Name] {
			m.Retired = append(slices.Clip(m.Retired), Retired{f.Name, f.SHA256, w.Now().UTC()})
		}
	}
	return w.commit(ctx, m)
}

func (m *Manifest) names() map[string]bool {
	names := map[string]bool{}
	for _, f := range slices.Concat(m.Files, m.Snapshots) {
		names[f.Name] = true
	}
	for _, r := range m.Retired {
		names[r.Name] = true
	}
	return names
}

// findStrays retires the files of writers that ended before their commit. A writer that is only slow can then no longer commit, since the manifest has changed.
func (w *Writer) findStrays(ctx context.Context) error {
	m, known := *w.manifest, w.manifest.names()
	names, err := w.List(ctx, w.path(""))
	for _, name := range names {
		if name = strings.TrimPrefix(name, w.path("")+"/"); m.owns(name) && !known[name] {
			m.Retired = append(slices.Clip(m.Retired), Retired{Name: name, Since: w.Now().UTC()})
		}
	}
	if err != nil || len(m.Retired) == len(w.manifest.Retired) {
		return err
	}
	return w.commit(ctx, m)
}

// remove deletes the retired files that queries have had time to finish with. That is an hour by default.
func (w *Writer) remove(ctx context.Context) error {
	m := *w.manifest
	m.Retired = []Retired{}
	for _, r := range w.manifest.Retired {
		if w.Now().Sub(r.Since) < max(mergeCount*w.cfg.Every, 10*time.Second) {
			m.Retired = append(m.Retired, r)
		} else if err := w.Delete(ctx, w.path(r.Name)); err != nil {
			return err
		}
	}
	if len(m.Retired) == len(w.manifest.Retired) {
		return nil
	}
	return w.commit(ctx, m)
}
