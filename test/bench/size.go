package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func configMapsIn(namespaces ...string) string {
	return "{resource: configmaps, namespaces: [" + strings.Join(namespaces, ", ") + "]}"
}

func (b *bench) manyObjects(t testenv.TB) {
	few, many := newConfigMaps(b.scaled(20_000), 100, allIn("few")), newConfigMaps(b.scaled(200_000), 100, allIn("many"))
	b.load(t, few, many)
	var small, large, restart costs
	var heap, published series
	b.interleave(t,
		func(t testenv.TB) {
			small.add(b.syncBridge(t, "few", b.newStream(t, b.nats), configMapsIn("few"), few))
		},
		func(t testenv.TB) {
			s := b.newStream(t, b.nats)
			c := b.startBridge(t, "many", s, configMapsIn("many"))
			done := s.awaitEnd(t, c, "configmaps", 0)
			s.awaitWatching(t, c, "configmaps", 0)
			heap = append(heap, c.liveHeap(t)/float64(many.count()))
			large.add(c.finish(t, done))
			s.mustHoldFirstSync(t, 1, many.state())

			before := s.state(t).LastSeq
			c = b.startBridge(t, "restart", s, configMapsIn("many"))
			restart.add(c.finish(t, s.awaitWatching(t, c, "configmaps", before)))
			published = append(published, float64(len(s.read(t, before).versions)))
		},
	)
	n := whole(many.count())
	b.compare("time an object in a first sync of "+n+" small objects", " µs",
		large.seconds.microsEach(many.count()), "at "+whole(few.count()), small.seconds.microsEach(few.count()), atMost(1.3))
	b.bound("the whole live heap then, for each object", " B", heap, atMost(300))
	b.compare("restart with "+n+" objects, until the watch is open", " s", restart.seconds, "first sync", large.seconds, atMost(1.0/3))
	b.bound("object events that the restarts published, at most", "", series{slices.Max(published)}, atMost(0))
}

// manyFeeds starts its runs one after another and then lets them idle together, since
// idling must last over a minute to take in the API server's bookmarks and their checkpoints.
func (b *bench) manyFeeds(t testenv.TB) {
	namespaces := make([]string, b.scaled(1000))
	for i := range namespaces {
		namespaces[i] = fmt.Sprintf("tenant-%04d", i)
	}
	set := newConfigMaps(10*len(namespaces), 100, func(i int) string { return namespaces[i%len(namespaces)] })
	b.load(t, set)
	var bridges []*contender
	for range b.runs {
		s := b.newStream(t, b.nats)
		c := b.startBridge(t, "feeds", s, configMapsIn(namespaces...))
		for _, namespace := range namespaces {
			s.await(t, c, "configmaps."+namespace+"."+event.TokenCheckpoint, 0, testenv.InState(event.StateWatching))
		}
		s.mustHoldFirstSync(t, len(namespaces), set.state())
		bridges = append(bridges, c)
	}

	idle := b.lasting(65 * time.Second)
	t.Logf("  idling for %s", idle)
	before := make([]time.Duration, len(bridges))
	for i, c := range bridges {
		before[i] = cpuSoFar(t, c.PID())
	}
	time.Sleep(idle)
	var percent, peak series
	for i, c := range bridges {
		percent = append(percent, 100*float64(cpuSoFar(t, c.PID())-before[i])/float64(idle))
	}
	for _, c := range bridges {
		peak = append(peak, c.finish(t, time.Now()).peakMiB)
	}
	b.bound(fmt.Sprintf("peak memory with %s feeds of 10 objects", whole(len(namespaces))), " MiB", peak, under(150))
	b.bound(fmt.Sprintf("their share of a core over %.0f idle seconds", idle.Seconds()), "%", percent, under(2))
}

func (b *bench) largeObjects(t testenv.TB) {
	set := newConfigMaps(b.scaled(2000), 500_000, allIn("large"))
	b.load(t, set)
	var bridge costs
	b.interleave(t, func(t testenv.TB) {
		bridge.add(b.syncBridge(t, "large", b.newStream(t, b.nats), configMapsIn("large"), set))
	})
	b.bound(fmt.Sprintf("peak memory in a first sync of %s objects of 500 kB", whole(set.count())), " MiB", bridge.peakMiB, under(300))
}
