package nats

import (
	"bytes"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/log/jetstream/settings"
	"github.com/kubewake/kubewake/internal/testenv"
)

var ingestServer = testenv.NATSOptions{Version: "v2.15.3"}

func TestTheWayOfACommit(t *testing.T) {
	both := limits{atomic: true, fast: true, replicas: 1}
	for _, c := range []struct {
		limits     limits
		waiting, n int
		how        sendMode
	}{
		{both, 1, 1, sendPlain},
		{both, 2, 2, sendIngest},
		{both, 5000, maxBatch, sendIngest},
		{limits{atomic: true, replicas: 1}, 7, 1, sendPlain},
		{limits{atomic: true, replicas: 1}, 8, 8, sendPlain},
		{limits{atomic: true, fast: true, replicas: 3}, 255, 255, sendPlain},
		{limits{atomic: true, fast: true, replicas: 3}, 256, 256, sendIngest},
		{limits{fast: true, replicas: 3}, 2, 2, sendIngest},
		{limits{replicas: 3}, 500, 1, sendPlain},
	} {
		r := newRouter(c.limits)
		r.proven = 1
		if n, how := r.choose(c.waiting, 1); n != c.n || how != c.how {
			t.Errorf("%+v with %d waiting sends %d in way %d", c.limits, c.waiting, n, how)
		}
	}

	r := newRouter(both)
	r.learn(1, sendProbe, 1, pubAck{Batch: "id"}, nil)
	if _, how := r.choose(10, 2); how != sendProbe {
		t.Error("a new connection is trusted without a probe")
	}
	r.learn(1000, sendIngest, 1, pubAck{}, errBatchGap)
	for _, want := range []int{1, 500} {
		if n, _ := r.choose(5000, 1); n != want {
			t.Errorf("after a failure %d are sent, want %d", n, want)
		}
		r.learn(want, sendPlain, 1, pubAck{}, nil)
	}
	for range widenAfter {
		r.learn(500, sendIngest, 1, pubAck{}, nil)
	}
	if n, _ := r.choose(5000, 1); n != maxBatch {
		t.Errorf("batches stay at %d", n)
	}
}

func TestAManagedStreamIsWrittenByFastIngest(t *testing.T) {
	r, server := start(t, ingestServer)
	r.create(jetstream.StreamConfig{AllowAtomicPublish: true, MaxAge: r.options.MaxAge, Metadata: map[string]string{metadataID: "x", settings.MetadataFormat: "1"}})
	d, _ := r.tapped(server.URL())
	var commits atomic.Int32
	d.edit.Store(new(func(_ int, message []byte) []byte {
		if bytes.Contains(message, []byte(ingestCommit+" ")) {
			commits.Add(1)
		}
		return message
	}))
	r.commit(r.claim(), 2501)
	for i, h := range r.expectStored(2501) {
		if h.Get(jetstream.ExpectedLastSeqHeader) != strconv.Itoa(i+1) || h.Get(headerBatchID) != "" {
			t.Fatalf("message %d has the headers %v", i+1, h)
		}
	}
	if commits.Load() != 4 {
		t.Errorf("want a probe and 3 batches, got %d", commits.Load())
	}
}

func TestEveryPrefixOfABatchIsCompleted(t *testing.T) {
	r, server := start(t, ingestServer)
	d, _ := r.tapped(server.URL())
	sink := r.claim()
	const n = 5
	for _, fault := range []func(message []byte) []byte{
		func([]byte) []byte { return nil },
		func(message []byte) []byte { return bytes.Repeat(message, 2) },
		func(message []byte) []byte { return append([]byte("PUB k8s.c.other.ns.a 0\r\n\r\n"), message...) },
	} {
		for at := 1; at <= n; at++ {
			r.commit(sink, 2) // for the probe
			sink.router.window = maxBatch
			d.at(r.sent+at, fault)
			r.commit(sink, n)
		}
	}
	r.expectStored(r.sent)
}

func TestAClaimInsideABatchEndsIt(t *testing.T) {
	t.Parallel()
	server, cluster := testenv.StartNATSWith(t, ingestServer), testenv.StartNATSCluster(t, ingestServer)
	for replicas, url := range map[int]string{1: server.URL(), 3: cluster.URL()} {
		r := newRig(t, url, url)
		d, rival := r.tapped(url)
		// If the message that meets the claim is lost, the next one expects the claim's own sequence.
		for _, lost := range []bool{false, true} {
			for _, at := range []int{1, 2, 9} {
				r.unmanaged(jetstream.StreamConfig{AllowBatchPublish: true, Replicas: replicas})
				r.sent = 0
				old := r.claim()
				r.commit(old, 2)
				d.at(2+at, func(message []byte) []byte {
					r.awaitSequence(uint64(2 + at))
					if _, _, err := Claim(r.ctx(), rival, r.options); err != nil || lost {
						return nil
					}
					return message
				})
				if err := old.Commit(r.ctx(), r.next(10, 10)); !errors.Is(err, ErrDeposed) {
					t.Fatalf("%d replicas, a claim before message %d: %v", replicas, at, err)
				}
				r.expectStored(1 + at)
				testenv.Must(t, r.admin.DeleteStream(r.ctx(), "S"))
			}
		}
	}
}

func TestABusyWriterLosesEveryRaceAgainstAClaim(t *testing.T) {
	r, server := start(t, ingestServer)
	_, rival := r.tapped(server.URL())
	for range 15 {
		r.sent = 0
		old, ended := r.claim(), make(chan error, 1)
		go func() {
			var err error
			for err == nil {
				err = old.Commit(t.Context(), r.next(200, 10))
			}
			ended <- err
		}()
		r.awaitSequence(10)
		next, _, err := Claim(r.ctx(), rival, r.options)
		testenv.Must(t, err)
		if err := <-ended; !errors.Is(err, ErrDeposed) {
			t.Fatal(err)
		}
		claim := next.last.Load()
		if end := r.stream().CachedInfo().State.LastSeq; end != claim {
			t.Fatalf("the stream goes on to %d after the claim at %d", end, claim)
		}
		r.expectStored(int(claim) - 2)
		testenv.Must(t, r.admin.DeleteStream(r.ctx(), "S"))
	}
}

func TestABatchOutlastsALeaderChangeInItsMiddle(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartNATSCluster(t, ingestServer)
	r := newRig(t, cluster.URL(), cluster.URL())
	r.options.Replicas = 3
	d, _ := r.tapped(cluster.URL())
	sink := r.claim()
	for _, depose := range []func(leader *testenv.NATS){
		func(*testenv.NATS) {
			_, _ = r.admin.Conn().RequestWithContext(r.ctx(), "$JS.API.STREAM.LEADER.STEPDOWN.S", nil)
		},
		(*testenv.NATS).Kill,
	} {
		leader, ingested := cluster.Leader(t, "S"), new(atomic.Bool)
		r.commit(sink, 300)
		sink.router.window = maxBatch
		d.at(r.sent+200, func(message []byte) []byte {
			ingested.Store(bytes.Contains(message, []byte(ingestAppend)))
			depose(leader)
			return message
		})
		r.commit(sink, 600)
		if !ingested.Load() {
			t.Error("the leader did not change inside a fast-ingest batch")
		}
		if !leader.Process().Running() {
			leader.Start(t)
		}
	}
	r.expectStored(r.sent)
}

func TestAPathThatHidesTheReplySubjectGetsNoPipelinedWrites(t *testing.T) {
	r, server := start(t, ingestServer)
	d, _ := r.tapped(server.URL())
	var hidden atomic.Int32
	d.edit.Store(new(func(_ int, message []byte) []byte {
		if bytes.Contains(message, []byte(".$FI ")) {
			hidden.Add(1)
		}
		return bytes.Replace(message, []byte(".$FI "), []byte(".FI "), 1)
	}))
	r.commit(r.claim(), 100)
	if last := r.expectStored(100)[99]; hidden.Load() != 1 || last.Get(headerBatchID) == "" {
		t.Errorf("%d messages went by fast ingest, and the last has the headers %v", hidden.Load(), last)
	}
}

func TestFastIngestThatIsTurnedOffEndsTheTerm(t *testing.T) {
	r, _ := start(t, ingestServer)
	r.unmanaged(jetstream.StreamConfig{AllowBatchPublish: true})
	sink := r.claim()
	r.commit(sink, 10)
	config := r.stream().CachedInfo().Config
	config.AllowBatchPublish = false
	_, err := r.admin.UpdateStream(r.ctx(), config)
	testenv.Must(t, err)
	if err := sink.Commit(r.ctx(), r.next(10, 10)); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	r.sent = 10
	r.commit(r.claim(), 10)
	r.expectStored(20)
}
