package record

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/traffic"
)

// Stream records a stream's messages before retention takes them. Its zero value is ready to use.
type Stream struct {
	// reading is held from a read until it has been noted.
	reading sync.Mutex
	// replaced is when the stream was last deleted. A replica that has not heard of that yet still answers with older messages.
	replaced time.Time

	mu     sync.Mutex
	state  State
	closed map[string]bool
}

// State is the recording so far, and what steers a run. The checker takes only the messages.
type State struct {
	Messages []history.Message
	// Base is what deleted streams held. A message's sequence in the recording is that much above its own.
	Base uint64
	// Epoch is the highest one.
	Epoch string
	// Resyncing has the time of the begin marker of each feed, "<source>/<scope>", that is in a resync.
	Resyncing map[string]time.Time
	// Configured has the time at which each feed last began to follow another config.
	Configured map[string]time.Time
	// Floors has the stream sequence of the begin marker of each feed's latest full resync.
	Floors map[string]uint64
	// Begun has the time of each feed's latest begin marker.
	Begun map[string]time.Time
	// Beacons has the revision of each beacon, under "<source>/<namespace>".
	Beacons map[string]int64
}

// State returns a copy of the state.
func (s *Stream) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return State{
		Messages: slices.Clip(s.state.Messages), Base: s.state.Base, Epoch: s.state.Epoch, Begun: maps.Clone(s.state.Begun), Resyncing: maps.Clone(s.state.Resyncing),
		Configured: maps.Clone(s.state.Configured), Floors: maps.Clone(s.state.Floors), Beacons: maps.Clone(s.state.Beacons),
	}
}

// Run records until ctx ends. It gets messages by sequence, so that no consumer's own faults enter the recording.
func (s *Stream) Run(ctx context.Context, js jetstream.JetStream, stream string, etcd *clientv3.Client) {
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		s.read(ctx, js, stream, etcd)
	}
}

func (s *Stream) read(ctx context.Context, js jetstream.JetStream, stream string, etcd *clientv3.Client) {
	s.reading.Lock()
	defer s.reading.Unlock()
	state := s.State()
	batch := readAfter(ctx, js, stream, state.Last()-state.Base, s.replaced)
	if len(batch) == 0 {
		return
	}
	// The messages are read again if etcd is away.
	now, err := etcd.Get(ctx, "/")
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, raw := range batch {
		s.note(history.Message{
			Seq: state.Base + raw.Sequence, Stored: raw.Time, Subject: raw.Subject, Body: string(raw.Data), Horizon: now.Header.Revision,
			Epoch: raw.Header.Get("Kubewake-Epoch"), Type: raw.Header.Get("Kubewake-Type"),
			Count: raw.Header.Get("Kubewake-Count"), Digest: raw.Header.Get("Kubewake-Digest"),
		})
	}
}

// Last returns the sequence of the newest message recorded.
func (s State) Last() uint64 {
	if len(s.Messages) == 0 {
		return 0
	}
	return s.Messages[len(s.Messages)-1].Seq
}

// Replace holds the recording still while remove deletes the stream. It goes on with the next stream's first message.
func (s *Stream) Replace(remove func(last uint64)) {
	s.reading.Lock()
	defer s.reading.Unlock()
	last := s.State().Last()
	s.replaced = time.Now()
	remove(last)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Base = last
}

// Rewind takes back the messages after a sequence, and returns them. Those that the stream still has are recorded again.
func (s *Stream) Rewind(after uint64) (tail []history.Message) {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.state.Messages
	s.state, s.closed = State{Base: s.state.Base}, nil
	for _, m := range all {
		if m.Seq > after {
			tail = append(tail, m)
		} else {
			s.note(m)
		}
	}
	return tail
}

// readAfter stops at the stream's end or at any error: the next call tries again. It asks for many messages
// at once, because on a busy machine a round trip for each is slower than the traffic, and retention overtakes it.
func readAfter(ctx context.Context, js jetstream.JetStream, stream string, last uint64, notBefore time.Time) (batch []*jetstream.RawStreamMsg) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	answers, err := jetstreamext.GetBatch(ctx, js, stream, 1024, jetstreamext.GetBatchSeq(last+1))
	if err != nil {
		return nil
	}
	var previous uint64
	for raw, err := range answers {
		// Each answer names the one before it, which shows any that a broken route has dropped.
		if err != nil || raw.Time.Before(notBefore) || raw.Header.Get(jetstream.LastSequenceHeader) != strconv.FormatUint(previous, 10) {
			break
		}
		batch, previous = append(batch, raw), raw.Sequence
	}
	return batch
}

// note adds a message. The caller holds s.mu.
func (s *Stream) note(m history.Message) {
	if s.closed == nil {
		s.state.Resyncing, s.state.Configured, s.state.Begun = map[string]time.Time{}, map[string]time.Time{}, map[string]time.Time{}
		s.state.Floors, s.state.Beacons, s.closed = map[string]uint64{}, map[string]int64{}, map[string]bool{}
	}
	s.state.Messages = append(s.state.Messages, m)
	s.state.Epoch = max(s.state.Epoch, m.Epoch)
	tokens := strings.Split(m.Subject, ".")
	where := tokens[2] + "/" + tokens[3]
	switch {
	case m.Type == "io.kubewake.resync.begin":
		s.state.Resyncing[where], s.state.Begun[where] = m.Stored, m.Stored
		reason := gjson.Get(m.Body, "data.reason").Str
		if s.closed[where] || slices.Contains([]string{"initial", "config", "closed"}, reason) {
			s.state.Configured[where] = m.Stored
		}
		s.closed[where] = reason == "closed"
		if gjson.Get(m.Body, "data.mode").Str == "full" {
			s.state.Floors[where] = m.Seq
		}
	case m.Type == "io.kubewake.resync.end":
		delete(s.state.Resyncing, where)
	case tokens[4] == traffic.Beacon:
		s.state.Beacons[where] = gjson.Get(m.Body, "data.ref.resourceVersion").Int()
	}
}
