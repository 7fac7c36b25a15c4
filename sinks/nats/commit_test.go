package nats

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
	"github.com/kubewake/kubewake/pipeline"
)

func TestCommitBatchesAndSendsNoMessageIDs(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Version: "v2.15.3"})
	r.unmanaged(jetstream.StreamConfig{AllowAtomicPublish: true})
	direct, err := r.admin.Conn().SubscribeSync("$JS.API.DIRECT.>")
	testenv.Must(t, err)
	sink := r.claim()
	r.commit(sink, 3)
	r.commit(sink, 2500)
	body, err := sink.Last(r.ctx(), "k8s.c.pods.ns.2")
	if len(body) != 10 || err != nil {
		t.Errorf("Last gives %d bytes, %v", len(body), err)
	}
	if body, err := sink.Last(r.ctx(), "k8s.c.pods.ns.none"); body != nil || err != nil {
		t.Errorf("Last of an unused subject gives %q, %v", body, err)
	}

	batches := map[string]int{}
	for _, h := range r.expectStored(2503) {
		batches[h.Get(headerBatchID)]++
		if h.Get(jetstream.MsgIDHeader) != "" || h.Get(jetstream.ExpectedLastMsgIDHeader) != "" || wire.Epoch(h) != sink.Epoch() || h.Get("Content-Type") != event.ContentType {
			t.Fatalf("a message has the headers %v", h)
		}
	}
	if len(batches) != 4 || batches[""] != 3 {
		t.Errorf("want 3 single messages and 3 batches, got %v", batches)
	}
	if n, _, _ := direct.Pending(); n > 0 {
		t.Error("the sink used a direct get, which a stale replica may answer")
	}
}

func TestAnOldServerGetsOneMessageAtATime(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Version: "v2.10.27"})
	r.commit(r.claim(), 50)
	for _, h := range r.expectStored(50) {
		if h.Get(headerBatchID) != "" {
			t.Fatal("a batch was sent to a server that would not keep it together")
		}
	}
	r.waitLog("one at a time")
}

func TestALowerBatchLimitIsFound(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Version: "v2.15.3", Config: "jetstream { limits { batch { max_msgs: 40 } } }"})
	r.unmanaged(jetstream.StreamConfig{AllowAtomicPublish: true})
	sink := r.claim()
	r.commit(sink, 300)
	r.expectStored(300)
	if sink.router.maxAtomic > 40 {
		t.Errorf("batches of %d are still tried", sink.router.maxAtomic)
	}
}

func TestADeposedWriterAddsNothing(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	old := r.claim()
	r.commit(old, 2)
	next := r.claim()
	r.commit(next, 1)
	for _, n := range []int{1, 100} {
		if err := old.Commit(r.ctx(), r.next(n, 10)); !errors.Is(err, ErrDeposed) {
			t.Errorf("a commit of %d gives %v", n, err)
		}
	}
	if _, err := old.Check(r.ctx()); !errors.Is(err, ErrDeposed) || next.Epoch() <= old.Epoch() {
		t.Errorf("epoch %d after %d; Check gives %v", next.Epoch(), old.Epoch(), err)
	}
	r.expectStored(3)

	// Even with the claim itself gone.
	testenv.Must(t, r.stream().Purge(r.ctx(), jetstream.WithPurgeSubject("k8s.c._bridge._._")))
	if err := old.Commit(r.ctx(), r.next(1, 10)); !errors.Is(err, ErrDeposed) {
		t.Errorf("got %v", err)
	}
}

func TestAPowerCutThatTakesAClaimDoesNotBringTheOldWriterBack(t *testing.T) {
	r, server := start(t, testenv.NATSOptions{})
	var deposed atomic.Bool
	r.options.Held = func(context.Context) error {
		if deposed.Load() {
			return errors.New("the Lease has another holder")
		}
		return nil
	}
	old := r.claim()
	r.commit(old, 2)
	server.Stop(t)
	before := t.TempDir() + "/store"
	testenv.Must(t, os.CopyFS(before, os.DirFS(server.Dir)))
	server.Start(t)
	r.options.Held = nil
	next := r.claim()
	deposed.Store(true)
	server.Wipe(t)
	testenv.Must(t, os.Rename(before, server.Dir))
	server.Start(t)

	batch, ended := r.next(3, 10), make(chan error, 1)
	go func() { ended <- old.Commit(r.ctx(), batch) }()
	r.waitLog("the Lease has another holder")
	r.expectStored(2)

	// With no Lease to stop it, the old writer makes the stream longer than its successor left it.
	deposed.Store(false)
	testenv.Must(t, <-ended)
	if err := next.Commit(r.ctx(), r.next(1, 10)); !errors.Is(err, ErrStreamLost) {
		t.Errorf("the writer whose claim was lost gets %v", err)
	}
}

func TestALostAcknowledgementRepeatsNothing(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	sink := r.claim()
	for _, n := range []int{1, 5, 100} {
		r.deaf.Store(true)
		r.commit(sink, n)
	}
	r.expectStored(106)
}

func TestAWriteUnderWayIsRetried(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	r.unmanaged(jetstream.StreamConfig{})
	sink := r.claim()
	var refused atomic.Int32
	r.intercept.Store(new(func(sent []byte) bool {
		if !bytes.HasPrefix(sent, []byte("HPUB k8s.")) || refused.Add(1) > 2 {
			return false
		}
		reply := strings.Fields(string(sent))[2]
		return r.admin.Conn().Publish(reply, []byte(`{"error":{"code":400,"err_code":10164,"description":"wrong last sequence"}}`)) == nil
	}))
	r.commit(sink, 3)
	if r.expectStored(3); refused.Load() < 3 {
		t.Error("no commit was refused")
	}
}

func TestForeignMessagesArePassedOver(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{})
	sink := r.claim()
	for _, subject := range []string{"k8s.c.other.ns.a", "k8s.c._bridge._._"} {
		_, err := r.admin.Publish(r.ctx(), subject, []byte("hello"))
		testenv.Must(t, err)
		r.commit(sink, 50)
	}
	r.expectStored(100)
	r.waitLog("not kubewake's")

	var seen event.Heartbeat
	announce := r.options.Announce
	r.options.Announce = func(epoch uint64, previous event.Heartbeat, limit int) (message pipeline.Message, err error) {
		seen = previous
		return announce(epoch, previous, limit)
	}
	if r.claim(); seen.ClusterID != "id" {
		t.Errorf("the foreign message hid the last claim: %+v", seen)
	}
}

func TestCommitsOutlastALeaderChange(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	r := newRig(t, cluster.URL(), cluster.URL())
	r.options.Replicas = 3
	sink := r.claim()
	r.commit(sink, 100)
	leader := cluster.Leader(t, "S")
	var writes atomic.Int32
	r.intercept.Store(new(func([]byte) bool {
		if writes.Add(1) == 2 {
			leader.Kill()
		}
		return false
	}))
	for range 5 {
		r.commit(sink, 300)
	}
	leader.Start(t)
	r.expectStored(1600)
}

func TestAFullAccountWaitsAndSaysWhy(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Config: `
		accounts { A { jetstream { max_file: 200KB }, users: [{user: a, password: a}] } }
		no_auth_user: a`})
	other, err := r.admin.CreateStream(r.ctx(), jetstream.StreamConfig{Name: "other"})
	testenv.Must(t, err)
	_, err = r.admin.Publish(r.ctx(), "other", make([]byte, 150_000))
	testenv.Must(t, err)

	sink, batch, done := r.claim(), r.next(30, 4000), make(chan error, 1)
	go func() { done <- sink.Commit(t.Context(), batch) }()
	r.waitLog("resource limits exceeded")
	testenv.Must(t, other.Purge(r.ctx()))
	testenv.Must(t, <-done)
	r.expectStored(30)
}

func TestADeniedSubjectIsNamed(t *testing.T) {
	r, _ := start(t, testenv.NATSOptions{Config: `
		authorization { users: [{user: a, password: a, permissions: {publish: {deny: "k8s.c.pods.>"}}}] }
		no_auth_user: a`})
	r.options.Log = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	sink, batch := r.claim(), r.next(1, 10)
	go func() { _ = sink.Commit(t.Context(), batch) }()
	r.waitLog(`may not publish to \"k8s.c.pods.ns.1\"`)
}

func TestTheLowestSizeLimitCounts(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		stream int32
		want   int
	}{
		"server":  {config: "max_payload: 20000", stream: 50_000, want: maxGetSize(20_000)},
		"stream":  {stream: 20_000, want: 20_000 - headerRoom},
		"account": {config: "accounts { A { jetstream: enabled, limits { max_payload: 20000 }, users: [{user: a, password: a}] } }\nno_auth_user: a", want: maxGetSize(20_000)},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := start(t, testenv.NATSOptions{Config: c.config})
			r.create(jetstream.StreamConfig{MaxMsgSize: c.stream})
			sink := r.claim()
			if got := sink.MaxMessage(); got != c.want {
				t.Fatalf("the limit is %d", got)
			}
			// The fullest headers, on the longest subject.
			batch := r.next(20, 0)
			for i := range batch {
				m := &batch[i]
				m.Subject = "k8s.c.pods.ns." + event.Escape(strings.Repeat("x", 5000))
				m.Header.Count, m.Header.Digest, m.Header.Feed, m.Header.Object = "1", "2", "3", "4"
				m.Body = make([]byte, sink.MaxMessage()-m.Size())
			}
			testenv.Must(t, sink.Commit(r.ctx(), batch))
			reply, err := r.admin.Conn().RequestWithContext(r.ctx(), "$JS.API.STREAM.MSG.GET.S", []byte(`{"seq":21}`))
			testenv.Must(t, err)
			if size := len(reply.Data); size < c.want || int64(size) > r.writer.Conn().MaxPayload() {
				t.Errorf("reading the largest message takes %d bytes", size)
			}
			if err := sink.Commit(r.ctx(), r.next(1, 20_000)); !errors.Is(err, ErrChanged) {
				t.Errorf("a message over the limit gives %v", err)
			}
		})
	}
}

func BenchmarkHeaders(b *testing.B) {
	p := publisher{epoch: "1798192800123"}
	m := pipeline.Message{Header: wire.Header{Type: event.TypeAdded, Count: "1", Digest: "0", Feed: "scope=_all", Object: "rv=1"}}
	b.ReportAllocs()
	for b.Loop() {
		p.request(&m)
	}
}
