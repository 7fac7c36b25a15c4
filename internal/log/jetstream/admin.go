package jetstream

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log"
)

// Backlog is what a durable has yet to handle.
type Backlog struct {
	// Messages counts those that its filters select, of whatever type.
	Messages uint64
	// Done is the offset up to which all is handled.
	Done uint64
	// At is the server's time.
	At time.Time
}

// Backlog asks for a durable's backlog. The error matches [jetstream.ErrConsumerNotFound] if nobody has read it yet.
func (s *Stream) Backlog(ctx context.Context, durable string) (Backlog, error) {
	consumer, err := s.consumer(ctx, durable)
	if err != nil {
		return Backlog{}, err
	}
	info := consumer.CachedInfo()
	return Backlog{Messages: info.NumPending + uint64(info.NumAckPending), Done: info.AckFloor.Stream, At: info.TimeStamp}, nil
}

// DeleteDurable removes a durable, if it is there.
func (s *Stream) DeleteDurable(ctx context.Context, durable string) error {
	err := s.request(ctx, "CONSUMER.DELETE", func(ctx context.Context) error { return s.JS.DeleteConsumer(ctx, s.Stream, durable) })
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}

// Rebuild makes each running follower of the stream read the current state again, by deleting its consumer.
// A purge leaves no message behind, so nothing else would tell them of it.
func (s *Stream) Rebuild(ctx context.Context) error {
	var copies []string
	err := s.request(ctx, "CONSUMER.LIST", func(ctx context.Context) error {
		found, err := s.JS.Stream(ctx, s.Stream)
		if err != nil {
			return err
		}
		consumers := found.ListConsumers(ctx)
		for info := range consumers.Info() {
			if info.Config.Description == log.Rebuildable {
				copies = append(copies, info.Name)
			}
		}
		return consumers.Err()
	})
	for _, name := range copies {
		err = errors.Join(err, s.DeleteDurable(ctx, name))
	}
	return err
}

// Purge removes all that the stream has of the selected cluster.
func (s *Stream) Purge(ctx context.Context, selection log.Selection) error {
	return s.request(ctx, "STREAM.PURGE", func(ctx context.Context) error {
		found, err := s.JS.Stream(ctx, s.Stream)
		if err != nil {
			return err
		}
		return found.Purge(ctx, jetstream.WithPurgeSubject(selection.Prefix+"."+selection.Cluster+".>"))
	})
}
