package stream

import (
	"context"
	"time"

	"github.com/kubewake/kubewake/event"
)

// leadPlaces is how far before its time a lead begins to read object events, if no feed is catching up.
const leadPlaces = 1024

// Lead passes on, in order, the events before a time that tell how things stood then: the last heartbeat, each open feed's
// last checkpoint, and the selection's last events. Its cost does not grow with the stream's length. Once catchingUp
// holds, it passes on all that follows that heartbeat, since only the events themselves show where a burst ends.
func (r *Reader) Lead(ctx context.Context, at time.Time, each func(*Event), catchingUp func() bool) error {
	// done keeps a second try from repeating what the first has passed on.
	var done uint64
	pass := r.decoder().each(ctx, func(e *Event) error {
		if e.Place > done {
			done = e.Place
			each(e)
		}
		return nil
	})
	return r.retry(ctx, func(func()) error {
		_, before, err := r.Stream.measure(ctx, Span{Start: FromTime(at)})
		if err != nil || before == 0 {
			return err
		}
		var beat Message
		err = r.Stream.searchBack(ctx, []string{r.heartbeats()}, before+1, func(msg Message) error {
			if msg.Header.Get(event.HeaderType) == string(event.TypeHeartbeat) {
				beat = msg
			}
			return nil
		}, func() bool { return beat.Place != 0 })
		// With no heartbeat left, the time is within moments of the stream's oldest message.
		if err == nil && beat.Place != 0 {
			err = r.Stream.Scan(ctx, Span{Filters: r.outlineFilters(), Start: FromTime(beat.Stored.Add(-feedSilence)), Until: beat.Place}, pass)
		}
		from := beat.Place + 1
		if err == nil && from+leadPlaces < before && !catchingUp() {
			skipped := Span{Filters: r.subjects(event.TokenCheckpoint), Start: FromPlace(from), Until: before - leadPlaces}
			from = skipped.Until + 1
			err = r.Stream.Scan(ctx, skipped, func(msg Message) error {
				if err := pass(msg); err != nil || !catchingUp() {
					return err
				}
				from = msg.Place + 1
				return ErrEnough
			})
		}
		if err != nil {
			return err
		}
		return r.Stream.Scan(ctx, Span{Filters: r.filters(), Start: FromPlace(from), Until: before}, pass)
	})
}
