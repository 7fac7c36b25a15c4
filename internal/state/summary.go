package state

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/internal/words"
)

// This file goes through all of a log's headers, for a log that looks after itself.

// foldHeaders folds a whole log. after is given each message, with its event and updates unless it is of no feed. pastHole is set on the first after a hole.
func foldHeaders(ctx context.Context, r log.Reader, after func(f *fold, msg wire.Message, e *wire.Event, pastHole bool)) (*fold, error) {
	f := newFold(r.Selection, nil)
	info, err := r.Log.Info(ctx, r.Selection)
	if err != nil {
		return nil, err
	}
	return f, log.Scan(ctx, r.Log, log.Span{HeadersOnly: true}, func(msg wire.Message) error {
		pastHole := false
		for ; len(info.Holes) > 0 && !info.Holes[0].To.IsZero() && !msg.At.Before(info.Holes[0].To) && !msg.Summary; info.Holes = info.Holes[1:] {
			pastHole = true
		}
		e := wire.ParseHeaders(msg)
		if e != nil {
			if err := f.apply(e); err != nil {
				return err
			}
		}
		after(f, msg, e, pastHole)
		f.take()
		return nil
	})
}

// Summarize returns the offsets of the messages that make up the state at a log's end: the last of each live object,
// each open feed's last markers, checkpoint and message, and the last heartbeat and descriptions.
func Summarize(ctx context.Context, r log.Reader) (offsets []uint64, _ error) {
	type kind struct {
		feed    wire.Key
		subject string
		typ     event.Type
	}
	objects, others := map[wire.Key]uint64{}, map[kind]uint64{}
	f, err := foldHeaders(ctx, r, func(f *fold, msg wire.Message, e *wire.Event, _ bool) {
		if e == nil {
			others[kind{subject: msg.Subject}] = msg.Offset
		} else if !e.IsObject() {
			others[kind{feed: e.Feed, typ: e.Type}] = msg.Offset
		}
		for _, update := range f.updates {
			if delete(objects, update.Key); update.Version != "" {
				objects[update.Key] = msg.Offset
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for key, offset := range others {
		if fd := f.feeds[key.feed]; fd == nil {
			offsets = append(offsets, offset)
		} else if !fd.Header().Closed {
			offsets = append(offsets, offset, fd.Offset)
		}
	}
	for _, fd := range f.feeds {
		for _, name := range fd.survivors() {
			offsets = append(offsets, objects[fd.keyOf(name)])
		}
	}
	return offsets, nil
}

// survivors returns the feed's objects. If it has too many, some were deleted in a hole. The stream has kept each live one's last message,
// so those are the newest, and the digest shows whether that is so.
func (fd *Feed) survivors() []objectName {
	names := slices.Collect(maps.Keys(fd.objects))
	if fd.Count < 0 || fd.Count >= len(names) || fd.Phase == Resyncing {
		return names
	}
	slices.SortFunc(names, func(a, b objectName) int { return cmp.Compare(fd.objects[b].sequence, fd.objects[a].sequence) })
	var digest event.Digest
	for _, name := range names[:fd.Count] {
		digest ^= fd.objects[name].digest
	}
	if digest != fd.stated {
		return names
	}
	return names[:fd.Count]
}

// Audit says where a feed's messages do not add up to its count and digest, although no hole explains that.
func Audit(ctx context.Context, r log.Reader) ([]Problem, error) {
	return log.Try(ctx, r, func() (problems []Problem, _ error) {
		// trusted has the feeds that have been whole since the last hole.
		trusted := map[wire.Key]bool{}
		_, err := foldHeaders(ctx, r, func(f *fold, msg wire.Message, e *wire.Event, pastHole bool) {
			if pastHole {
				clear(trusted)
			}
			if e == nil || msg.Summary {
				return
			}
			switch fd := f.feeds[e.Feed]; {
			case fd.Phase == Whole, e.Type == event.TypeResyncBegin && fd.Header().Resync.Mode == event.ModeFull:
				trusted[e.Feed] = true
			case fd.Phase == Lacking && trusted[e.Feed] && !fd.Header().Resync.Pending():
				delete(trusted, e.Feed)
				problems = append(problems, Problem{Cause: Removed, Feed: e.Feed, Detail: fmt.Sprintf("at %s the messages of %s do not add up to its count and digest", words.Clock(msg.At), e.Feed.FeedName())})
			}
		})
		return problems, err
	})
}
