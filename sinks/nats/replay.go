package nats

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/pipeline"
)

const (
	replayWindow = 4096
	// replayTimeout leaves the server time to find the last message of millions of subjects.
	replayTimeout = 30 * time.Second
)

var errInterrupted = errors.New("a record may have been dropped on its way from the stream")

// replay reads the headers of each subject's last message, up to the claim.
func (s *Sink) replay(ctx context.Context) (*pipeline.Recovery, error) {
	recovery := &pipeline.Recovery{}
	if s.claimed.LastSeq == 0 && s.last.Load() == 1 {
		return recovery, nil
	}
	js, name := s.api.js, "kubewake-"+rand.Text()
	// A small stream is ready at once, and a lost request should not hold up a failover.
	patience := min(requestTimeout+time.Duration(s.claimed.NumSubjects)*50*time.Microsecond, replayTimeout)
	create, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	consumer, err := js.CreateConsumer(create, s.options.Stream, jetstream.ConsumerConfig{
		Name: name, FilterSubject: s.options.subjects(), DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy,
		HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1,
	})
	if err != nil {
		return nil, explain(js.Conn(), "CONSUMER.CREATE", err)
	}
	defer func() {
		// No answer is awaited: the server drops an idle consumer anyway.
		_ = js.Conn().PublishRequest(s.api.prefix+"CONSUMER.DELETE."+s.options.Stream+"."+name, js.Conn().NewInbox(), nil)
	}()
	// The server skips a last-per-subject message when the pull for it is cut short, by a limit
	// in bytes or a lost connection, and the consumer's sequence does not show it.
	reconnects := js.Conn().Stats().Reconnects
	messages, err := consumer.Messages(jetstream.PullMaxMessages(replayWindow))
	if err != nil {
		return nil, err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	silence := time.AfterFunc(requestTimeout, messages.Stop)
	defer silence.Stop()

	for delivered := uint64(1); ; delivered++ {
		m, err := messages.Next()
		if err != nil {
			return nil, fmt.Errorf("read the stream's records: %w", explain(js.Conn(), "CONSUMER.MSG.NEXT", context.DeadlineExceeded))
		}
		silence.Reset(requestTimeout)
		meta, err := m.Metadata()
		switch {
		case err != nil:
			return nil, err
		case meta.Sequence.Consumer != delivered:
			return nil, errInterrupted
		case meta.Sequence.Stream >= s.last.Load():
			if js.Conn().Stats().Reconnects != reconnects {
				return nil, errInterrupted
			}
			return recovery, nil
		}
		if h := m.Headers(); epochOf(h) != 0 {
			stored := meta.Timestamp.Add(s.skew)
			s.ledger.reach(number(h, headerOffset), stored)
			recovery.Add(pipeline.Record{Subject: m.Subject(), Header: pipelineHeader(h), Time: stored})
		}
	}
}
