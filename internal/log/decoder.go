package log

import (
	"context"
	"slices"
	"strings"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// Decoder turns one cursor's messages into events.
type Decoder struct {
	reader Reader
	// parts holds, for each feed, the parts that it has sent since its last numbered message.
	parts map[wire.Key]*partRun
	// last holds each open feed's newest sequence.
	last map[wire.Key]event.Sequence
}

// partRun is the parts that a feed has sent of one event. A feed sends them just before
// that event, so the parts of any other are orphans, left by a crash or by a newer version.
type partRun struct {
	// stem is their subject, without the number.
	stem   string
	pieces map[string][]byte
}

// Decoder returns a new one.
func (r Reader) Decoder() *Decoder {
	return &Decoder{reader: r, parts: map[wire.Key]*partRun{}, last: map[wire.Key]event.Sequence{}}
}

// Decode returns an event with its parts joined, or nil if the message has nothing to pass on.
func (d *Decoder) Decode(ctx context.Context, msg wire.Message) (*wire.Event, error) {
	r := &d.reader
	if err := wire.CheckFormat(r.Log.Name(), msg.Header); err != nil {
		return nil, err
	}
	e, err := wire.Parse(msg)
	switch {
	case err != nil:
		r.Logger.Warn("skipping a message that is not kubewake's", "stream", r.Log.Name(), "subject", msg.Subject, "streamSequence", msg.Offset, "reason", err)
		return nil, nil
	case e.Heartbeat != nil:
		return e, nil
	case e.Feed.Source == "", len(r.Sources) > 0 && !slices.Contains(r.Sources, e.Feed.Source): // a tenant's one filter has every source
		return nil, nil
	case e.Type == event.TypePart:
		d.keepPart(e)
		return nil, nil
	case e.Parts != nil:
		err = d.join(ctx, e)
	}
	if e.Sequence != "" {
		delete(d.parts, e.Feed)
	}
	return e, err
}

// Each adapts a callback for events to one for messages.
func (d *Decoder) Each(ctx context.Context, use func(*wire.Event) error) func(wire.Message) error {
	return func(msg wire.Message) error {
		e, err := d.Decode(ctx, msg)
		if e == nil || err != nil {
			return err
		}
		return use(e)
	}
}

func (d *Decoder) keepPart(e *wire.Event) {
	stem := e.Address[:strings.LastIndexByte(e.Address, '-')+1]
	run := d.parts[e.Feed]
	if run == nil || run.stem != stem {
		run = &partRun{stem: stem, pieces: map[string][]byte{}}
		d.parts[e.Feed] = run
	}
	run.pieces[e.Address] = e.DataBase64
}

// join fetches the parts that it has not seen, as when it started between them or selects one name.
func (d *Decoder) join(ctx context.Context, e *wire.Event) error {
	joined, err := e.Join(func(subject string) (piece []byte, err error) {
		if run := d.parts[e.Feed]; run != nil && run.pieces[subject] != nil {
			return run.pieces[subject], nil
		}
		err = Scan(ctx, d.reader.Log, Span{Filters: []string{subject}, Start: Start{LastOfEach: true}}, func(msg wire.Message) error {
			piece = wire.Piece(msg)
			return nil
		})
		return piece, err
	})
	if !joined && err == nil {
		d.reader.Logger.Warn("a large object's parts are missing or damaged, so its event has no body", "feed", e.Source, "object", e.Subject, "sequence", e.Sequence)
	}
	return err
}

// WarnOfHoles logs the events that retention took before they were read. It must be shown all that follow the first.
func (d *Decoder) WarnOfHoles(e *wire.Event) {
	if e.Checkpoint != nil && e.Checkpoint.State == event.StateClosed {
		delete(d.last, e.Feed)
	}
	if e.Sequence == "" || e.Summary || !d.reader.SeesAll(e.Feed) {
		return
	}
	if last := d.last[e.Feed]; last != "" && e.Sequence > last && wire.Counter(e.Sequence) != wire.Counter(last)+1 {
		d.reader.Logger.Warn("events left the stream before they were read", "feed", e.Source, "after", last, "before", e.Sequence)
	}
	d.last[e.Feed] = e.Sequence
}
