package main

import (
	"fmt"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// plainPods publishes what the informers do.
const plainPods = "{resource: pods, managedFields: true}"

// syncBridge runs a source's first sync into a stream, and checks it.
func (b *bench) syncBridge(t testenv.TB, label string, s *stream, source string, set *objects) cost {
	c := b.startBridge(t, label, s, source)
	took := c.finish(t, s.awaitEnd(t, c, set.resource, 0))
	s.mustHoldFirstSync(t, 1, set.state())
	return took
}

// bridgeTrial is a first sync of the pods.
func (b *bench) bridgeTrial(label string, on broker, source string, into *costs) func(testenv.TB) {
	return func(t testenv.TB) { into.add(b.syncBridge(t, label, b.newStream(t, on), source, b.pods)) }
}

// releasedTrial is a first sync of the pods by the released program.
func (b *bench) releasedTrial(into *costs) func(testenv.TB) {
	return func(t testenv.TB) {
		s := b.newStream(t, b.nats)
		c := b.startProgram(t, "released", s, plainPods, b.released)
		into.add(c.finish(t, s.awaitEnd(t, c, "pods", 0)))
		s.mustHoldFirstSync(t, 1, b.pods.state())
	}
}

func (b *bench) informerTrial(into *costs, flags ...string) func(testenv.TB) {
	return func(t testenv.TB) {
		s := b.newStream(t, b.nats)
		c := b.startInformer(t, s, flags...)
		c.awaitReport(t)
		into.add(c.finish(t, s.state(t).LastTime))
		s.mustHold(t, 0, b.pods.state())
	}
}

// runLimit also returns the bytes that it read for each pod.
func (b *bench) runLimit(t testenv.TB) (cost, int) {
	c := b.start(t, "limit", "-kubeconfig", b.kubeconfig)
	done, size := c.awaitReport(t)
	each := size / b.pods.count()
	if each < 4200 || each > 4800 {
		t.Fatalf("the list has %d bytes for each pod, want about 4,500", each)
	}
	return c.finish(t, done), each
}

func (b *bench) firstSync(t testenv.TB) {
	n := b.loadPods(t).count()
	var bridge, tuned, usual, around, limit, released costs
	trials := []func(testenv.TB){b.informerTrial(&tuned, "-tuned"), b.bridgeTrial("sync", b.nats, plainPods, &bridge), func(t testenv.TB) {
		took, _ := b.runLimit(t)
		limit.add(took)
	}}
	if b.released != "" {
		trials = append(trials, b.releasedTrial(&released))
	}
	work := fmt.Sprintf("first sync of %s pods", whole(n))
	judge := func() {
		rate := bridge.seconds.rates(n)
		b.compare(work, "/s", rate, "tuned informer", tuned.seconds.rates(n), atLeast(1.6))
		b.compare("the same", "/s", rate, "one list, thrown away", limit.seconds.rates(n), atLeast(0.85))
		if b.released != "" {
			b.compare("the same", "/s", rate, "the release", released.seconds.rates(n), noTarget)
		}
		b.compare("its CPU for an object", " µs", bridge.cpuSeconds.microsEach(n), "tuned informer", tuned.cpuSeconds.microsEach(n), atMost(0.35))
		b.compare("that of the API server and etcd", " µs", bridge.kubeSeconds.microsEach(n), "tuned informer", tuned.kubeSeconds.microsEach(n), noTarget)
		b.compare("that of NATS", " µs", bridge.natsSeconds.microsEach(n), "tuned informer", tuned.natsSeconds.microsEach(n), noTarget)
		b.compare("its peak memory", " MiB", bridge.peakMiB, "tuned informer", tuned.peakMiB, noTarget)
	}
	b.interleave(t, judge, trials...)

	// The usual informer takes so long that the machine's speed changes meanwhile. So kubewake runs just before it and just after.
	judge = func() {
		b.compare(work, "/s", around.seconds.medians(2).rates(n), "usual informer", usual.seconds.rates(n), atLeast(8))
	}
	b.rounds(t, judge, func(int) {
		ours := b.bridgeTrial("sync", b.nats, plainPods, &around)
		scope(t, ours)
		scope(t, b.informerTrial(&usual))
		scope(t, ours)
	})

	draw := func(title string, of func(costs) series) {
		b.panels = append(b.panels, panel{title, [...]float64{of(bridge).median(), of(tuned).median(), of(usual).median()}})
	}
	draw("Objects a second in a "+work+" (more is better)", func(c costs) series { return c.seconds.rates(n) })
	draw("CPU an object, in µs (less is better)", func(c costs) series { return c.cpuSeconds.microsEach(n) })
	draw("Peak memory, in MiB (less is better)", func(c costs) series { return c.peakMiB })
}

func (b *bench) setups(t testenv.TB) {
	n := b.loadPods(t).count()
	cluster, others := testenv.StartNATSCluster(t, testenv.NATSOptions{}), len(b.servers)
	b.servers = append(b.servers, cluster...)
	defer func() { b.servers = b.servers[:others] }()
	far := b.nats
	far.url = distant(t, b.nats.url, 20*time.Millisecond)
	var plain, filter, replicated, away costs
	judge := func() {
		b.compare("its CPU with a CEL filter", " µs", filter.cpuSeconds.microsEach(n), "none", plain.cpuSeconds.microsEach(n), atMost(3))
		b.compare("first sync with NATS 20 ms away", "/s", away.seconds.rates(n), "on loopback", plain.seconds.rates(n), atLeast(0.7))
		b.compare("first sync into three replicas", "/s", replicated.seconds.rates(n), "one", plain.seconds.rates(n), noTarget)
	}
	b.interleave(t, judge,
		b.bridgeTrial("filter", b.nats, `{resource: pods, managedFields: true, filter: 'object.status.phase == "Running"'}`, &filter),
		b.bridgeTrial("plain", b.nats, plainPods, &plain),
		b.bridgeTrial("far", far, plainPods, &away),
		b.bridgeTrial("replicas", newBroker(t, cluster.URL(), len(cluster)), plainPods, &replicated),
	)
}
