package main

import (
	"strings"
	"time"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func configMapsIn(namespaces ...string) string {
	return "{resource: configmaps, namespaces: [" + strings.Join(namespaces, ", ") + "]}"
}

// selfCheck measures the check that follows a restart.
func (b *bench) selfCheck(t testenv.TB) {
	set := newConfigMaps(b.scaled(200_000), 100, allIn("many"))
	b.load(t, set)
	var first costs
	var bridge, kube series
	judge := func() {
		b.compare("the bridge's CPU for a self-check of "+whole(set.count())+" small objects", " s", bridge, "their first sync", first.cpuSeconds, noTarget)
		b.compare("that of the API server and etcd", " s", kube, "their first sync", first.kubeSeconds, noTarget)
	}
	b.interleave(t, judge, func(t testenv.TB) {
		s := b.newStream(t, b.nats)
		c := b.startBridge(t, "many", s, configMapsIn("many"))
		first.add(c.finish(t, s.awaitEnd(t, c, "configmaps", 0)))

		before := s.state(t).LastSeq
		c = b.startBridge(t, "check", s, configMapsIn("many"))
		s.awaitWatching(t, c, "configmaps", before)
		ours := cpuSoFar(t, c.PID())
		theirs, _ := c.servers()
		s.await(t, c, "configmaps.*."+event.TokenCheckpoint, before, func(m testenv.Message) bool { return m.Checkpoint.Checked.After(c.started) })
		bridge = append(bridge, (cpuSoFar(t, c.PID()) - ours).Seconds())
		kube = append(kube, c.finish(t, time.Now()).kubeSeconds-theirs)
		if ends := s.mustHold(t, before, nil).ends; len(ends) > 0 {
			t.Fatalf("the check led to a resync")
		}
	})
}

// million runs once, since loading the objects takes minutes.
func (b *bench) million(t testenv.TB) {
	set := newConfigMaps(b.scaled(1_000_000), 100, allIn("million"))
	b.load(t, set)
	s := b.newStream(t, b.nats)
	first := b.syncBridge(t, "million", s, configMapsIn("million"), set)
	before := s.state(t).LastSeq
	c := b.startBridge(t, "million-restart", s, configMapsIn("million"))
	again := c.finish(t, s.awaitWatching(t, c, "configmaps", before))
	s.mustHold(t, before, nil)
	n := whole(set.count())
	b.bound("peak memory with "+n+" small objects, in a first sync or a restart (one run)", " MiB", series{max(first.peakMiB, again.peakMiB)}, atMost(250))
	b.compare("that restart, until the watch is open (one run)", " s", series{again.seconds}, "first sync", series{first.seconds}, atMost(0.2))
}
