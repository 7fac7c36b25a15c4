package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/testenv"
)

// catchUp freezes the contenders, changes a quarter of the pods once, and thaws them in turn. So all read the same events.
func (b *bench) catchUp(t testenv.TB) {
	pods := b.loadPods(t)
	type runner struct {
		*contender
		stream  *stream
		seconds series
	}
	startBridge := func(source string) *runner {
		r := &runner{stream: b.newStream(t, b.nats)}
		r.contender = b.startBridge(t, "catchup", r.stream, source)
		r.stream.awaitWatching(t, r.contender, "pods", 0)
		return r
	}
	usual := &runner{stream: b.newStream(t, b.nats)}
	usual.contender = b.startInformer(t, usual.stream)
	usual.awaitReport(t)
	plain, changes := startBridge(plainPods), startBridge("{resource: pods, managedFields: true, changes: true}")

	runners, indexes := []*runner{usual, plain, changes}, pods.every(4)
	for _, r := range runners {
		r.Freeze()
	}
	judge := func() {
		n := len(indexes)
		b.catchUpRate = plain.seconds.rates(n).median()
		b.compare(fmt.Sprintf("catching up on %s watch events", whole(n)), "/s", plain.seconds.rates(n), "usual informer", usual.seconds.rates(n), atLeast(4))
		b.compare("the same with `changes`", "/s", changes.seconds.rates(n), "without", plain.seconds.rates(n), atLeast(0.6))
	}
	b.rounds(t, judge, func(int) {
		changed := pods.putAll(t, b.kube.Etcd.Client, indexes, 1)
		b.awaitCache(t)
		newest := newestOf(changed)
		for _, r := range runners {
			before := r.stream.state(t).LastSeq
			b.settle(t)
			thawed := time.Now()
			r.Thaw()
			done := r.stream.await(t, r.contender, "pods."+newest.namespace+"."+newest.name, before, func(m testenv.Message) bool {
				return r != changes || len(m.Object.Changes) > 0
			})
			r.Freeze() // or its self-check would fall into the next one's time
			r.seconds = append(r.seconds, done.Sub(thawed).Seconds())
			if got := r.stream.mustHold(t, before, changed); len(got.ends) > 0 {
				t.Fatalf("the bridge listed again (%s), so this was no catching up", got.ends[0].reason)
			}
		}
		slices.Reverse(runners)
	})
	plain.Thaw()
	plain.finish(t, time.Now())
}

// arrival is one change as a subscriber saw it.
type arrival struct {
	written time.Time
	delay   time.Duration
}

type arrivals []arrival

// millis returns the delays of the changes that were written between two times.
func (all arrivals) millis(t testenv.TB, from, to time.Time) series {
	var delays series
	for _, a := range all {
		if !a.written.Before(from) && !a.written.After(to) {
			delays = append(delays, a.delay.Seconds()*1000)
		}
	}
	if len(delays) == 0 {
		t.Fatalf("no change was written in the %s that were measured; raise -scale", to.Sub(from))
	}
	return delays
}

// traffic changes the given objects in turn, at a steady rate, for as long as during runs. It returns
// each change's delay from just before the write into etcd to a JetStream subscriber, and the versions written.
func (b *bench) traffic(t testenv.TB, s *stream, set *objects, indexes []int, perSecond int, during func()) (arrivals, []version) {
	var mu sync.Mutex
	var seen arrivals
	var written []version
	consumer, err := s.OrderedConsumer(t.Context(), jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{s.subject(set.resource + ".>")},
		DeliverPolicy:  jetstream.DeliverByStartSequencePolicy, OptStartSeq: s.state(t).LastSeq + 1,
	})
	testenv.Must(t, err)
	subscription, err := consumer.Consume(func(m jetstream.Msg) {
		now := time.Now()
		if stamp, ok := stampOf(m.Data()); ok {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, arrival{stamp, now.Sub(stamp)})
		}
	})
	testenv.Must(t, err)
	defer subscription.Stop()

	b.settle(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var group errgroup.Group
	group.Go(func() error {
		// Each write has its own goroutine and its own due time, so a stall cannot hide by delaying the next.
		for i, began := 0, time.Now(); ctx.Err() == nil; i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
			group.Go(func() error {
				versions, err := set.put(t, b.kube.Etcd.Client, indexes[i%len(indexes)])
				mu.Lock()
				defer mu.Unlock()
				written = append(written, versions...)
				return err
			})
		}
		return nil
	})
	during()
	stop()
	testenv.Must(t, group.Wait())

	var all arrivals
	testenv.Eventually(t, "every change to reach the subscriber", func() error {
		mu.Lock()
		defer mu.Unlock()
		if all = slices.Clone(seen); len(all) < len(written) {
			return fmt.Errorf("%d of %d have", len(all), len(written))
		}
		return nil
	})
	return all, written
}

func stampOf(body []byte) (time.Time, bool) {
	_, rest, _ := bytes.Cut(body, []byte(`"`+stampKey+`":"`))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	nanos, err := strconv.ParseInt(string(digits), 10, 64)
	return time.Unix(0, nanos), err == nil
}

func (b *bench) delay(t testenv.TB) {
	pods := b.loadPods(t)
	type delays struct{ median, p99 series }
	trial := func(into *delays, start func(testenv.TB, *stream) *contender) func(testenv.TB) {
		return func(t testenv.TB) {
			s := b.newStream(t, b.nats)
			c := start(t, s)
			before := s.state(t).LastSeq
			all, written := b.traffic(t, s, pods, pods.every(podNamespaces), 200, func() { time.Sleep(b.lasting(3 * time.Second)) })
			c.finish(t, time.Now())
			s.mustHold(t, before, written)
			millis := all.millis(t, c.started, time.Now())
			into.median, into.p99 = append(into.median, millis.median()), append(into.p99, millis.percentile(99))
		}
	}
	var bridge, baseline delays
	judge := func() {
		b.compare("delay from etcd write to subscriber at 200 changes a second, median", " ms", bridge.median, "tuned informer", baseline.median, noTarget)
		b.compare("the same, p99", " ms", bridge.p99, "tuned informer", baseline.p99, noTarget)
	}
	b.interleave(t, judge,
		trial(&bridge, func(t testenv.TB, s *stream) *contender {
			c := b.startBridge(t, "delay", s, "{resource: pods, managedFields: true, namespaces: "+podNamespace(0)+"}")
			s.awaitWatching(t, c, "pods", 0)
			return c
		}),
		trial(&baseline, func(t testenv.TB, s *stream) *contender {
			c := b.startInformer(t, s, "-tuned", "-namespace", podNamespace(0))
			c.awaitReport(t)
			return c
		}),
	)
}
