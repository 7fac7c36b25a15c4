package state

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/wire"
)

// Shelf holds what a reader makes of events, in bounded memory. A state is read in the log's order and
// shown in that of its keys, so all of it must wait for the end of the read.
//
// Documents are compressed against the first, since the objects of a source are much alike.
// Those that exceed the budget are dropped, and read from the log again when their turn comes.
type Shelf struct {
	Reader log.Reader
	// Encode makes an event's document. It must give the same one each time.
	Encode func(*wire.Event) []byte
	// Budget is how many compressed bytes are held.
	Budget int

	held    int
	dict    *s2.Dict
	scratch []byte
}

// Shelved is a document on a [Shelf].
type Shelved struct {
	offset uint64
	size   int
	// packed is nil while the document is not held.
	packed []byte
}

// Put shelves an event's document.
func (s *Shelf) Put(e *wire.Event) Shelved {
	packed := s.pack(e)
	item := Shelved{offset: e.Offset, size: len(packed)}
	if s.held+item.size <= s.Budget {
		s.held, item.packed = s.held+item.size, slices.Clone(packed)
	}
	return item
}

// pack returns a buffer that the next call overwrites.
func (s *Shelf) pack(e *wire.Event) []byte {
	doc := s.Encode(e)
	if s.dict == nil {
		s.dict = s2.MakeDict(append(make([]byte, s2.MinDictSize), doc...), nil)
	}
	s.scratch = s.dict.Encode(s.scratch[:cap(s.scratch)], doc)
	return s.scratch
}

// Take passes each the documents of items, in that order, and lets go of them. A document is valid only during the call.
func (s *Shelf) Take(ctx context.Context, items []*Shelved, each func(i int, doc []byte) error) (err error) {
	var doc []byte
	for i, item := range items {
		if item.packed == nil {
			if err := s.refill(ctx, items[i:]); err != nil {
				return err
			}
		}
		if doc, err = s.dict.Decode(doc[:cap(doc)], item.packed); err != nil {
			return err
		}
		item.packed = nil
		if err := each(i, doc); err != nil {
			return err
		}
	}
	return nil
}

// refill holds as many of the next items as the budget allows, and at least one, in place of later ones. That takes one scan.
func (s *Shelf) refill(ctx context.Context, next []*Shelved) error {
	missing, size := map[uint64]*Shelved{}, 0
	for i, item := range next {
		if size += item.size; i > 0 && size > s.Budget {
			item.packed = nil
		} else if item.packed == nil {
			missing[item.offset] = item
		}
	}
	err := s.Reader.Retry(ctx, func(func()) error {
		offsets := slices.Sorted(maps.Keys(missing))
		decode := s.Reader.Decoder().Each(ctx, func(e *wire.Event) error {
			// Another size means another document: a part has been removed, or the stream replaced.
			if item, packed := missing[e.Offset], s.pack(e); len(packed) == item.size {
				item.packed = slices.Clone(packed)
				delete(missing, e.Offset)
			}
			if len(missing) == 0 {
				return log.ErrEnough
			}
			return nil
		})
		span := log.Span{Filters: s.Reader.Filters(), Start: log.Start{Offset: offsets[0]}, Until: offsets[len(offsets)-1]}
		return log.Scan(ctx, s.Reader.Log, span, func(msg wire.Message) error {
			if missing[msg.Offset] == nil {
				return nil
			}
			return decode(msg)
		})
	})
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("stream %s lost objects while they were being shown, as by retention: try again, or select fewer", s.Reader.Log.Name())
	}
	return err
}
