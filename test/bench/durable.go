package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/internal/testenv"
)

// subscribe times a new durable over a stream's first n object events.
func subscribe(t testenv.TB, s *stream, url string, n, workers int, work time.Duration) float64 {
	js := testenv.JetStream(t, testenv.Connect(t, url))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	sub := consumer.Subscription{Selection: consumer.Selection{Cluster: s.cluster}, Durable: rand.Text(), Start: consumer.FromTime(time.Time{}), Workers: workers}
	var handled atomic.Int64
	var took time.Duration
	began := time.Now()
	testenv.Must(t, consumer.Subscribe(ctx, js, sub, func(_ context.Context, e consumer.Event) error {
		if !e.Type.Puts() {
			return nil
		}
		time.Sleep(work)
		if handled.Add(1) == int64(n) {
			took = time.Since(began)
			cancel()
		}
		return nil
	}))
	if took == 0 {
		t.Fatalf("the durable got %d of %d events", handled.Load(), n)
	}
	return took.Seconds()
}

// pullPlainly times nats.go's own durable, which decodes nothing and acknowledges many messages at once.
func pullPlainly(t testenv.TB, s *stream, url string, n int) float64 {
	js := testenv.JetStream(t, testenv.Connect(t, url))
	began := time.Now()
	durable, err := js.CreateConsumer(t.Context(), s.CachedInfo().Config.Name, jetstream.ConsumerConfig{Durable: rand.Text(), AckPolicy: jetstream.AckAllPolicy})
	testenv.Must(t, err)
	messages, err := durable.Messages()
	testenv.Must(t, err)
	defer messages.Stop()
	for i := 1; i <= n; i++ {
		m, err := messages.Next(jetstream.NextMaxWait(testenv.Patience))
		testenv.Must(t, err)
		if i%100 == 0 {
			testenv.Must(t, m.Ack())
		}
	}
	return time.Since(began).Seconds()
}

func (b *bench) durables(t testenv.TB) {
	set := newConfigMaps(b.scaled(60_000), 100, allIn("durable"))
	b.load(t, set)
	s, n := b.newStream(t, b.nats), set.count()
	b.syncBridge(t, "durable", s, configMapsIn("durable"), set)
	for _, distance := range []struct{ name, url string }{{"on loopback", s.url}, {"3 ms from NATS", distant(t, s.url, 3*time.Millisecond)}} {
		var ours, plain series
		b.interleave(t,
			func(t testenv.TB) { b.settle(t); ours = append(ours, subscribe(t, s, distance.url, n, 0, 0)) },
			func(t testenv.TB) { b.settle(t); plain = append(plain, pullPlainly(t, s, distance.url, n)) },
		)
		b.compare(fmt.Sprintf("a durable on %s small events, %s", whole(n), distance.name), "/s", ours.rates(n), "plain pull consumer with batch acks", plain.rates(n), atLeast(0.5))
	}

	const work = 10 * time.Millisecond
	few, many := min(n, 150), min(n, 2400)
	var one, sixteen series
	b.interleave(t,
		func(t testenv.TB) { one = append(one, subscribe(t, s, s.url, few, 1, work)) },
		func(t testenv.TB) { sixteen = append(sixteen, subscribe(t, s, s.url, many, 16, work)) },
	)
	b.compare("16 workers with a handler that takes 10 ms", "/s", sixteen.rates(many), "one worker", one.rates(few), atLeast(12))
}
