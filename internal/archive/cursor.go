package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/wait"
	"github.com/kubewake/kubewake/internal/wire"
)

// cursor reads the row groups that may have a part of a span, one at a time. Those of different lanes overlap, so their messages are merged.
type cursor struct {
	*Archive
	span  log.Span
	depth depth
	// filters has the [tokenHashes] of each filter, and matches the answers for recent subjects.
	filters [][]uint64
	matches map[string]bool
	// next is the least offset that is still wanted, and end the last that the archive had. base is its snapshot's.
	next, end, base uint64
	// picked, unless nil, has in order the only offsets up to end that are wanted.
	picked []uint64

	// queue has the files that are left. current is the open one, and groups has the numbers of its row groups that are left, by their first offsets.
	queue   []File
	current File
	opened  *opened
	groups  []int
	// pending has the messages that have been read, and that some in a later row group may precede.
	pending  []wire.Message
	caughtUp bool
	start    wire.Record
}

func (a *Archive) cursor(span log.Span, d depth) *cursor {
	m := a.Manifest()
	c := &cursor{Archive: a, span: span, depth: d, next: max(span.Start.Offset, 1), base: m.Base, matches: map[string]bool{}}
	if span.Start.Next {
		c.next = m.Position.Offset + 1
	}
	for _, filter := range span.Filters {
		c.filters = append(c.filters, tokenHashes(filter))
	}
	c.start = wire.Record{Offset: c.next - 1, Stored: time.Now()}
	c.plan(m)
	c.caughtUp = len(c.queue) == 0
	return c
}

// plan queues a manifest's files from the next offset on.
func (c *cursor) plan(m *Manifest) {
	c.queue, c.end = m.Files, min(m.Position.Offset, cmp.Or(c.span.Until, log.ToEnd))
	if base, ok := m.snapshotAt(m.Base); ok {
		c.queue = append([]File{base}, m.Files...)
	}
	c.queue = slices.DeleteFunc(slices.Clone(c.queue), func(f File) bool { return !c.overlaps(f.extent) })
}

func (c *cursor) pick(offsets []uint64) {
	slices.Sort(offsets)
	c.picked = slices.Concat(offsets, []uint64{log.ToEnd})
}

func (c *cursor) overlaps(e extent) bool {
	if i, _ := slices.BinarySearch(c.picked, e.First); c.picked != nil && c.picked[i] > e.Last {
		return false
	}
	return e.Last >= c.next && e.First <= c.end && !e.To.Before(c.span.Start.Time)
}

func (c *cursor) wants(msg wire.Message) bool {
	if !c.overlaps(extent{msg.Offset, msg.Offset, msg.Stored, msg.Stored}) {
		return false
	}
	matches, known := c.matches[msg.Subject]
	if !known {
		matches = len(c.filters) == 0 || slices.ContainsFunc(c.span.Filters, func(filter string) bool { return settings.Covers(filter, msg.Subject) })
		c.matches[msg.Subject] = matches
	}
	return matches
}

func (c *cursor) CaughtUp() bool { return c.caughtUp }
func (c *cursor) Close()         {}

// Opened counts all rows of the files, which is the most that the span can have.
func (c *cursor) Opened() (_ wire.Record, rows uint64) {
	for _, f := range c.queue {
		rows += uint64(f.Rows)
	}
	return c.start, rows
}

func (c *cursor) Next(ctx context.Context) ([]wire.Message, error) {
	if len(c.queue)+len(c.groups) == 0 {
		return nil, c.follow(ctx)
	}
	var err error
	if len(c.groups) == 0 {
		err = c.openNext(ctx)
	} else {
		err = c.readGroup(ctx)
	}
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	ready := len(c.pending)
	if len(c.groups) > 0 {
		ready = sort.Search(ready, func(i int) bool { return c.pending[i].Offset >= c.opened.groups[c.groups[0]].First })
	}
	batch := c.pending[:ready:ready]
	c.pending, c.caughtUp = slices.Clone(c.pending[ready:]), c.caughtUp || len(c.queue)+len(c.groups) == 0
	return batch, ctx.Err()
}

// follow waits a while, and queues the files that have come since.
func (c *cursor) follow(ctx context.Context) error {
	if c.Manifest().Position.Offset <= c.end {
		wait.Sleep(ctx, time.Second)
	}
	err := cmp.Or(ctx.Err(), c.freshen(ctx, followEvery))
	c.next, c.picked, c.span.Until = max(c.next, c.end+1), nil, 0
	c.plan(c.Manifest())
	return err
}

func (c *cursor) openNext(ctx context.Context) (err error) {
	c.current, c.queue = c.queue[0], c.queue[1:]
	if !c.overlaps(c.current.extent) {
		return nil
	}
	cached, _ := c.files.Get(c.current.Name)
	if c.opened, _ = cached.(*opened); c.opened == nil {
		if c.opened, err = c.open(ctx, c.current); err != nil {
			return err
		}
		c.files.Add(c.current.Name, c.opened)
	}
	all := c.opened.groups
	for n := range all {
		if c.overlaps(all[n].extent) && (c.filters == nil || slices.ContainsFunc(c.filters, all[n].mayHave)) {
			c.groups = append(c.groups, n)
		}
	}
	slices.SortFunc(c.groups, func(a, b int) int { return cmp.Compare(all[a].First, all[b].First) })
	return nil
}

func (c *cursor) readGroup(ctx context.Context) error {
	n := c.groups[0]
	data, err := c.fetch(ctx, c.current.Name, c.opened.groups[n].segment)
	if err != nil {
		return err
	}
	clear(c.matches)
	messages, err := c.opened.read(n, data, c.depth, c.wants)
	if err != nil {
		return Damage{c.path(c.current.Name), "cannot be read"}
	}
	for i := range messages {
		messages[i].Summary = messages[i].Offset <= c.base
	}
	c.groups, c.pending = c.groups[1:], append(c.pending, messages...)
	slices.SortFunc(c.pending, func(a, b wire.Message) int { return cmp.Compare(a.Offset, b.Offset) })
	if c.progress != nil {
		c.progress(c.opened.groups[n].From)
	}
	return nil
}

// explain tells a file that is missing from one that has been merged meanwhile. Offsets stay the same, so the read can be tried again.
func (c *cursor) explain(ctx context.Context, err error) error {
	if damage, _ := errors.AsType[Damage](err); damage.What != missing || c.freshen(ctx, 0) != nil {
		return err
	}
	switch m := c.Manifest(); {
	case m.Base != c.base:
		return fmt.Errorf("%w, since archive.keep has just removed that time", err)
	case slices.ContainsFunc(slices.Concat(m.Files, m.Snapshots), func(f File) bool { return f.Name == c.current.Name }):
		return err
	}
	return fmt.Errorf("%w: the archive's files were merged", log.ErrLost)
}
