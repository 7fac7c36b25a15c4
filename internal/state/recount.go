package state

import (
	"context"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// headersPerConsumer is about how many headers can be read in the time that it takes to make a consumer.
const headersPerConsumer = 500

// recount takes the Count of the view's open feeds from their newest messages. Its cost does not grow with the number of objects.
func (v *View) recount(ctx context.Context) error {
	open, from := map[wire.Key]*Feed{}, v.End
	for _, fd := range v.Feeds {
		if fd.Phase != Closed {
			open[fd.Key], from = fd, min(from, fd.Offset)
		}
	}
	var newest uint64
	count := func(msg wire.Message) error {
		if e := wire.ParseHeaders(msg); e != nil && open[e.Feed] != nil && e.Offset > open[e.Feed].Offset {
			fd := open[e.Feed]
			fd.Count, fd.Stored, fd.Offset = e.Count, e.Stored, e.Offset
		}
		newest = msg.Offset
		return nil
	}
	return v.Retry(ctx, func(func()) error {
		span := log.Span{Filters: v.Subjects("*"), Start: log.Start{Offset: from}, HeadersOnly: true}
		if _, pending, err := log.Measure(ctx, v.Log, span); err != nil || len(open) == 0 {
			return err
		} else if pending <= uint64(len(open)*headersPerConsumer) {
			return log.Scan(ctx, v.Log, span, count)
		}
		for _, fd := range open {
			span.Filters, span.Start, newest = v.FeedFilters(fd.Key), log.Start{Last: true}, 0
			err := log.Scan(ctx, v.Log, span, count)
			// The last was a part or a foreign message, which is rare enough for the slow way.
			if span.Start = (log.Start{Offset: fd.Offset}); err == nil && newest > fd.Offset {
				err = log.Scan(ctx, v.Log, span, count)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
