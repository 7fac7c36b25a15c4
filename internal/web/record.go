package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/kubewake/kubewake/internal/history"
	"github.com/kubewake/kubewake/internal/history/line"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// maxRows bounds one record, and all of them together. A row takes about 500 bytes.
	maxRows    = 250_000
	maxRecords = 32
	// A record is read anew after liveLife, which drops what has left its window. One of the past is after pastLife, since a gap may be found late.
	liveLife = time.Hour
	pastLife = time.Minute
	// detailWidth is the room for an entry's details, in characters.
	detailWidth = 200
)

// question is what a history is of, apart from its window.
type question struct {
	cluster string
	history.Query
	all bool
}

// row is what the page keeps of an entry. It never changes.
type row struct {
	line.Line
	// key is the object's, or a hole's feed.
	key  wire.Key
	hole *history.Hole
	// apiVersion and kind are the object's.
	apiVersion, kind string
	// at is the time that a window is compared with. lateSince is as in [history.Entry].
	at, lateSince time.Time
	id, user      string
	lane          laneKey
	mark          mark
	// summed means that it stands for count entries near its time, and has no words.
	summed bool
	count  int
}

func rowOf(entry history.Entry, all bool) *row {
	r := &row{Line: line.Of(entry, !all, func(line.Line) int { return detailWidth }), hole: entry.Hole, at: entry.Time, mark: markOf(entry), count: 1}
	if e := entry.Event; e == nil {
		r.key = entry.Hole.Feed
	} else {
		r.key, r.at, r.lateSince, r.id, r.user, r.lane.namespace = e.Key, e.At, entry.LateSince, e.ID, entry.User, e.Key.Namespace
		r.apiVersion, r.kind = e.Ref.APIVersion, e.Ref.Kind
		r.lane.kind, r.lane.name = history.Workload(e)
	}
	return r
}

// endsBefore reports whether a row was over before a time. A hole with no end is not.
func (r *row) endsBefore(t time.Time) bool {
	if r.hole != nil {
		return !r.hole.To.IsZero() && r.hole.To.Before(t)
	}
	return r.at.Before(t)
}

func (r *row) isIn(w state.Window) bool {
	if r.hole != nil {
		return !r.endsBefore(w.Since) && !w.Passed(cmp.Or(r.hole.From, r.at))
	}
	return !r.endsBefore(w.Since) && !w.Passed(cmp.Or(r.lateSince, r.at))
}

// record is a question's history in a window, for all callers. It answers for any window inside its own.
type record struct {
	question
	window state.Window
	made   time.Time
	// size and grain belong to [records]. grain is how much time one row may stand for, or zero.
	size  int
	grain time.Duration

	// reading guards the rest.
	reading *semaphore.Weighted
	rows    []*row
	// settled is the time before which rows has all. It is zero before the first read.
	settled time.Time
}

// records holds those that were used last, with the least recently used first.
type records struct {
	mu     sync.Mutex
	recent []*record
}

func spanOf(w state.Window) time.Duration { return cmp.Or(w.Until, time.Now()).Sub(w.Since) }

func (all *records) use(q question, w state.Window) *record {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.recent = slices.DeleteFunc(all.recent, func(r *record) bool {
		return time.Since(r.made) > liveLife || !r.window.Until.IsZero() && time.Since(r.made) > pastLife
	})
	found := &record{question: q, window: w, made: time.Now(), reading: semaphore.NewWeighted(1)}
	if i := slices.IndexFunc(all.recent, func(r *record) bool {
		return r.question == q && !w.Since.Before(r.window.Since) && !r.window.Passed(cmp.Or(w.Until, time.Now())) && r.grain*columns <= spanOf(w)
	}); i >= 0 {
		found = all.recent[i]
		all.recent = slices.Delete(all.recent, i, i+1)
	}
	all.recent = append(all.recent, found)
	return found
}

// keep notes a record's size, and drops others until all fit.
func (all *records) keep(kept *record, grain time.Duration) {
	all.mu.Lock()
	defer all.mu.Unlock()
	kept.size, kept.grain = len(kept.rows), max(kept.grain, grain)
	total := 0
	for _, r := range all.recent {
		total += r.size
	}
	for len(all.recent) > maxRecords || total > maxRows && len(all.recent) > 1 {
		total -= all.recent[0].size
		all.recent = slices.Delete(all.recent, 0, 1)
	}
}

// forget drops a record whose first read failed, so that no smaller window has to wait for all of it.
func (all *records) forget(failed *record) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.recent = slices.DeleteFunc(all.recent, func(r *record) bool { return r == failed })
}

// rows returns those of the visit's window, whoever may see them. It reads only what has come since the last visit. newest is the time of the log's last message.
func (v *visit) rows(ctx context.Context, newest time.Time) ([]*row, error) {
	r := v.records.use(v.question, v.window)
	if err := r.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.reading.Release(1)
	if !v.window.Passed(r.settled) {
		if err := v.extend(ctx, r, newest); err != nil {
			v.records.forget(r)
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(r.rows), func(r *row) bool { return !r.isIn(v.window) }), nil
}

var errFromEarlier = errors.New("the read must start earlier")

func (v *visit) extend(ctx context.Context, r *record, newest time.Time) error {
	rest, view := r.window, v.view
	if r.settled.After(rest.Since) {
		rest.Since = r.settled
	}
	// The visit's own log may begin later, or end sooner.
	if rest.Since.Before(v.window.Since) || !rest.Until.Equal(v.window.Until) {
		reader, err := v.Open(ctx, v.cluster, rest)
		if err == nil {
			view, err = state.Open(ctx, reader)
		}
		if err != nil {
			return err
		}
	}
	if r.settled.IsZero() {
		if err := v.reads.Acquire(ctx, 1); err != nil {
			return err
		}
		defer v.reads.Release(1)
	}
	rows := slices.DeleteFunc(slices.Clone(r.rows), func(r *row) bool { return !r.endsBefore(rest.Since) })
	// A read sees only a few minutes before its window, and so misses the start of a long outage. Such a one keeps its row, and is read whole once it ends.
	lasting := map[wire.Key]*row{}
	for _, old := range r.rows {
		if h := old.hole; h != nil && h.Kind == history.Outage && !old.endsBefore(rest.Since) && h.From.Before(rest.Since) && rest.Since.After(r.window.Since) {
			lasting[h.Feed] = old
		}
	}
	var grain time.Duration
	_, err := history.Read(ctx, []history.Scope{r.In(view)}, history.Options{Window: rest, All: r.all, EachFeed: true}, func(entry history.Entry) error {
		next := rowOf(entry, r.all)
		if h, old := entry.Hole, lasting[next.key]; h != nil && old != nil && h.Kind == history.Outage && h.From.After(old.hole.From) && !h.From.After(rest.Since) {
			if next = old; !h.To.Equal(old.hole.To) {
				r.settled = old.hole.From
				return errFromEarlier
			}
		}
		if rows = append(rows, next); len(rows) > maxRows {
			grain = spanOf(r.window) / (2 * columns)
			if rows = sumUp(rows, grain); len(rows) > maxRows*3/4 {
				return refusal(http.StatusUnprocessableEntity, "too many objects changed in that time to draw them: choose a namespace, or a shorter time")
			}
		}
		return nil
	})
	if errors.Is(err, errFromEarlier) {
		return v.extend(ctx, r, newest)
	} else if err != nil {
		return err
	}
	r.rows, r.settled = rows, cmp.Or(newest, rest.Since)
	v.records.keep(r, grain)
	return nil
}

// sumUp makes one row of those that would be drawn as one mark, apart from the newest. Who may see one of them may see all.
func sumUp(rows []*row, grain time.Duration) (fewer []*row) {
	type place struct {
		source, apiVersion, kind string
		lane                     laneKey
		mark                     mark
		at                       time.Time
	}
	sums, old := map[place]*row{}, len(rows)*9/10
	for _, r := range rows[:old] {
		p := place{r.key.Source, r.apiVersion, r.kind, r.lane, r.mark, r.at.Truncate(grain)}
		switch {
		case r.hole != nil:
			fewer = append(fewer, r)
		case sums[p] == nil:
			sums[p] = &row{key: r.key, apiVersion: r.apiVersion, kind: r.kind, at: r.at, user: r.user, lane: r.lane, mark: r.mark, summed: true, count: r.count}
			fewer = append(fewer, sums[p])
		default:
			sums[p].count += r.count
		}
	}
	return append(fewer, rows[old:]...)
}
