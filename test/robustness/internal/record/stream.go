package record

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/kubewake/kubewake/test/robustness/internal/history"
	"github.com/kubewake/kubewake/test/robustness/internal/traffic"
)

// Stream records a stream's messages before retention takes them. Its zero value is ready to use.
type Stream struct {
	mu     sync.Mutex
	state  State
	closed map[string]bool
}

// State is the recording so far, and what steers a run. The checker takes only the messages.
type State struct {
	Messages []history.Message
	// Epoch is the highest one.
	Epoch string
	// Resyncing has the time of the begin marker of each feed, "<source>/<scope>", that is in a resync.
	Resyncing map[string]time.Time
	// Configured has the time at which each feed last began to follow another config.
	Configured map[string]time.Time
	// Floors has the stream sequence of the begin marker of each feed's latest full resync.
	Floors map[string]uint64
	// Beacons has the revision of each beacon, under "<source>/<namespace>".
	Beacons map[string]int64
}

// State returns a copy of the state.
func (s *Stream) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return State{
		Messages: slices.Clip(s.state.Messages), Epoch: s.state.Epoch, Resyncing: maps.Clone(s.state.Resyncing),
		Configured: maps.Clone(s.state.Configured), Floors: maps.Clone(s.state.Floors), Beacons: maps.Clone(s.state.Beacons),
	}
}

// Run records until ctx ends. It gets messages by sequence, so that no consumer's own faults enter the recording.
func (s *Stream) Run(ctx context.Context, stream jetstream.Stream, etcd *clientv3.Client) {
	s.mu.Lock()
	s.state = State{Resyncing: map[string]time.Time{}, Configured: map[string]time.Time{}, Floors: map[string]uint64{}, Beacons: map[string]int64{}}
	s.closed = map[string]bool{}
	s.mu.Unlock()
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for last := uint64(0); ctx.Err() == nil; <-pace.C {
		batch := readAfter(ctx, stream, last)
		if len(batch) == 0 {
			continue
		}
		// The messages are read again if etcd is away.
		if now, err := etcd.Get(ctx, "/"); err == nil {
			s.note(batch, now.Header.Revision)
			last = batch[len(batch)-1].Sequence
		}
	}
}

// readAfter stops at the stream's end or at any error: the next call tries again.
func readAfter(ctx context.Context, stream jetstream.Stream, last uint64) (batch []*jetstream.RawStreamMsg) {
	ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	for {
		raw, err := stream.GetMsg(ctx, last+1, jetstream.WithGetMsgSubject(">"))
		if err != nil {
			return batch
		}
		batch, last = append(batch, raw), raw.Sequence
	}
}

func (s *Stream) note(batch []*jetstream.RawStreamMsg, horizon int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, raw := range batch {
		m := history.Message{
			Seq: raw.Sequence, Stored: raw.Time, Subject: raw.Subject, Body: string(raw.Data), Horizon: horizon,
			Epoch: raw.Header.Get("Kubewake-Epoch"), Type: raw.Header.Get("Kubewake-Type"),
			Count: raw.Header.Get("Kubewake-Count"), Digest: raw.Header.Get("Kubewake-Digest"),
		}
		s.state.Messages = append(s.state.Messages, m)
		s.state.Epoch = max(s.state.Epoch, m.Epoch)
		tokens := strings.Split(m.Subject, ".")
		where := tokens[2] + "/" + tokens[3]
		switch {
		case m.Type == "io.kubewake.resync.begin":
			s.state.Resyncing[where] = m.Stored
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
}
