package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// This file finds resourceVersions in a log, for a watch that resumes from one. They are only ever compared for equality.

// ErrNotWhole means that the log no longer has all that a replay needs.
var ErrNotWhole = errors.New("the stream has lost a part of that state")

// Location says where a log has a version, up to some offset.
type Location struct {
	// First is the first offset at which it was a feed's newest or was given to an object, or zero.
	First uint64
	// Reached means that it was a feed's newest somewhere, and not only the version of a listed object.
	Reached bool
	// Settled means that it was reached at First, and that nothing has changed since.
	Settled bool
	// From is where a [Replay] must begin to know the state at First. Messages is how many it then reads.
	From     uint64
	Messages int
}

// Locate looks for a version in the headers of all that the selection has up to an offset.
func Locate(ctx context.Context, r log.Reader, version string, until uint64) (Location, error) {
	return log.Try(ctx, r, func() (Location, error) {
		l := &locator{version: version, feeds: map[wire.Key]*locatedFeed{}}
		err := log.Scan(ctx, r.Log, log.Span{Filters: r.Subjects("*"), Until: until, HeadersOnly: true}, l.see)
		// A feed repeats its newest version for as long as it is quiet. So if retention has
		// taken the message in which it reached that, a sibling's changes may have gone too.
		l.Settled = l.Settled && (!l.repeated || len(l.feeds) == 1)
		l.Messages = l.read - l.skipped
		return l.Location, err
	})
}

type locator struct {
	Location
	version string
	feeds   map[wire.Key]*locatedFeed
	// listed is set once any feed has ended a list. No reader has handed out what came before that.
	listed bool
	// repeated means that the message at First may only repeat the version.
	repeated bool
	// read counts the messages so far, and skipped those before From.
	read, skipped int
}

type locatedFeed struct {
	wire.FeedState
	// begun is the begin marker of the last full resync, and floor that of the last one that ended. Both are zero if not retained.
	begun, floor locatedBegin
}

type locatedBegin struct {
	offset uint64
	// before is how many messages precede it.
	before int
}

func (l *locator) see(msg wire.Message) error {
	l.read++
	e := wire.ParseHeaders(msg)
	if e == nil {
		return nil
	}
	fd, state := cmp.Or(l.feeds[e.Feed], &locatedFeed{}), e.State()
	l.feeds[e.Feed] = fd
	reason, reached := state.Resync.Reason, state.Version() == l.version
	changes := e.IsObject() && (e.Type != event.TypeSnapshot || reason != event.ReasonRetention) && (l.listed || reason != event.ReasonInitial)
	switch {
	case l.First != 0:
		l.Settled = l.Settled && !changes && reason != event.ReasonRewound
	case reached || changes && e.Ref.ResourceVersion == l.version:
		l.First, l.Settled, l.repeated = e.Offset, reached, !e.IsObject() && !fd.Resync.Gap
		l.From, l.skipped = l.First, l.read-1
		for _, fd := range l.feeds {
			if !fd.Closed && fd.floor.offset < l.From {
				l.From, l.skipped = fd.floor.offset, fd.floor.before
			}
		}
	}
	l.Reached = l.Reached || reached
	switch {
	case e.Type == event.TypeResyncBegin && state.Resync.Mode == event.ModeFull:
		fd.begun = locatedBegin{e.Offset, l.read - 1}
	case e.Type == event.TypeResyncEnd:
		fd.floor, l.listed = fd.begun, true
	}
	fd.FeedState = state
	return nil
}

// Replay passes on every step from a version's From up to an offset. It makes one try. It fails
// with [ErrNotWhole] unless each feed's count and digest hold from just before the version's First.
func Replay(ctx context.Context, r log.Reader, found Location, until uint64, step Step) error {
	f := newFold(r.Selection, nil)
	return r.Events(ctx, log.Span{Filters: r.Subjects("*"), Start: log.Start{Offset: found.From}, Until: until}, func(e *wire.Event) error {
		if e.Offset < found.First {
			return f.step(e, step)
		}
		f.catchUp()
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
	})
}
