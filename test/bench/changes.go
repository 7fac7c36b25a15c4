package main

import (
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// catchUpWithChanges is [bench.catchUp] for three bridges: a plain one, one with changes and one with previous.
// Every pod changes once, so each event's earlier form must be read back from the stream.
func (b *bench) catchUpWithChanges(t testenv.TB) {
	pods := b.loadPods(t)
	type runner struct {
		*contender
		key     string
		has     testenv.Match
		stream  *stream
		seconds series
	}
	plain := &runner{has: func(testenv.Message) bool { return true }}
	others := []*runner{
		{key: "changes", has: func(m testenv.Message) bool { return len(m.Object.Changes) > 0 }},
		{key: "previous", has: func(m testenv.Message) bool { return m.Object.Previous != nil }},
	}
	runners := append([]*runner{plain}, others...)
	for _, r := range runners {
		source := plainPods
		if r.key != "" {
			source = "{resource: pods, managedFields: true, " + r.key + ": true}"
		}
		r.stream = b.newStream(t, b.nats)
		r.contender = b.startBridge(t, "changes", r.stream, source)
		r.stream.awaitWatching(t, r.contender, "pods", 0)
	}

	for round := range b.runs {
		t.Logf("  round %d of %d", round+1, b.runs)
		for _, r := range runners {
			r.Freeze()
		}
		changed := pods.putAll(t, b.kube.Etcd.Client, pods.every(1), 1)
		b.awaitCache(t)
		newest := newestOf(changed)
		for turn := range runners {
			r := runners[(round+turn)%len(runners)]
			before := r.stream.state(t).LastSeq
			b.settle(t)
			thawed := time.Now()
			r.Thaw()
			done := r.stream.await(t, r.contender, "pods."+newest.namespace+"."+newest.name, before, r.has)
			r.seconds = append(r.seconds, done.Sub(thawed).Seconds())
			if got := r.stream.mustHold(t, before, changed); len(got.ends) > 0 {
				t.Fatalf("the bridge listed again (%s), so this was no catching up", got.ends[0].reason)
			}
		}
	}

	n, plainPeak := pods.count(), series{plain.finish(t, time.Now()).peakMiB}
	for _, r := range others {
		b.compare(fmt.Sprintf("catching up on %s watch events with `%s`", whole(n), r.key), "/s", r.seconds.rates(n), "plain", plain.seconds.rates(n), atLeast(0.6))
		b.compare("its peak memory", " MiB", series{r.finish(t, time.Now()).peakMiB}, "plain", plainPeak, atMost(1.5))
	}
}
