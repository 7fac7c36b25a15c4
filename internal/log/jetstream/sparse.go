package jetstream

import (
	"cmp"
	"context"
	"slices"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// To make a consumer with several filters, NATS may go through every subject, and the stream's writer waits meanwhile.
// Past manySubjects, that takes longer than making a consumer for each of up to fewFilters.
const manySubjects, fewFilters = 20_000, 8

// gathered is a cursor over messages that have been read already. It does not follow the log.
type gathered []wire.Message

// gather reads a span one filter at a time.
func (s *Stream) gather(ctx context.Context, span log.Span) (log.Cursor, error) {
	filters, err := s.narrow(ctx, span)
	if err != nil {
		return nil, err
	}
	var all gathered
	for span.Filters = range slices.Chunk(filters, 1) {
		err := log.Scan(ctx, s, span, func(msg wire.Message) error {
			all = append(all, msg)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b wire.Message) int { return cmp.Compare(a.Offset, b.Offset) })
	return &all, nil
}

// narrow replaces a span's filters with the subjects that they match, if those are few. For a wildcard NATS may go through every
// message, where it looks a plain subject up in an index. Only a span with an end can have no subject that comes later.
func (s *Stream) narrow(ctx context.Context, span log.Span) ([]string, error) {
	if span.Until == 0 {
		return span.Filters, nil
	}
	var subjects []string
	err := log.Scan(ctx, s, log.Span{Filters: span.Filters, Start: log.Start{LastOfEach: true}, HeadersOnly: true, Sparse: true}, func(msg wire.Message) error {
		if !slices.Contains(subjects, msg.Subject) { // One that is written meanwhile comes twice.
			subjects = append(subjects, msg.Subject)
		}
		if len(subjects) > fewFilters {
			subjects = span.Filters
			return log.ErrEnough
		}
		return nil
	})
	return subjects, err
}

func (g *gathered) Next(context.Context) (batch []wire.Message, _ error) {
	batch, *g = *g, nil
	return batch, nil
}

func (g *gathered) CaughtUp() bool                { return len(*g) == 0 }
func (g *gathered) Opened() (wire.Record, uint64) { return wire.Record{}, uint64(len(*g)) }
func (*gathered) Close()                          {}
