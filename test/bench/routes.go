package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/kubewake/kubewake/internal/testenv"
)

// tally is a receiver that counts different events. testenv's would keep their bodies.
type tally struct {
	*httptest.Server

	mu          sync.Mutex
	ids         map[string]bool
	first, last time.Time
}

func newTally(t testenv.TB) *tally {
	r := &tally{ids: map[string]bool{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		arrived := time.Now()
		_, err := io.Copy(io.Discard, request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.first.IsZero() {
			r.first = arrived
		}
		if err == nil {
			r.ids[request.Header.Get("Webhook-Id")], r.last = true, time.Now()
		}
	}))
	t.Cleanup(r.Close)
	return r
}

// rate waits for n events, and returns how many came a second, from the first request to the last answer.
func (r *tally) rate(t testenv.TB, n int) (rate float64) {
	testenv.Within(t, patience, "every event to arrive", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.ids) != n {
			return fmt.Errorf("%d of %d have", len(r.ids), n)
		}
		rate = float64(n) / r.last.Sub(r.first).Seconds()
		return nil
	})
	return rate
}

// backlog leaves a route for each round behind one change to each of some pods. It returns a trial in which `kubewake deliver` works off the next.
func (b *bench) backlog(t testenv.TB, source string, indexes []int, rates *series) func(testenv.TB) {
	s := b.newStream(t, b.nats)
	bridge := b.startBridge(t, "routes", s, source)
	s.awaitWatching(t, bridge, "pods", 0)
	deliver := func(t testenv.TB, from, to int) *tally {
		receiver, config := newTally(t), "cluster: "+s.cluster+"\nroutes:"
		for round := from; round < to; round++ {
			config += fmt.Sprintf("\n- {name: round-%d, webhook: {url: %q}}", round, receiver.URL)
		}
		testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"deliver"}, NATS: s.url, Env: b.env, Config: config}).WaitReady(t)
		return receiver
	}
	const routesAtOnce = 64 // A file may have 100.
	for from := 0; from < cmp.Or(b.fixedRuns, mostRuns); from += routesAtOnce {
		scope(t, func(t testenv.TB) { deliver(t, from, from+routesAtOnce) })
	}
	before := s.state(t).LastSeq
	newest := newestOf(b.pods.putAll(t, b.kube.Etcd.Client, indexes, 1))
	s.await(t, bridge, "pods."+newest.namespace+"."+newest.name, before, func(testenv.Message) bool { return true })
	bridge.finish(t, time.Now())
	return func(t testenv.TB) {
		b.settle(t)
		*rates = append(*rates, deliver(t, len(*rates), len(*rates)+1).rate(t, len(indexes)))
	}
}

func (b *bench) routes(t testenv.TB) {
	// The step shares no factor with the number of namespaces, so the changed pods lie all over the stream.
	some := b.loadPods(t).every(9)
	var told, lookingUp series
	judge := func() {
		b.compare("a route that must look up earlier forms", "/s", lookingUp, "one with `changes`", told, atLeast(0.5))
	}
	b.interleave(t, judge, b.backlog(t, "{resource: pods, changes: true}", some, &told), b.backlog(t, "{resource: pods}", some, &lookingUp))
}
