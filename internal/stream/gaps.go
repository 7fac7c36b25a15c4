package stream

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/kubewake/kubewake/event"
)

// A gap is known only afterwards, from the resync that ends it. That may come an hour after a time that it makes doubtful.

// gapOf returns the gap that an end marker closes, or nil. One in which nothing changed leaves the state right throughout.
func gapOf(e *Event) *Outage {
	if e.Type != event.TypeResyncEnd || e.Marker.Since.IsZero() || e.Marker.Unchanged {
		return nil
	}
	// Since is on the bridge's clock, and an outage on the stream's.
	return &Outage{Cause: FeedGap, Feed: e.Feed, From: e.At().Add(e.Marker.Since.Sub(e.Time)), To: e.At(), Reason: e.Marker.Reason}
}

// Gaps returns the selection's gaps that ended after a place, and not before a time.
func (r *Reader) Gaps(ctx context.Context, after uint64, since time.Time) ([]Outage, error) {
	span := Span{Filters: r.subjects(event.TokenResync), Start: FromTime(since)}
	if after != 0 {
		span.Start = FromPlace(after + 1)
	}
	return attempt(ctx, r, func() (gaps []Outage, _ error) {
		var repeats Repeats
		err := r.Stream.Scan(ctx, span, r.decoder().each(ctx, func(e *Event) error {
			if gap := gapOf(e); !repeats.Seen(e) && gap != nil && !gap.To.Before(since) {
				gaps = append(gaps, *gap)
			}
			return nil
		}))
		return gaps, err
	})
}

// OpenGaps returns the gaps of those selected feeds that have yet to finish their resync.
func (s Selection) OpenGaps(feeds []*Feed) (gaps []Outage) {
	for _, fd := range feeds {
		selected := s.wants(fd.Key.Source) && (fd.Key.Namespace == "" || len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, fd.Key.Namespace))
		if since, err := strconv.ParseInt(fd.state.get("since"), 10, 64); err == nil && selected {
			gaps = append(gaps, Outage{Cause: FeedGap, Feed: fd.Key, From: fd.Stored.Add(time.UnixMilli(since).Sub(fd.Heard))})
		}
	}
	return gaps
}

// knownToDiffer reports whether the feed's unfinished resync has shown that it missed changes.
func (fd *Feed) knownToDiffer() bool {
	return fd.state.get("since") != "" && fd.state.get("unchanged") == ""
}
