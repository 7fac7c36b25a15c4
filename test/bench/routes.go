package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kubewake/kubewake/internal/route/post"
	"github.com/kubewake/kubewake/internal/testenv"
)

// tally is a receiver that counts different events. It keeps one body, where testenv's would keep all.
type tally struct {
	*httptest.Server

	mu          sync.Mutex
	ids         map[string]bool
	body        []byte
	first, last time.Time
}

// newTally starts a receiver that takes a time to answer.
func newTally(t testenv.TB, takes time.Duration) *tally {
	r := &tally{ids: map[string]bool{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		arrived := time.Now()
		body, err := io.ReadAll(request.Body)
		time.Sleep(takes)
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.first.IsZero() {
			r.first = arrived
		}
		if err == nil {
			r.ids[request.Header.Get("Webhook-Id")], r.body, r.last = true, body, time.Now()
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

// routeRate has `kubewake deliver` work off a backlog of one change to each of some pods, and returns its rate and a body.
func (b *bench) routeRate(t testenv.TB, source string, indexes []int, takes time.Duration) (float64, []byte) {
	s, receiver := b.newStream(t, b.nats), newTally(t, takes)
	bridge := b.startBridge(t, "routes", s, source)
	s.awaitWatching(t, bridge, "pods", 0)
	deliver := testenv.StartBridge(t, testenv.BridgeOptions{
		Args: []string{"deliver"}, NATS: s.url, Env: b.env, Config: fmt.Sprintf("cluster: %s\nroutes: [{name: all, webhook: {url: %q}}]", s.cluster, receiver.URL),
	})
	deliver.WaitReady(t)
	deliver.Stop(t)

	before := s.state(t).LastSeq
	newest := newestOf(b.pods.putAll(t, b.kube.Etcd.Client, indexes, 1))
	s.await(t, bridge, "pods."+newest.namespace+"."+newest.name, before, func(testenv.Message) bool { return true })
	bridge.finish(t, time.Now())
	b.settle(t)
	deliver.Again(t)
	rate := receiver.rate(t, len(indexes))
	receiver.mu.Lock()
	defer receiver.mu.Unlock()
	return rate, receiver.body
}

// bareRate posts one body n times, over a number of connections.
func (b *bench) bareRate(t testenv.TB, body []byte, n, connections int, takes time.Duration) float64 {
	receiver, client := newTally(t, takes), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}}
	defer client.CloseIdleConnections()
	b.settle(t)
	var group errgroup.Group
	group.SetLimit(connections)
	for i := range n {
		group.Go(func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, receiver.URL, bytes.NewReader(body))
			if err != nil {
				return err
			}
			request.Header.Set("Webhook-Id", fmt.Sprint(i))
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			return response.Body.Close()
		})
	}
	testenv.Must(t, group.Wait())
	return receiver.rate(t, n)
}

func (b *bench) routes(t testenv.TB) {
	const (
		withChanges = "{resource: pods, changes: true}"
		slow        = 50 * time.Millisecond
	)
	pods := b.loadPods(t)
	all, tenth := pods.every(1), pods.every(10)
	var fast, bare, waiting, single, lookingUp series
	b.interleave(t,
		func(t testenv.TB) {
			rate, body := b.routeRate(t, withChanges, all, 0)
			fast, bare = append(fast, rate), append(bare, b.bareRate(t, body, len(all), post.Connections, 0))
		},
		func(t testenv.TB) {
			rate, body := b.routeRate(t, withChanges, tenth, slow)
			waiting, single = append(waiting, rate), append(single, b.bareRate(t, body, 20, 1, slow))
		},
		func(t testenv.TB) {
			rate, _ := b.routeRate(t, "{resource: pods}", tenth, 0)
			lookingUp = append(lookingUp, rate)
		},
	)
	// The target is 2,000 events a second or half the bare client's rate, whichever is lower.
	b.compare("a route to a receiver that answers at once", "/s", fast, "a bare HTTP client", bare, atLeast(min(0.5, 2000/bare.median())))
	b.compare("the same, if it must look up each earlier form in the stream", "/s", lookingUp, "a bare HTTP client", bare, noTarget)
	b.compare("a route to a receiver that takes 50 ms", "/s", waiting, "one request at a time", single, atLeast(10))
}
