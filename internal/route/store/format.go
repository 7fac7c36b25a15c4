package store

import (
	"context"
	"fmt"

	"github.com/kubewake/kubewake/internal/wire"
)

// Format is the version of the stored state that this build reads and writes.
// A stream with no format record has format 1. A later format must store its number in that record.
const Format = 1

// checkFormat refuses state that a later release has stored. It fails as [jslog.Stream.StreamInfo] does if there is no stream.
func (s *Store) checkFormat(ctx context.Context) error {
	if _, err := s.own.StreamInfo(ctx); err != nil {
		return err
	}
	var format int
	if _, err := get(ctx, s, s.subject("format"), &format); err != nil || format <= Format {
		return err
	}
	return fmt.Errorf("%w: stream %s has format %d, and this program reads up to format %d; upgrade it", wire.ErrNewerFormat, s.own.Stream, format, Format)
}
