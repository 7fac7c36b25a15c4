package state

import (
	"context"
	"fmt"

	"github.com/kubewake/kubewake/internal/stream"
)

// Format is the version of the stored state that this build reads and writes.
// A stream with no format record has format 1. A later format must store its number in that record.
const Format = 1

// checkFormat refuses state that a later release has stored. It fails as [stream.Stream.Info] does if there is no stream.
func (s *Store) checkFormat(ctx context.Context) error {
	if _, err := s.own.Info(ctx); err != nil {
		return err
	}
	var format int
	if _, err := get(ctx, s, s.subject("format"), &format); err != nil || format <= Format {
		return err
	}
	return fmt.Errorf("%w: stream %s has format %d, and this program reads up to format %d; upgrade it", stream.ErrNewerFormat, s.own.Name, format, Format)
}
