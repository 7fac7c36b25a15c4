package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubewake/kubewake/event"
)

// This file has the views for a user that must know where each update stands among a feed's markers and versions.

// ErrNotWhole means that the stream no longer has all that a replay needs.
var ErrNotWhole = errors.New("the stream has lost a part of that state")

// Step is given an object event, marker or checkpoint, and the updates that it led to.
type Step func(*Event, []Update) error

// Tracker follows one build of [Reader.Track].
type Tracker struct {
	Step Step
	// Rest is called when the build has caught up, and after that whenever more has changed than objects. Before the
	// first call, steps bring only each subject's last message. After it they bring all. It must not keep the outline.
	Rest func(Outline)
	// Lost is told why the build has ended.
	Lost func(error)
}

// Track reads the current state and follows it until ctx ends. Where a [Copy] would mend
// itself, after a hole, a wrong digest or a lost cursor, it starts from nothing with a new tracker.
func (r *Reader) Track(ctx context.Context, begin func() (Tracker, error)) error {
	return r.follow(ctx, func(opened func()) error {
		t, err := begin()
		if err != nil {
			return err
		}
		err = NewCopy(r).track(ctx, opened, t)
		t.Lost(err)
		return err
	})
}

func (c *Copy) track(ctx context.Context, opened func(), t Tracker) error {
	cursor, spans, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer cursor.Close()
	opened()
	// The spans are read one after the other, so the state is that of one place only once the cursor has passed them all.
	reached, ahead := cursor.Info.Delivered.Stream, uint64(0)
	apply := c.decoder().each(ctx, func(e *Event) error { return c.fold.step(e, t.Step) })
	err = c.Stream.scanLast(ctx, spans, false, func(msg Message) error {
		ahead = max(ahead, msg.Place)
		return apply(msg)
	})
	for err == nil {
		if cursor.CaughtUp() && reached >= ahead && (c.fold.healthChanged || !c.fold.following) {
			c.fold.catchUp()
			c.fold.healthChanged = false
			t.Rest(c.fold.outline())
		}
		var batch []Message
		batch, err = cursor.Next(ctx)
		for i := 0; i < len(batch) && err == nil; i++ {
			reached, err = batch[i].Place, apply(batch[i])
		}
	}
	return err
}

// step folds an event, and passes it on unless it is a repeat or no feed's own.
func (f *fold) step(e *Event, step Step) error {
	before := f.feeds[e.Feed]
	repeat := before != nil && e.Place <= before.Place
	if err := f.apply(e); err != nil {
		return err
	}
	if fd := f.feeds[e.Feed]; repeat || fd == nil || fd.Place != e.Place {
		return nil
	}
	return step(e, f.take())
}

// Replay passes on every step from a version's From up to a place. It makes one try. It fails
// with [ErrNotWhole] unless each feed's count and digest hold from just before the version's First.
func (r *Reader) Replay(ctx context.Context, found Whereabouts, until uint64, step Step) error {
	f := newFold(r.Selection, nil)
	span := Span{Filters: r.subjects("*"), Start: FromPlace(found.From), Until: until}
	return r.Stream.Scan(ctx, span, r.decoder().each(ctx, func(e *Event) error {
		if e.Place < found.First {
			return f.step(e, step)
		}
		if !f.following {
			f.catchUp()
		}
		broken := func() bool {
			fd := f.feeds[e.Feed]
			return fd != nil && (!fd.matches() || fd.bodiless > 0)
		}
		before := broken()
		if err := f.step(e, step); err != nil {
			return fmt.Errorf("%w: %w", ErrNotWhole, err)
		}
		if before || broken() {
			return ErrNotWhole
		}
		return nil
	}))
}

// FollowOutline calls changed with the outline and each source's newest description, once it has read them and
// after each change, until ctx ends. Phases are as in [Reader.Outline]. changed must keep neither argument.
func (r *Reader) FollowOutline(ctx context.Context, changed func(Outline, Descriptions) error) error {
	span := Span{Filters: r.outlineFilters(), Start: FromLastOfEach(), Description: CopyDescription}
	for _, source := range tokens(r.Sources) {
		span.Filters = append(span.Filters, r.Subject(source, event.TokenAll, event.TokenDescription))
	}
	return r.follow(ctx, func(opened func()) error {
		cursor, err := r.Stream.Open(ctx, span)
		if err != nil {
			return err
		}
		defer cursor.Close()
		opened()
		f, described := newFold(r.Selection, nil), Descriptions{}
		apply := r.decoder().each(ctx, func(e *Event) error {
			if e.Type == event.TypeDescription {
				delete(described, e.Feed)
				described.add(e)
			}
			return f.apply(e)
		})
		for untold := true; err == nil; {
			if untold && cursor.CaughtUp() {
				untold, err = false, changed(f.outline(), described)
				continue
			}
			var batch []Message
			batch, err = cursor.Next(ctx)
			for i := 0; i < len(batch) && err == nil; i++ {
				untold, err = true, apply(batch[i])
			}
		}
		return err
	})
}

// OutlineAt is [Reader.Outline] for a past time, as [Read] takes that. A feed of which retention has left nothing is Unlisted.
func (r *Reader) OutlineAt(ctx context.Context, at time.Time) (Outline, error) {
	return attempt(ctx, r, func() (Outline, error) {
		m, err := r.moment(ctx, at)
		if err != nil {
			return Outline{}, err
		}
		// A reader of one name gets the markers, checkpoints and heartbeats, and no object can have this one.
		narrow := *r
		narrow.Name = "/"
		f := m.newFold(narrow.Selection)
		err = m.scan(ctx, &narrow, false, r.decoder().each(ctx, f.apply))
		for _, feed := range m.vanished {
			if f.feeds[feed] == nil {
				f.feeds[feed] = &Feed{Key: feed, Phase: Unlisted}
			}
		}
		return f.outline(), err
	})
}
