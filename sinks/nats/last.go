package nats

import (
	"context"
	"sync"

	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

// replyRoom is more than the answer to STREAM.MSG.GET adds to a message, beside base64.
const replyRoom = 256

// maxGetSize is the largest [pipeline.Message.Size] whose answer to STREAM.MSG.GET is within maxPayload.
// A server sends a larger answer all the same, and the server across a leaf link then drops that link, for all its users.
func maxGetSize(maxPayload int64) int { return int(maxPayload-replyRoom)/4*3 - headerRoom }

// oversized holds the stream sequence of each subject's last message that is larger than maxGetSize.
// A stream in format 1 may have those, and so may any stream once max_payload is lowered.
type oversized struct {
	mu        sync.Mutex
	sequences map[string]uint64
}

func (o *oversized) find(subject string) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sequences[subject]
}

// forget drops the subjects of messages that have been stored.
func (o *oversized) forget(stored []pipeline.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := 0; i < len(stored) && len(o.sequences) > 0; i++ {
		delete(o.sequences, stored[i].Subject)
	}
}

// Last implements [pipeline.Sink].
func (s *Sink) Last(ctx context.Context, subject string) (body []byte, err error) {
	err = s.api.retry(ctx, taskRead, func() (err error) {
		if sequence := s.oversized.find(subject); sequence != 0 && !s.hasNoLeafLink() {
			body, err = s.deliver(ctx, subject, sequence)
			return lostIfMissing(err)
		}
		m, err := s.api.get(ctx, getRequest{LastBySubject: subject})
		if m != nil {
			body = m.Data
		}
		return lostIfMissing(err)
	})
	return body, err
}

// deliver reads a message through a consumer, which sends it as it was published. If no consumer
// is available it returns nothing, as for a message that is gone: an event without its earlier form is better than a stalled feed.
func (s *Sink) deliver(ctx context.Context, subject string, sequence uint64) (body []byte, err error) {
	span := log.Span{Filters: []string{subject}, Start: log.Start{Offset: sequence}}
	err = log.Scan(ctx, s.reader, span, func(m wire.Message) error {
		if m.Offset == sequence {
			body = m.Data
		}
		return log.ErrEnough
	})
	if jslog.IsFull(err) {
		s.options.Log.Warn("an event goes without its earlier form, which is too large to read without a consumer", "subject", subject, "error", err)
		return nil, nil
	}
	return body, err
}

// hasNoLeafLink reports whether it is certain that no leaf link lies between the connection and the stream.
func (s *Sink) hasNoLeafLink() bool {
	js := s.api.js
	if s.placement == nil || js.Options().Domain != "" {
		return false
	}
	return s.placement.Leader == js.Conn().ConnectedServerName() || s.placement.Name != "" && s.placement.Name == js.Conn().ConnectedClusterName()
}
