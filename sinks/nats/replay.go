package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/stream"
	"github.com/kubewake/kubewake/pipeline"
)

const (
	// replayTimeout leaves the server time to find the last message of millions of subjects.
	replayTimeout = 30 * time.Second
	// maxRefusals is how often a consumer is asked for, when the reason for its refusal may pass.
	maxRefusals = 3
)

var (
	errInterrupted = errors.New("a record may have been dropped on its way from the stream")
	errWrongFloor  = errors.New("a feed's floor is not where its marker says")
)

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
	sink      *Sink
	gettable  int
	recovery  *pipeline.Recovery
	floors    floors
	oversized map[string]uint64
	// marks has the earliest record of each of the ledger's steps, and newest is the latest of all.
	marks  map[uint64]mark
	newest mark
}

func (s *Sink) newReplay() *replay {
	return &replay{
		sink: s, gettable: gettable(s.api.js.Conn().MaxPayload()), recovery: &pipeline.Recovery{},
		floors: floors{}, oversized: map[string]uint64{}, marks: map[uint64]mark{},
	}
}

// recover reads what the feeds need to resume, up to the claim.
func (s *Sink) recover(ctx context.Context) (*pipeline.Recovery, error) {
	if s.claimed.LastSeq == 0 && s.last.Load() == 1 {
		return &pipeline.Recovery{}, nil
	}
	r, err := s.readByConsumer(ctx)
	if stream.CodeOf(err) != 0 || errors.Is(err, nats.ErrPermissionViolation) {
		s.refusals++
		if stream.IsFull(err) || s.refusals >= maxRefusals {
			s.options.Log.Warn("no consumer can be had, so the stream is read message by message, which is slower", "cause", err)
			r, err = s.readByRequests(ctx)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the stream's records: %w", err)
	}
	s.floors, s.oversized.sequences = r.floors, r.oversized
	byOffset := func(a, b mark) int { return cmp.Compare(a.offset, b.offset) }
	for _, m := range append(slices.SortedFunc(maps.Values(r.marks), byOffset), r.newest) {
		s.ledger.reach(m.offset, m.offset, m.at)
	}
	return r.recovery, nil
}

func (s *Sink) readByConsumer(ctx context.Context) (*replay, error) {
	reads, err := s.planReads(ctx)
	if err != nil {
		return nil, err
	}
	r, err := s.readAll(ctx, reads)
	if errors.Is(err, errWrongFloor) { // as in a stream that was copied to other sequences
		return s.readAll(ctx, []read{s.wholeRead()})
	}
	return r, err
}

func (s *Sink) readAll(ctx context.Context, reads []read) (*replay, error) {
	r := s.newReplay()
	for _, part := range reads {
		found := part.floor == 0
		err := s.readToClaim(ctx, part, func(m *record) {
			found = found || m.sequence == part.floor && m.subject == part.marker && m.header.Get(event.HeaderType) == string(event.TypeResyncBegin)
			r.add(m)
		})
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, errWrongFloor
		}
	}
	return r, nil
}

// readToClaim ends at the claim, not where the consumer has caught up: its replica may be behind.
func (s *Sink) readToClaim(ctx context.Context, part read, each func(*record)) error {
	// The server skips a last-per-subject message when the connection is lost in
	// the pull for it, and the consumer's sequence does not show it.
	connection := s.api.connection()
	cursor, err := s.reader.Open(ctx, part.span())
	if err != nil {
		return err
	}
	defer cursor.Close()
	for heard := time.Now(); time.Since(heard) < requestTimeout; {
		batch, err := cursor.Next(ctx)
		if err != nil {
			return err
		}
		if s.api.connection() != connection {
			return errInterrupted
		}
		for _, m := range batch {
			if m.Place >= s.last.Load() {
				return nil
			}
			each(&record{subject: m.Subject, header: m.Header, sequence: m.Place, size: int(number(m.Header, nats.MsgSize)), stored: m.Stored})
		}
		if len(batch) > 0 {
			heard = time.Now()
		}
	}
	return errors.New("the claim did not come")
}

func (r *replay) add(m *record) {
	if epochOf(m.header) == 0 {
		return
	}
	header, stored := pipelineHeader(m.header), m.stored.Add(r.sink.skew)
	r.recovery.Add(pipeline.Record{Subject: m.subject, Header: header, Time: stored})

	here := mark{number(m.header, headerOffset), stored}
	if here.offset > r.newest.offset {
		r.newest = here
	}
	if ledger := &r.sink.ledger; ledger.limit > 0 && here.offset > 0 {
		step := here.offset / ledger.step()
		if earlier, ok := r.marks[step]; !ok || here.offset < earlier.offset {
			r.marks[step] = here
		}
	}

	delete(r.oversized, m.subject)
	if bare := (pipeline.Message{Subject: m.subject, Header: header}); bare.Size()+m.size > r.gettable {
		r.oversized[m.subject] = m.sequence
	}

	if isMarker(header.Type) || header.Type.Removes() {
		r.noteFloor(m, &header)
	}
}

func (r *replay) noteFloor(m *record, header *pipeline.Header) {
	id := feedOf(m.subject, header.Feed)
	f := r.floors[id]
	switch {
	case header.Type.Removes():
		f.removed++
	case header.Type == event.TypeResyncEnd && strings.Contains(header.Feed, "&resync="+string(event.ReasonClosed)):
		delete(r.floors, id)
		return
	default:
		f.finished, f.removed = number(m.header, headerFloor), max(f.removed, number(m.header, headerRemoved))
	}
	r.floors.set(id, f)
}
