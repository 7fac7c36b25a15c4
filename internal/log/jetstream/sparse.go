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
	var all gathered
	for span.Filters = range slices.Chunk(span.Filters, 1) {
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

func (g *gathered) Next(context.Context) (batch []wire.Message, _ error) {
	batch, *g = *g, nil
	return batch, nil
}

func (g *gathered) CaughtUp() bool                { return len(*g) == 0 }
func (g *gathered) Opened() (wire.Record, uint64) { return wire.Record{}, uint64(len(*g)) }
func (*gathered) Close()                          {}
