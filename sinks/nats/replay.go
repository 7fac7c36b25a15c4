package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	// replayTimeout leaves the server time to find the last message of millions of subjects.
	replayTimeout = 30 * time.Second
	// maxRefusals is how often a consumer is asked for, when the refusal may be temporary.
	maxRefusals = 3
	// Up to fewSubjects, reading the last message of each is faster than finding the feeds' floors.
	fewSubjects = 1000
)

var errInterrupted = errors.New("a record may have been dropped on its way from the stream")

// record is a stored message without its body.
type record struct {
	subject  string
	header   nats.Header
	sequence uint64
	size     int // of the body
	stored   time.Time
}

// replay is what has been learned from the stream's records. Each feed's must come in the stream's order.
type replay struct {
	sink       *Sink
	maxGetSize int
	recovery   *pipeline.Recovery
	removals   removals
	oversized  map[string]uint64
	// marks has the earliest record of each of the byte counter's steps, and newest is the latest of all.
	marks  map[uint64]mark
	newest mark
}

func (s *Sink) newReplay() *replay {
	return &replay{
		sink: s, maxGetSize: maxGetSize(s.api.js.Conn().MaxPayload()), recovery: &pipeline.Recovery{},
		removals: removals{}, oversized: map[string]uint64{}, marks: map[uint64]mark{},
	}
}

// recover reads what the feeds need to resume, up to the claim.
func (s *Sink) recover(ctx context.Context) (*pipeline.Recovery, error) {
	if s.claimed.LastSeq == 0 && s.last.Load() == 1 {
		return &pipeline.Recovery{}, nil
	}
	r, err := s.readByConsumer(ctx)
	if jslog.CodeOf(err) != 0 || errors.Is(err, nats.ErrPermissionViolation) {
		s.refusals++
		if jslog.IsFull(err) || s.refusals >= maxRefusals {
			s.options.Log.Warn("no consumer can be had, so the stream is read message by message, which is slower", "cause", err)
			r, err = s.readByRequests(ctx)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the stream's records: %w", err)
	}
	s.out.removals, s.oversized.sequences = r.removals, r.oversized
	byOffset := func(a, b mark) int { return cmp.Compare(a.offset, b.offset) }
	for _, m := range append(slices.SortedFunc(maps.Values(r.marks), byOffset), r.newest) {
		s.written.advanceTo(m.offset, m.offset, m.at)
	}
	return r.recovery, nil
}

// readByConsumer reads the last message of each subject, or all since its floor for a feed with many dead names.
func (s *Sink) readByConsumer(ctx context.Context) (_ *replay, err error) {
	o, r := &s.options, s.newReplay()
	spans := []log.Span{{Filters: []string{o.subjects()}, Start: log.Start{LastOfEach: true}}}
	if s.claimed.NumSubjects > fewSubjects {
		reader := s.reader.Reader(o.selection(), o.Log)
		var markers log.Markers
		if markers, err = reader.Markers(ctx, s.last.Load()); err == nil {
			spans, err = reader.StateSpans(ctx, markers)
		}
	}
	for i := 0; i < len(spans) && err == nil; i++ {
		spans[i].HeadersOnly = true
		err = s.readToClaim(ctx, spans[i], r.add)
	}
	return r, err
}

// readToClaim ends at the claim, not where the consumer has caught up: its replica may be behind.
func (s *Sink) readToClaim(ctx context.Context, span log.Span, each func(*record)) error {
	// The server skips a last-per-subject message when the connection is lost in
	// the pull for it, and the consumer's sequence does not show it.
	connection := s.api.connection()
	cursor, err := s.reader.Open(ctx, span)
	if err != nil {
		return err
	}
	defer cursor.Close()
	for lastReceived := time.Now(); time.Since(lastReceived) < requestTimeout; {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return err
		}
		if s.api.connection() != connection {
			return errInterrupted
		}
		for _, m := range batch {
			if m.Offset >= s.last.Load() {
				return nil
			}
			each(&record{subject: m.Subject, header: m.Header, sequence: m.Offset, size: int(wire.Number(m.Header, nats.MsgSize)), stored: m.Stored})
		}
		if len(batch) > 0 {
			lastReceived = time.Now()
		}
	}
	return errors.New("the claim did not come")
}

func (r *replay) add(m *record) {
	if wire.Epoch(m.header) == 0 {
		return
	}
	header, stored := wire.HeaderOf(m.header), m.stored.Add(r.sink.skew)
	r.recovery.Add(pipeline.Record{Subject: m.subject, Header: header, Time: stored})

	here := mark{wire.Number(m.header, wire.HeaderBytes), stored}
	if here.offset > r.newest.offset {
		r.newest = here
	}
	if counter := &r.sink.written; counter.limit > 0 && here.offset > 0 {
		step := here.offset / counter.step()
		if earlier, ok := r.marks[step]; !ok || here.offset < earlier.offset {
			r.marks[step] = here
		}
	}

	delete(r.oversized, m.subject)
	if bare := (pipeline.Message{Subject: m.subject, Header: header}); bare.Size()+m.size > r.maxGetSize {
		r.oversized[m.subject] = m.sequence
	}

	r.removals.note(m.subject, &header, wire.Number(m.header, wire.HeaderRemoved))
}
