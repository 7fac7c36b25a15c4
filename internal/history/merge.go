package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/wire"
)

// A log of several clusters has them in no order among each other. So each cluster is read a stretch at a time, and the stretches
// are merged by time. They share mergeBytes, but each has at least stretchBytes, since every one costs a cursor.
const (
	mergeBytes   = 16 << 20
	stretchBytes = 512 << 10
)

// run is one cluster's entries, on their way to the merge.
type run struct {
	timeline state.Timeline
	holes    *holes
	forms    Forms
	// emit is set once entries need no merge. Until then they wait in queue, whose size was bytes when it was filled.
	emit  func(Entry) error
	queue []Entry
	bytes int
	done  bool
}

func (r *run) start(v *state.View, window state.Window, onEvent func(context.Context, *wire.Event, time.Time) error) {
	r.holes, r.forms.Reader = newHoles(v.Cluster, r.add), v.Reader
	r.timeline = state.Timeline{View: v, Window: window, OnEvent: onEvent, OnOutage: r.holes.outage}
}

func (r *run) add(entry Entry) error {
	if r.emit != nil {
		return r.emit(entry)
	}
	r.queue, r.bytes = append(r.queue, entry), r.bytes+len(entry.Before)+1024
	if entry.Event != nil {
		r.bytes += len(entry.Event.Data)
	}
	return nil
}

// fill reads the next stretch, unless entries are still waiting.
func (r *run) fill(ctx context.Context, limit int) (err error) {
	if r.done || len(r.queue) > 0 {
		return nil
	}
	r.queue, r.bytes = nil, 0
	if r.done, err = r.timeline.Read(ctx, func() bool { return r.bytes > limit }); err != nil {
		return fmt.Errorf("%s: %w", r.timeline.View.Cluster, err)
	}
	if r.done {
		r.forms.Reset()
	}
	slices.SortStableFunc(r.queue, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return nil
}

// merge passes on the entries of all runs in the order of time. A run that is alone keeps the log's order, and holds nothing back.
func merge(ctx context.Context, runs []*run, emit func(Entry) error) error {
	if len(runs) == 1 {
		runs[0].emit = emit
		_, err := runs[0].timeline.Read(ctx, nil)
		return err
	}
	for limit := max(mergeBytes/len(runs), stretchBytes); ; {
		if err := state.ForEach(ctx, runs, func(ctx context.Context, _ int, r *run) error { return r.fill(ctx, limit) }); err != nil {
			return err
		}
		if runs = slices.DeleteFunc(runs, func(r *run) bool { return len(r.queue) == 0 }); len(runs) == 0 {
			return nil
		}
		for emptied := false; !emptied; {
			r := slices.MinFunc(runs, func(a, b *run) int { return a.queue[0].Time.Compare(b.queue[0].Time) })
			if err := emit(r.queue[0]); err != nil {
				return err
			}
			r.queue[0], r.queue = Entry{}, r.queue[1:]
			emptied = len(r.queue) == 0
		}
	}
}
