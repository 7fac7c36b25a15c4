package main

import (
	"fmt"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// plainPods publishes what the baseline does.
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
func (b *bench) releasedTrial(on broker, into *costs) func(testenv.TB) {
	return func(t testenv.TB) {
		s := b.newStream(t, on)
		c := b.startProgram(t, "released", s, plainPods, b.released)
		into.add(c.finish(t, s.awaitEnd(t, c, "pods", 0)))
		s.mustHoldFirstSync(t, 1, b.pods.state())
	}
}

func (b *bench) baselineTrial(on broker, into *costs) func(testenv.TB) {
	return func(t testenv.TB) {
		s := b.newStream(t, on)
		c := b.startBaseline(t, s, "")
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
	var bridge, baseline, limit, released costs
	b.interleave(t, b.besideRelease(b.releasedTrial(b.nats, &released), b.bridgeTrial("sync", b.nats, plainPods, &bridge), b.baselineTrial(b.nats, &baseline), func(t testenv.TB) {
		took, _ := b.runLimit(t)
		limit.add(took)
	})...)
	work := fmt.Sprintf("first sync of %s pods", whole(n))
	b.compare(work+", one replica", "/s", bridge.seconds.rates(n), "baseline", baseline.seconds.rates(n), atLeast(8))
	b.compare("the same", "/s", bridge.seconds.rates(n), "limit", limit.seconds.rates(n), atLeast(0.8))
	b.compareRelease("the same", "/s", bridge.seconds.rates(n), released.seconds.rates(n), atLeast(1))
	b.compare("CPU an object", " µs", bridge.cpuSeconds.microsEach(n), "baseline", baseline.cpuSeconds.microsEach(n), atMost(0.08))
	b.compare("peak memory", " MiB", bridge.peakMiB, "baseline", baseline.peakMiB, atMost(1.0/20))
	b.compareRelease("the same", " MiB", bridge.peakMiB, released.peakMiB, atMost(1.1))
	b.compareRelease("that without the program's own file", " MiB", bridge.dataMiB, released.dataMiB, noTarget)

	draw := func(title string, of func(costs) series) {
		b.panels = append(b.panels, panel{title, [...]float64{of(bridge).median(), of(baseline).median(), of(limit).median()}})
	}
	draw("Objects a second in a "+work+" (more is better)", func(c costs) series { return c.seconds.rates(n) })
	draw("CPU an object, in µs (less is better)", func(c costs) series { return c.cpuSeconds.microsEach(n) })
	draw("Peak memory, in MiB (less is better)", func(c costs) series { return c.peakMiB })
}

func (b *bench) shaping(t testenv.TB) {
	n := b.loadPods(t).count()
	var plain, redacted, keep, drop, filter costs
	with := func(key string) string { return "{resource: pods, managedFields: true, " + key + "}" }
	b.interleave(t,
		b.bridgeTrial("plain", b.nats, plainPods, &plain),
		b.bridgeTrial("default", b.nats, "pods", &redacted),
		b.bridgeTrial("keep", b.nats, with("keep: [metadata.labels, 'spec.containers[*].image', status.phase]"), &keep),
		b.bridgeTrial("drop", b.nats, with("drop: [status.conditions, 'spec.containers[*].env']"), &drop),
		b.bridgeTrial("filter", b.nats, with(`filter: 'object.status.phase == "Running"'`), &filter),
	)
	b.compare("first sync by default, without managedFields", "/s", redacted.seconds.rates(n), "plain", plain.seconds.rates(n), noTarget)
	cpu := func(work string, c costs, g target) {
		b.compare(work, " µs", c.cpuSeconds.microsEach(n), "plain", plain.cpuSeconds.microsEach(n), g)
	}
	cpu("CPU an object by default", redacted, noTarget)
	cpu("CPU an object with `keep`", keep, atMost(1.5))
	cpu("CPU an object with `drop`", drop, atMost(1.5))
	cpu("CPU an object with a CEL filter that passes all", filter, atMost(3))
}

func (b *bench) threeReplicas(t testenv.TB) {
	n := b.loadPods(t).count()
	cluster, others := testenv.StartNATSCluster(t, testenv.NATSOptions{}), len(b.servers)
	b.servers = append(b.servers, cluster...)
	defer func() { b.servers = b.servers[:others] }()
	on := newBroker(t, cluster.URL(), len(cluster))
	var bridge, baseline, released costs
	b.interleave(t, b.besideRelease(b.releasedTrial(on, &released), b.bridgeTrial("replicas", on, plainPods, &bridge), b.baselineTrial(on, &baseline))...)
	b.compare("first sync, three replicas", "/s", bridge.seconds.rates(n), "baseline", baseline.seconds.rates(n), atLeast(5))
	b.compareRelease("the same", "/s", bridge.seconds.rates(n), released.seconds.rates(n), atLeast(1))
}

func (b *bench) mirror(t testenv.TB) {
	n := b.loadPods(t).count()
	s := b.newStream(t, b.nats)
	b.syncBridge(t, "mirror", s, plainPods, b.pods)
	trial := func(into *costs, program string, args ...string) func(testenv.TB) {
		return func(t testenv.TB) { into.add(b.runCounter(t, n, program, args...)) }
	}
	var mirror, released, dynamic, typed costs
	b.interleave(t, b.besideRelease(
		trial(&released, "released-mirror", "-nats", s.url, "-cluster", s.cluster),
		trial(&mirror, "mirror", "-nats", s.url, "-cluster", s.cluster),
		trial(&dynamic, "informer", "-kubeconfig", b.kubeconfig),
		trial(&typed, "informer", "-kubeconfig", b.kubeconfig, "-typed"),
	)...)
	b.compare(fmt.Sprintf("a Mirror's cold start on %s pods, which it decodes only on use", whole(n)), "/s",
		mirror.seconds.rates(n), "dynamic informer", dynamic.seconds.rates(n), atLeast(3))
	b.compare("the same", "/s", mirror.seconds.rates(n), "typed informer, protobuf", typed.seconds.rates(n), noTarget)
	b.compareRelease("the same", "/s", mirror.seconds.rates(n), released.seconds.rates(n), atLeast(1))
}

// expired stops a bridge for each run, changes 1% of the pods and restarts the API server, which then has no history.
func (b *bench) expired(t testenv.TB) {
	pods := b.loadPods(t)
	var first, again costs
	var streams []*stream
	for range b.runs {
		s := b.newStream(t, b.nats)
		first.add(b.syncBridge(t, "before-410", s, plainPods, pods))
		streams = append(streams, s)
	}
	changed := pods.putAll(t, b.kube.Etcd.Client, pods.every(100), 1)
	b.kube.Restart(t)
	b.awaitCache(t)
	b.runLimit(t)
	var published series
	for _, s := range streams {
		before := s.state(t).LastSeq
		c := b.startBridge(t, "expired", s, plainPods)
		again.add(c.finish(t, s.awaitEnd(t, c, "pods", before)))
		got := s.mustHold(t, before, changed)
		testenv.Must(t, got.endsWith(1, event.ReasonExpired, pods.state()))
		published = append(published, float64(len(got.versions)))
	}
	work := fmt.Sprintf("a 410 with %s of %s pods changed", whole(len(changed)), whole(pods.count()))
	b.compare(work, " s", again.seconds, "first sync", first.seconds, under(1))
	b.bound("object events that it published", "", published, atMost(float64(len(changed))))
}
