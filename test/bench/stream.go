package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// patience limits the wait for one contender's work.
const patience = 10 * time.Minute

// broker is one NATS server or a cluster.
type broker struct {
	url      string
	js       jetstream.JetStream
	replicas int
}

func newBroker(t testenv.TB, url string, replicas int) broker {
	return broker{url, testenv.JetStream(t, testenv.Connect(t, url)), replicas}
}

// stream is one run's stream. It is read in passing, since testenv.Stream would keep every body.
type stream struct {
	jetstream.Stream
	broker
	cluster string
}

// newStream makes a stream that goes when t ends. Every contender finds one ready, so no time includes an election.
func (b *bench) newStream(t testenv.TB, on broker) *stream {
	b.streams++
	s := &stream{broker: on, cluster: fmt.Sprintf("run-%d", b.streams)}
	name := "KUBEWAKE_" + s.cluster
	var err error
	s.Stream, err = on.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: name, Subjects: []string{s.subject("*.*.*")}, Replicas: on.replicas,
		MaxAge: 24 * time.Hour, AllowDirect: true, AllowAtomicPublish: true, AllowBatchPublish: true,
	})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = on.js.DeleteStream(context.WithoutCancel(t.Context()), name) }) // only frees the disk
	return s
}

func (s *stream) subject(rest string) string { return "k8s." + s.cluster + "." + rest }

func (s *stream) state(t testenv.TB) jetstream.StreamState {
	info, err := s.Info(t.Context())
	testenv.Must(t, err)
	return info.State
}

// await waits until the last message on a subject is above after and is accepted, and returns
// when the server stored it. So no figure depends on how often the harness looks.
func (s *stream) await(t testenv.TB, p *contender, subject string, after uint64, accept testenv.Match) time.Time {
	var stored time.Time
	p.until(t, "a message on "+subject, func() error {
		raw, err := s.GetLastMsgForSubject(t.Context(), s.subject(subject))
		if err != nil {
			return err
		}
		m, err := testenv.Decode(raw.Sequence, raw.Subject, raw.Header, raw.Data)
		testenv.Must(t, err)
		if raw.Sequence <= after || !accept(m) {
			return fmt.Errorf("the last is %d: %s", raw.Sequence, m)
		}
		stored = raw.Time
		return nil
	})
	return stored
}

// awaitEnd returns when a source's only feed ended a resync.
func (s *stream) awaitEnd(t testenv.TB, p *contender, source string, after uint64) time.Time {
	return s.await(t, p, source+".*."+event.TokenResync, after, testenv.Is(event.TypeResyncEnd))
}

// awaitWatching returns when a source's only feed had its watch open.
func (s *stream) awaitWatching(t testenv.TB, p *contender, source string, after uint64) time.Time {
	return s.await(t, p, source+".*."+event.TokenCheckpoint, after, testenv.InState(event.StateWatching))
}

// read returns all that the stream holds above a sequence.
func (s *stream) read(t testenv.TB, after uint64) *content {
	c := &content{}
	last := s.state(t).LastSeq
	if last <= after {
		return c
	}
	consumer, err := s.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
	})
	testenv.Must(t, err)
	messages, err := consumer.Messages(jetstream.PullMaxBytes(16 << 20))
	testenv.Must(t, err)
	defer messages.Stop()
	for range last - after {
		m, err := messages.Next(jetstream.NextMaxWait(testenv.Patience))
		testenv.Must(t, err)
		c.add(event.Type(m.Headers().Get(event.HeaderType)), m.Data())
	}
	return c
}

// mustHold fails unless the stream holds exactly these versions above a sequence.
func (s *stream) mustHold(t testenv.TB, after uint64, want []version) *content {
	c := s.read(t, after)
	if err := c.holdsExactly(want); err != nil {
		t.Fatalf("the stream is not complete: %v", err)
	}
	return c
}

// mustHoldFirstSync fails unless the stream is one complete first sync.
func (s *stream) mustHoldFirstSync(t testenv.TB, feeds int, state []version) {
	testenv.Must(t, s.mustHold(t, 0, state).endsWith(feeds, event.ReasonInitial, state))
}
