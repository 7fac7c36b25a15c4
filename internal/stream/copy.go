package stream

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// feedGrace is how long a build waits for a feed that the stream does not have, before it sweeps that feed's objects.
// A bridge notices within 10 seconds that its stream was purged.
const feedGrace = 15 * time.Second

// Copy keeps something else equal to a selection. It stores no position: at its start, and after a hole,
// a wrong digest or a recreated stream, it reads the current state and passes on the differences.
type Copy struct {
	*Reader
	// Grace is feedGrace, unless a test has changed it before Run.
	Grace time.Duration
	// Synced is closed once the copy has been complete.
	Synced chan struct{}

	mu   sync.Mutex
	fold *fold
	// problem is why the copy is not complete, or nil.
	problem error
}

// NewCopy returns a Copy, which does nothing until [Copy.Run].
func NewCopy(r *Reader) *Copy {
	return &Copy{Reader: r, Grace: feedGrace, Synced: make(chan struct{}), fold: newFold(r.Selection, nil), problem: errReading}
}

// Status returns the open feeds, and why the copy is not complete.
func (c *Copy) Status(now time.Time) ([]FeedHealth, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fold.health(now), c.problem
}

// Run follows the stream until ctx ends or apply fails. versions are those of the objects that the copy starts with.
// A put whose event has Parts has no body, since the stream has lost that.
func (c *Copy) Run(ctx context.Context, versions map[Key]string, apply func(context.Context, []Update) error) error {
	c.change(func() { c.fold = newFold(c.Selection, versions) })
	return c.follow(ctx, func(opened func()) error {
		err := c.build(ctx, opened, func() error {
			if updates := c.fold.take(); len(updates) > 0 {
				if err := apply(ctx, updates); err != nil {
					return stopError{fmt.Errorf("updating the store: %w", err)}
				}
			}
			return nil
		})
		c.change(func() { c.problem = err })
		return err
	})
}

// change is for Run's goroutine, which alone writes the fold and so may read it without the lock.
func (c *Copy) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// build reads the current state and follows it, until something goes wrong. flush passes on the fold's updates.
func (c *Copy) build(ctx context.Context, opened func(), flush func() error) error {
	apply := c.decoder().each(ctx, func(e *Event) (err error) {
		c.change(func() { err = c.fold.apply(e) })
		return err
	})
	cursor, spans, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer cursor.Close()
	opened()
	err = c.Stream.scanLast(ctx, spans, false, func(msg Message) error {
		if err := apply(msg); err != nil || len(c.fold.updates) < queueEvents {
			return err
		}
		return flush()
	})

	var batch []Message
	var caughtUp, reviewed time.Time
	for {
		for i := 0; i < len(batch) && err == nil; i++ {
			err = apply(batch[i])
		}
		// A review looks at every feed and unseen object, which is too much for each batch of a busy stream.
		review := err == nil && cursor.CaughtUp() && (c.fold.healthChanged || time.Since(reviewed) > time.Second)
		if review {
			reviewed = time.Now()
			if caughtUp.IsZero() {
				caughtUp = reviewed
			}
			c.change(func() {
				c.fold.catchUp()
				c.fold.healthChanged = false
				c.fold.sweep(reviewed.Sub(caughtUp) > c.Grace)
			})
		}
		// The fold counts on its updates being stored, also those from before a hole.
		if err := flush(); err != nil {
			return err
		}
		if err != nil {
			return err
		}
		if review || !c.fold.following {
			c.report(c.fold.missing(c.Stream.Confined))
		}
		if batch, err = cursor.Next(ctx); err != nil {
			return err
		}
	}
}

// open starts a build. The cursor brings the current state and then follows the stream, unless spans have that state.
func (c *Copy) open(ctx context.Context) (_ *Cursor, spans []Span, _ error) {
	found, err := c.survey(ctx, 0)
	if err != nil {
		return nil, nil, err
	}
	span := Span{Filters: c.filters(), Start: FromLastOfEach(), Description: CopyDescription}
	if len(c.churned(found)) > 0 {
		span.Start = FromNow()
	}
	cursor, err := c.Stream.Open(ctx, span)
	if err != nil {
		return nil, nil, err
	}
	if span.Start == FromNow() {
		// The survey is made again, so that a feed that opened before the cursor did is in a span.
		if found, err = c.survey(ctx, 0); err == nil {
			spans, err = c.stateSpans(ctx, found)
		}
		if err != nil {
			cursor.Close()
			return nil, nil, err
		}
	}
	c.change(func() { c.fold.build(found.floors()) })
	return cursor, spans, nil
}

func (c *Copy) report(problem error) {
	c.change(func() { c.problem = problem })
	select {
	case <-c.Synced:
	default:
		if problem == nil {
			close(c.Synced)
		}
	}
}
