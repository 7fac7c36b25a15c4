package inspect

import (
	"context"
	"encoding/json"

	"github.com/kubewake/kubewake/event"
)

// before returns the object as it stood before m, or nil if the stream no longer has that.
// JetStream can only look forward from a place. So this bisects, and every other step
// tries the very next message, which settles the usual short history at once.
func (s *Stream) before(ctx context.Context, m *message) (json.RawMessage, error) {
	var found *message
	low, high := uint64(1), m.place
	for step := 0; low < high; step++ {
		probe := low
		if step > 1 && step%2 == 0 {
			probe += (high - low) / 2
		}
		next, err := s.next(ctx, m.subject, probe)
		if err != nil {
			return nil, err
		}
		if next != nil && next.place < high {
			found, low = next, next.place+1
		} else {
			high = probe
		}
	}
	if found == nil || !found.kind().Puts() {
		return nil, nil
	}
	_, data, err := decode[event.ObjectData](found)
	if err != nil {
		return nil, nil //nolint:nilerr // Then there is nothing to compare with.
	}
	data, err = s.join(ctx, data)
	return data.Object, err
}

const generationBytes = 16 << 20

// bodyCache remembers the objects that were seen lately, in two generations of bounded size.
type bodyCache struct {
	young, old map[event.Subject]json.RawMessage
	bytes      int
}

func (c *bodyCache) get(subject event.Subject) json.RawMessage {
	if body, ok := c.young[subject]; ok {
		return body
	}
	return c.old[subject]
}

func (c *bodyCache) put(subject event.Subject, body json.RawMessage) {
	if c.young == nil || c.bytes > generationBytes {
		c.young, c.old, c.bytes = map[event.Subject]json.RawMessage{}, c.young, 0
	}
	c.bytes += len(body) - len(c.young[subject])
	c.young[subject] = body
}
