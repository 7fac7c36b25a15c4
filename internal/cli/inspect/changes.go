package inspect

import (
	"context"

	"github.com/kubewake/kubewake/event"
)

// Changes says which object events to read.
type Changes struct {
	// Source is a token. Empty means all.
	Source string
	// After is a place, as in [State.Place].
	After uint64
	// Follow waits for more at the stream's end.
	Follow bool
	// Wants is asked before an event is decoded.
	Wants func(subject event.Subject, place uint64) bool
	// Each gets the object, or nil if it was removed, and says whether to go on.
	Each func(subject event.Subject, object *Object) bool
}

// Changes reads object events, and returns the last place that it read.
func (s *Stream) Changes(ctx context.Context, c Changes) (uint64, error) {
	sp := span{filters: []string{s.subject(orAll(c.Source), "*", "*")}, from: c.After + 1}
	if c.Follow {
		sp.until = forever
	}
	place := c.After
	err := s.scan(ctx, sp, func(m *message) error {
		more := true
		if m.isObject() && c.Wants(m.subject, m.place) {
			if m.kind().Removes() {
				more = c.Each(m.subject, nil)
			} else if envelope, data, err := decode[event.ObjectData](m); err == nil {
				if data, err = s.join(ctx, data); err != nil {
					return err
				}
				more = c.Each(m.subject, &Object{data.Ref, envelope.Time, envelope.Sequence, data.Object})
			}
		}
		if place = m.place; !more {
			return errEnough
		}
		return nil
	})
	return place, err
}
