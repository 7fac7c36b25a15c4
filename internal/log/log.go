// Package log is the reader's lowest layer: stored messages, in order.
//
// A [Log] is where they are kept, such as a JetStream stream. It can scan a span, follow it, and find a time.
// A [Reader] adds what holds for any log: a selection, decoding, retries, and where to read for the current state.
// Package testenv/logtest has the tests that every Log must pass.
package log

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Log holds the messages of one or more clusters. Its methods are safe for concurrent use.
type Log interface {
	// Name is for messages to the user.
	Name() string
	// Info says what the log has of a selection's cluster.
	Info(context.Context, Selection) (Info, error)
	// Open returns a cursor at a span's start. It goes on past the span's Until, and follows the log.
	Open(context.Context, Span) (Cursor, error)
	// Before returns an offset up to which all of the cluster's messages are from before a time, by [wire.Record.At].
	// After returns one beyond which all are from after it. A log whose Disorder is zero gives the closest ones.
	Before(context.Context, Selection, time.Time) (uint64, error)
	After(context.Context, Selection, time.Time) (uint64, error)
	// Ping asks the cluster's running writer for the heartbeat that it would write now. The error is [ErrNoWriter] if none runs.
	Ping(context.Context, Selection) (event.Heartbeat, error)
	// Classify says whether another try may get past an error of the log's.
	Classify(error) Fault
}

// Info is a log at one moment.
type Info struct {
	// Now is the log's clock, and End its last offset.
	Now time.Time
	End uint64
	// First is the At of the cluster's oldest message, or zero if there is none. Dropped says that retention has removed earlier ones.
	First   time.Time
	Dropped bool
	// Messages and Bytes are the size of the whole log.
	Messages, Bytes uint64
	// MaxAge is how long a message is kept, or zero for ever.
	MaxAge time.Duration
	// Disorder is how far the times of one cluster's messages may be out of order.
	Disorder time.Duration
	// Holes are in the order of time.
	Holes []Hole
}

// Hole is a time of which a log knows that it lacks the messages. To is zero if that lasts until now. Text is a sentence that says so.
type Hole struct {
	From, To time.Time
	Text     string
}

// Cursor hands out a span's messages once and in order, or fails with [ErrLost].
type Cursor interface {
	// Next waits for messages and returns those that have arrived. On a quiet log it returns none, every few seconds.
	Next(context.Context) ([]wire.Message, error)
	// CaughtUp reports whether Next has returned all that the log had when the cursor was opened.
	CaughtUp() bool
	// Opened returns the offset just before the span and the log's clock, and how many messages the span had then.
	Opened() (at wire.Record, messages uint64)
	Close()
}

// Fault is a kind of error.
type Fault int

// The kinds.
const (
	// Refusal may be a mistake, such as a wrong name. Once a read has worked it may pass, as when a stream is recreated.
	Refusal Fault = iota
	// Outage is a lost connection, a restart or an election.
	Outage
	// Fatal never passes.
	Fatal
)

var (
	// ErrLost means that a cursor cannot go on without skipping a message.
	ErrLost = errors.New("lost the position in the stream")
	// ErrNoWriter means that no bridge answers for a cluster.
	ErrNoWriter = errors.New("no bridge listens")
	// ErrEnough is returned by a callback to end a read early. The read then returns nil.
	ErrEnough = errors.New("enough")
)

// Span selects stored messages.
type Span struct {
	// Filters are subjects that must not overlap. None means all.
	Filters []string
	Start   Start
	// Until is the last offset that is read. Zero is the log's end when a scan starts.
	Until       uint64
	HeadersOnly bool
	// Sparse lets a scan for a few messages among many read each filter by itself. It is only for [Scan], since
	// its cursor may not follow the log. With no Until, the messages need not be of one moment.
	Sparse bool
	// Description tells an operator who lists the log's readers whose this one is.
	Description string
}

// Rebuildable is the Description of a reader that reads the current state again when its cursor is lost.
const Rebuildable = "kubewake's copy"

// Start is where a span begins. At most one field is set, and the zero value is the log's first message.
type Start struct {
	// Offset starts with the first message at or after it, and Time with the first that was stored at or after it.
	Offset uint64
	Time   time.Time
	// Next starts with the next message that is stored, and Last with the newest that there is.
	Next, Last bool
	// LastOfEach starts with the last message of each subject, in the log's order.
	LastOfEach bool
}

// ClockSlack allows for the clocks of servers that take over from each other.
const ClockSlack = 2 * time.Second

// Resume returns where to go on after a record. It goes by time, because offsets begin again in a recreated stream.
func Resume(after wire.Record) Start { return Start{Time: after.Stored.Add(-ClockSlack)} }

// IsRepeat reports whether a message from [Resume] had been read by then.
func IsRepeat(msg wire.Message, read wire.Record) bool {
	return msg.Offset <= read.Offset && !msg.Stored.After(read.Stored)
}

// Scan passes each message of a span to each, in order. It makes one try, and may go a little past the log's end as it was at the start.
func Scan(ctx context.Context, l Log, span Span, each func(wire.Message) error) error {
	cursor, err := l.Open(ctx, span)
	if err != nil {
		return err
	}
	defer cursor.Close()
	for !cursor.CaughtUp() {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return err
		}
		for _, msg := range batch {
			if span.Until != 0 && msg.Offset > span.Until {
				return nil
			}
			if err := each(msg); errors.Is(err, ErrEnough) {
				return nil
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// Measure returns the offset just before a span, and how many messages it has.
func Measure(ctx context.Context, l Log, span Span) (before, messages uint64, _ error) {
	cursor, err := l.Open(ctx, span)
	if err != nil {
		return 0, 0, err
	}
	defer cursor.Close()
	at, messages := cursor.Opened()
	return at.Offset, messages, nil
}

// firstStretch is how many offsets [Stretches] looks back at first.
const firstStretch = 4096

// Stretches yields the first and last offsets of ever longer and earlier stretches before an offset, of which the first is no shorter than least.
// A log is read only forwards, so that is how to look back.
func Stretches(before, least uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(from, until uint64) bool) {
		for stretch := max(firstStretch, least); before > 1; stretch *= 8 {
			from := before - min(stretch, before-1)
			if !yield(from, before-1) {
				return
			}
			before = from
		}
	}
}

// SearchBack scans [Stretches], until found says so after one or the log's start is reached.
func SearchBack(ctx context.Context, l Log, filters []string, before uint64, each func(wire.Message) error, found func() bool) error {
	for from, until := range Stretches(before, 0) {
		if found() {
			break
		}
		if err := Scan(ctx, l, Span{Filters: filters, Start: Start{Offset: from}, Until: until}, each); err != nil {
			return err
		}
	}
	return nil
}
