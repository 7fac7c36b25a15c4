package jetstream

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
)

// The queue is driven from one goroutine, so that a seed gives one run.
func TestQueueKeepsOrderAndHoldsBackNothingElse(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var passed uint64
		q := newQueue(4, func(msg wire.Record) { passed = max(passed, msg.Offset) })
		var unfinished []*wire.Event
		var running []*task
		mustWait := func(e *wire.Event) bool {
			return slices.ContainsFunc(unfinished, func(o *wire.Event) bool {
				return o.Offset < e.Offset && (o.Key == e.Key || o.Feed == e.Feed && (o.Marker != nil || e.Marker != nil))
			})
		}
		for offset := uint64(0); offset < 60 || len(unfinished) > 0; {
			if offset < 60 && (len(running) == 0 || random.IntN(2) == 0) {
				offset++
				e := &wire.Event{Feed: wire.Key{Source: fmt.Sprint(random.IntN(2))}, Record: wire.Record{Offset: offset}}
				e.Key = wire.Key{Source: e.Feed.Source, Name: fmt.Sprint(random.IntN(4))}
				if random.IntN(8) == 0 {
					e.Key, e.Marker = e.Feed, &event.Marker{}
				}
				q.add(wire.Message{Record: e.Record}, e)
				unfinished = append(unfinished, e)
			} else {
				done := running[random.IntN(len(running))]
				q.finish(done)
				running = slices.DeleteFunc(running, func(t *task) bool { return t == done })
				unfinished = slices.DeleteFunc(unfinished, func(e *wire.Event) bool { return e == done.event })
			}
			for len(q.ready) > 0 {
				running = append(running, q.next())
			}
			for _, e := range unfinished {
				if runs := slices.ContainsFunc(running, func(t *task) bool { return t.event == e }); runs == mustWait(e) {
					t.Fatalf("seed %d: event %d runs: %v", seed, e.Offset, runs)
				}
			}
			want := offset
			if len(unfinished) > 0 {
				want = unfinished[0].Offset - 1
			}
			if passed != want {
				t.Fatalf("seed %d: all up to %d is done, but %d was reported", seed, want, passed)
			}
		}
		if len(q.byKey)+len(q.barriers)+q.bytes != 0 {
			t.Fatalf("seed %d: an empty queue still holds %v, %v and %d bytes", seed, q.byKey, q.barriers, q.bytes)
		}
	}
}
