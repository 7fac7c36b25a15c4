package stream

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
)

// A hub stores each message again when it copies it, which can be a day after it happened. So there a time is compared
// with the event's own. Those times rise within a feed, and nearly so within a cluster, but not from one cluster to the next.

const (
	// headerSource is where a hub notes from which stream it copied a message, and the message's place there.
	headerSource = "Nats-Stream-Source"
	// Disorder is how far the times of one cluster's feeds are taken to be out of order: as long as a bridge may go unheard.
	Disorder = BridgeSilence
)

// IsHub reports whether a stream copies its messages from others.
func IsHub(info *jetstream.StreamInfo) bool { return len(info.Config.Sources) > 0 }

// originPlace returns a message's place in the stream that a hub copied it from, or zero if it is no copy.
func originPlace(header nats.Header) uint64 {
	_, rest, _ := strings.Cut(header.Get(headerSource), " ")
	digits, _, _ := strings.Cut(rest, " ")
	place, _ := strconv.ParseUint(digits, 10, 64)
	return place
}

// At returns what a time is compared with: when the stream stored the event, or on a hub the event's own time.
func (e *Event) At() time.Time {
	if e.Copied && !e.Time.IsZero() {
		return e.Time
	}
	return e.Stored
}

// at is [Event.At] for a message that has not been decoded.
func (m Message) at() time.Time {
	if originPlace(m.Header) != 0 {
		if own := gjson.GetBytes(m.Data, "time").Time(); !own.IsZero() {
			return own
		}
	}
	return m.Stored
}

// End is the oldest or the newest message that a hub has of a cluster. It is zero if the hub has none.
type End struct {
	// At is the event's own time, and Stored when the hub copied it.
	At, Stored time.Time
	// Origin is its place in the cluster's own stream.
	Origin uint64
}

// Oldest returns the first message that a hub has of the selected cluster.
func (r *Reader) Oldest(ctx context.Context) (End, error) { return r.end(ctx, Start{}) }

// Newest returns the last message that a hub has of the selected cluster.
func (r *Reader) Newest(ctx context.Context) (End, error) {
	return r.end(ctx, Start{policy: jetstream.DeliverLastPolicy})
}

func (r *Reader) end(ctx context.Context, start Start) (End, error) {
	return attempt(ctx, r, func() (end End, _ error) {
		cursor, err := r.Stream.Open(ctx, Span{Filters: []string{r.Subject("*", "*", "*")}, Start: start})
		if err != nil {
			return end, err
		}
		defer cursor.Close()
		cursor.limit = 1
		err = cursor.Drain(ctx, 0, func(msg Message) error {
			end = End{At: msg.at(), Stored: msg.Stored, Origin: originPlace(msg.Header)}
			return ErrEnough
		})
		return end, err
	})
}

// beatAfter returns the place of the cluster's first heartbeat in a hub whose own time is after t, or zero if there is none.
func (r *Reader) beatAfter(ctx context.Context, t time.Time) (place uint64, err error) {
	// Nothing is copied before it happens. If the bridge's clock is ahead, this finds a later heartbeat, which only costs time.
	err = r.Stream.Scan(ctx, Span{Filters: []string{r.heartbeats()}, Start: FromTime(t)}, func(msg Message) error {
		if !msg.at().After(t) {
			return nil
		}
		place = msg.Place
		return ErrEnough
	})
	return place, err
}

// beatBefore returns the place of the cluster's last heartbeat in a hub whose own time is before t, or zero if there is none.
// last is the hub's last place.
func (r *Reader) beatBefore(ctx context.Context, t time.Time, last uint64) (place uint64, _ error) {
	later, err := r.beatAfter(ctx, t)
	if err != nil {
		return 0, err
	}
	if later == 0 {
		later = last + 1
	}
	err = r.Stream.searchBack(ctx, []string{r.heartbeats()}, later, func(msg Message) error {
		if msg.at().Before(t) {
			place = msg.Place
		}
		return nil
	}, func() bool { return place != 0 })
	return place, err
}

// HubLead is [Reader.Lead] for one cluster of a hub, whose last place is given. It stops a little short of the time, since
// no single place parts the earlier events from the later. It returns where to go on, and the caller compares each [Event.At].
func (r *Reader) HubLead(ctx context.Context, at time.Time, last uint64, each func(*Event)) (Start, error) {
	var done uint64
	pass := r.decoder().each(ctx, func(e *Event) error {
		if e.Place > done {
			done = e.Place
			each(e)
		}
		return nil
	})
	return attempt(ctx, r, func() (Start, error) {
		// A heartbeat can wait for its commit behind an event that was made just after it.
		beat, err := r.beatBefore(ctx, at.Add(-clockSlack), last)
		if err != nil || beat == 0 {
			return Start{}, err
		}
		from, err := r.beatBefore(ctx, at.Add(-feedSilence-BridgeSilence), beat)
		if err != nil {
			return Start{}, err
		}
		return FromPlace(beat + 1), r.Stream.Scan(ctx, Span{Filters: r.outlineFilters(), Start: FromPlace(from), Until: beat}, pass)
	})
}
