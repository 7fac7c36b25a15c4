package history

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

const (
	// After so many lookups within a second, there is a backlog.
	backlogLookups = 4
	// aheadMessages is how far ahead modified objects are looked for. The route waits until all of those are found.
	aheadMessages = 4096
	// NATS holds each of a cursor's filters against every other. So a cursor has at most cursorObjects,
	// and is worth making only for a stretch of offsetsPerObject for each.
	cursorObjects, offsetsPerObject = 128, 256
	cursorsAtOnce                   = 2
)

// ahead finds the earlier forms of a backlog. One cursor for many objects costs far less than one for each.
type ahead struct {
	mu sync.Mutex
	// lookups counts those since the time in since.
	lookups int
	since   time.Time
	// forms has, for the first event of each object up to the time in until, that object's message before it.
	forms map[position]wire.Message
	until time.Time
}

// position names a message. The time tells it from that of a stream that was recreated.
type position struct {
	offset uint64
	stored int64
}

func positionOf(r wire.Record) position { return position{r.Offset, r.Stored.UnixNano()} }

// find returns the last message of an event's object before it. That has no Msg if the log has none.
func (a *ahead) find(ctx context.Context, r log.Reader, e *wire.Event) (wire.Message, error) {
	a.mu.Lock()
	if a.lookups++; time.Since(a.since) > time.Second {
		a.lookups, a.since = 1, time.Now()
	}
	var err error
	if a.lookups > backlogLookups && e.Stored.After(a.until) {
		err = a.read(ctx, r, e.Offset)
	}
	last, found := a.forms[positionOf(e.Record)]
	delete(a.forms, positionOf(e.Record))
	a.mu.Unlock()
	if found || err != nil {
		return last, err
	}
	return lastOf(ctx, r, e, e.Offset)
}

// lastOf is [lastBefore] for an event's object.
func lastOf(ctx context.Context, r log.Reader, e *wire.Event, offset uint64) (wire.Message, error) {
	all, err := lastBefore(ctx, r, []string{e.Address}, offset)
	return all[e.Address], err
}

// read finds the earlier messages of the objects that are modified from an offset on.
func (a *ahead) read(ctx context.Context, r log.Reader, from uint64) error {
	first, seen, size := map[string]position{}, map[string]bool{}, uint64(0)
	span := log.Span{Filters: r.Filters(), Start: log.Start{Offset: from}, Until: from + aheadMessages, HeadersOnly: true}
	err := log.Scan(ctx, r.Log, span, func(msg wire.Message) error {
		if !seen[msg.Subject] && wire.HeaderOf(msg.Header).Type == event.TypeModified {
			first[msg.Subject], size = positionOf(msg.Record), size+wire.Number(msg.Header, nats.MsgSize)
		}
		if seen[msg.Subject], a.until = true, msg.Stored; size > generationBytes {
			return log.ErrEnough
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.forms = make(map[position]wire.Message, len(first))
	var group errgroup.Group
	var mu sync.Mutex
	group.SetLimit(cursorsAtOnce)
	// A list is published in about this order, so neighbours are often found together.
	for subjects := range slices.Chunk(slices.Sorted(maps.Keys(first)), cursorObjects) {
		group.Go(func() error {
			all, err := lastBefore(ctx, r, slices.Clone(subjects), from)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			for _, subject := range subjects {
				a.forms[first[subject]] = all[subject]
			}
			return nil
		})
	}
	return group.Wait()
}

// lastBefore returns the last object event of each subject before an offset, where the log has one.
func lastBefore(ctx context.Context, r log.Reader, subjects []string, offset uint64) (map[string]wire.Message, error) {
	last := map[string]wire.Message{}
	for from, until := range log.Stretches(offset, uint64(len(subjects)*offsetsPerObject)) {
		if subjects = slices.DeleteFunc(subjects, func(subject string) bool { return last[subject].Msg != nil }); len(subjects) == 0 {
			break
		}
		err := log.Scan(ctx, r.Log, log.Span{Filters: subjects, Start: log.Start{Offset: from}, Until: until}, func(msg wire.Message) error {
			if found := wire.ParseHeaders(msg); found != nil && found.IsObject() {
				last[msg.Subject] = msg
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return last, nil
}
