package main

import (
	"fmt"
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
	var small, large, restart, released costs
	var heap series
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

			if b.released != "" {
				released.add(b.restart(t, "released-restart", s, configMapsIn("many"), b.released))
			}
			restart.add(b.restart(t, "restart", s, configMapsIn("many"), ""))
		},
	)
	n := whole(many.count())
	b.compare("time an object in a first sync of "+n+" small objects", " µs",
		large.seconds.microsEach(many.count()), "at "+whole(few.count()), small.seconds.microsEach(few.count()), atMost(1.3))
	b.bound("the whole live heap then, for each object", " B", heap, atMost(300))
	b.compare("restart with "+n+" objects, until the watch is open", " s", restart.seconds, "first sync", large.seconds, atMost(1.0/3))
	b.compareRelease("the same", " s", restart.seconds, released.seconds, atMost(1))
}

// restart runs a bridge on a stream that it has filled, until its watch is open. It must publish no object again.
func (b *bench) restart(t testenv.TB, label string, s *stream, source, binary string) cost {
	before := s.state(t).LastSeq
	c := b.startProgram(t, label, s, source, binary)
	took := c.finish(t, s.awaitWatching(t, c, "configmaps", before))
	s.mustHold(t, before, nil)
	return took
}

// million runs once, since loading the objects takes minutes.
func (b *bench) million(t testenv.TB) {
	set := newConfigMaps(b.scaled(1_000_000), 100, allIn("million"))
	b.load(t, set)
	s := b.newStream(t, b.nats)
	first := b.syncBridge(t, "million", s, configMapsIn("million"), set)
	again := b.restart(t, "million-restart", s, configMapsIn("million"), "")
	n := whole(set.count())
	b.bound("peak memory with "+n+" small objects, in a first sync or a restart (one run)", " MiB", series{max(first.peakMiB, again.peakMiB)}, under(400))
	b.compare("that restart", " s", series{again.seconds}, "first sync", series{first.seconds}, atMost(0.2))
}

// manyFeeds starts its runs one after another and then lets them idle together, since
// idling must last five minutes to take in one regular checkpoint of each feed.
func (b *bench) manyFeeds(t testenv.TB) {
	namespaces := make([]string, b.scaled(1000))
	for i := range namespaces {
		namespaces[i] = fmt.Sprintf("tenant-%04d", i)
	}
	set := newConfigMaps(10*len(namespaces), 100, func(i int) string { return namespaces[i%len(namespaces)] })
	b.load(t, set)
	var bridges []*contender
	var s *stream
	for range b.runs {
		s = b.newStream(t, b.nats)
		c := b.startBridge(t, "feeds", s, configMapsIn(namespaces...))
		for _, namespace := range namespaces {
			s.await(t, c, "configmaps."+namespace+"."+event.TokenCheckpoint, 0, testenv.InState(event.StateWatching))
		}
		s.mustHoldFirstSync(t, len(namespaces), set.state())
		bridges = append(bridges, c)
	}

	idle := b.lasting(5 * time.Minute)
	t.Logf("  idling for %s", idle)
	before := make([]time.Duration, len(bridges))
	for i, c := range bridges {
		before[i] = cpuSoFar(t, c.PID())
	}
	messages := s.state(t).LastSeq
	time.Sleep(idle)
	messages = s.state(t).LastSeq - messages
	var percent, peak series
	for i, c := range bridges {
		percent = append(percent, 100*float64(cpuSoFar(t, c.PID())-before[i])/float64(idle))
	}
	for _, c := range bridges {
		peak = append(peak, c.finish(t, time.Now()).peakMiB)
	}
	b.bound(fmt.Sprintf("peak memory with %s feeds of 10 objects", whole(len(namespaces))), " MiB", peak, under(150))
	b.bound(fmt.Sprintf("their share of a core over %.0f idle seconds", idle.Seconds()), "%", percent, under(2))
	b.bound("messages of an idle feed a day, at that rate", "", series{float64(messages) / float64(len(namespaces)) * 24 / idle.Hours()}, atMost(350))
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
