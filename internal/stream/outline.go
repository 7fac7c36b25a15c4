package stream

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
)

// Outline reads the last heartbeat of each cluster, and the last marker and checkpoint of each feed.
// A feed's Phase then tells only whether it is closed, and its Count is that of the later of those two.
func (r *Reader) Outline(ctx context.Context) (Outline, error) {
	return attempt(ctx, r, func() (Outline, error) { return r.outline(ctx) })
}

func (r *Reader) outline(ctx context.Context) (Outline, error) {
	f := newFold(r.Selection, nil)
	span := Span{Filters: r.outlineFilters(), Start: FromLastOfEach()}
	err := r.Stream.Scan(ctx, span, r.decoder().each(ctx, f.apply))
	return f.outline(), err
}

func (r *Reader) outlineFilters() []string {
	return append(r.subjects(event.TokenResync, event.TokenCheckpoint), r.heartbeats())
}

// headersPerConsumer is about how many headers can be read in the time that it takes to make a consumer.
const headersPerConsumer = 500

// Recount takes the Count of an outline's open feeds from their newest messages. Its cost does not grow with the number of objects.
func (r *Reader) Recount(ctx context.Context, outline Outline) error {
	open, from := map[Key]*Feed{}, []uint64{}
	for _, fd := range outline.Feeds {
		if fd.Phase != Closed {
			open[fd.Key], from = fd, append(from, fd.Place)
		}
	}
	if len(open) == 0 {
		return nil
	}
	count := func(msg Message) error {
		if e, _ := parseHeaders(msg); e != nil && open[e.Feed] != nil && e.Place > open[e.Feed].Place {
			fd := open[e.Feed]
			fd.Count, fd.Stored, fd.Place = e.Count, e.Stored, e.Place
		}
		return nil
	}
	return r.retry(ctx, func(func()) error {
		since := Span{Filters: r.subjects("*"), Start: FromPlace(slices.Min(from)), HeadersOnly: true}
		pending, _, err := r.Stream.measure(ctx, since)
		if err != nil {
			return err
		}
		if pending <= uint64(len(open)*headersPerConsumer) {
			return r.Stream.Scan(ctx, since, count)
		}
		for _, fd := range open {
			if err := r.recountFeed(ctx, fd, count); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Reader) recountFeed(ctx context.Context, fd *Feed, count func(Message) error) error {
	span := Span{Filters: r.filtersOf(fd.Key), Start: Start{policy: jetstream.DeliverLastPolicy}, HeadersOnly: true}
	var newest uint64
	err := r.Stream.Scan(ctx, span, func(msg Message) error {
		newest = msg.Place
		return count(msg)
	})
	if err != nil || newest <= fd.Place {
		return err
	}
	// That was a part or a foreign message, which is rare enough for the slow way.
	span.Start = FromPlace(fd.Place)
	return r.Stream.Scan(ctx, span, count)
}

// Info is [Stream.Info], which waits out an election.
func (r *Reader) Info(ctx context.Context) (*jetstream.StreamInfo, error) {
	return attempt(ctx, r, func() (*jetstream.StreamInfo, error) { return r.Stream.Info(ctx) })
}
