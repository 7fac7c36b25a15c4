package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func (r *rig) handle() jetstream.Stream {
	r.t.Helper()
	stream, err := r.js.Stream(r.t.Context(), r.streamName())
	testenv.Must(r.t, err)
	return stream
}

func (r *rig) info() *jetstream.StreamInfo {
	r.t.Helper()
	return r.handle().CachedInfo()
}

// reread forgets what was read, as a subscriber does that rebuilds.
func (r *rig) reread() {
	r.t.Helper()
	r.stream, r.seen = testenv.ReadStream(r.t, r.js.Conn(), r.streamName()), 0
}

func TestNATSRestartUnderLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync()
	load := r.newLoad()
	for range 2 {
		load.until(r.published(10))
		r.broker.Stop(t)
		load.until(func() bool { return true })
		r.broker.Start(t)
	}
	load.expect()
}

func TestNATSLeaderChangeUnderLoad(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	cluster := testenv.StartNATSCluster(t, testenv.NATSOptions{})
	r.useNATS(cluster.URL())
	r.config = "nats: {stream: {replicas: 3}}"
	r.sync()
	equal(t, "replicas", r.info().Config.Replicas, 3)
	leader := cluster.Leader(t, r.streamName())
	load := r.newLoad()
	load.until(r.published(10))
	leader.Kill()
	load.until(func() bool { return true })
	load.expect()
}

func TestLostRecordsAreResynced(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*rig){
		"purged":  func(r *rig) { testenv.Must(r.t, r.handle().Purge(r.t.Context())) },
		"deleted": func(r *rig) { testenv.Must(r.t, r.js.DeleteStream(r.t.Context(), r.streamName())) },
		"disk wiped": func(r *rig) {
			r.broker.Wipe(r.t)
			r.broker.Start(r.t)
		},
		"tail lost": func(r *rig) {
			backup := r.broker.Snapshot(r.t)
			r.put("a", "b")
			r.expect("modified a", "modified b")
			r.broker.Restore(r.t, backup)
		},
		"one record purged while stopped": func(r *rig) {
			r.stop()
			testenv.Must(r.t, r.handle().Purge(r.t.Context(), jetstream.WithPurgeSubject("k8s.*.*.*.a")))
			r.start()
		},
	}, func(t *testing.T, lose func(*rig)) {
		r := newRig(t, calm)
		r.sync("a", "b")
		// Nothing is written after the loss, so the bridge must find it by looking.
		lose(r)
		r.reread()
		begin := r.wait(testenv.Is(event.TypeResyncBegin), func(m testenv.Message) bool { return m.Marker.Reason != event.ReasonInitial })
		r.seen, r.lost = begin.Seq-1, begin.Seq-1
		r.expect(resync("stream-loss full", snapshots("a", "b")...)...)
	})
}

func TestFullAccountLosesNothing(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"default": "", "2.10": "v2.10.27"}, func(t *testing.T, version string) {
		r := newRig(t, calm)
		r.startNATS(testenv.NATSOptions{
			Version: version, Config: "accounts {A {jetstream {max_file: 800K}, users [{user: a, password: a}]}}\nno_auth_user: a",
		})
		_, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "ballast"})
		testenv.Must(t, err)
		_, err = r.js.Publish(t.Context(), "ballast", make([]byte, 500_000))
		testenv.Must(t, err)
		r.sync()
		names := numbered(8)
		for _, name := range names {
			r.kube.PutConfigMap(t, r.ns, name, map[string]string{"fill": strings.Repeat("x", 60_000)})
		}
		r.bridge.WaitLog(t, "cannot write")
		mentions(t, r.bridge.Log(), "account")
		testenv.Must(t, r.js.DeleteStream(t.Context(), "ballast"))
		if strings.HasPrefix(r.js.Conn().ConnectedServerVersion(), "2.10.") {
			mentions(t, r.bridge.Log(), "restart nats-server")
			r.broker.Restart(t)
		}
		r.expect(prefixed("added ", names)...)
	})
}

func TestOutageStopsTheReadingAndLosesNothing(t *testing.T) {
	t.Parallel()
	const size, writes = 900_000, 60
	compactable(t) // keeps this load from the tests that share the other cluster
	r := newRig(t, compacted.cached)
	link := r.proxyNATS()
	r.sync("big")
	link.Refuse()
	fill := strings.Repeat("x", size)
	for i := range writes {
		r.kube.PutConfigMap(t, r.ns, "big", map[string]string{"fill": fill, "write": fmt.Sprint(i)})
	}
	var queued float64
	await(t, "the queue to fill", func() bool {
		before := queued
		queued = metric(t, r.bridge, "kubewake_queue_bytes")
		return queued > size && queued == before
	})
	if queued > size*writes/2 {
		t.Errorf("%.0f bytes are queued of %d written", queued, size*writes)
	}
	link.Heal()
	r.expect(slices.Repeat([]string{"modified big"}, writes)...)
	if r.api.count(isWatch) < 2 {
		t.Error("the API server never closed the slow watch")
	}
}

func metric(t *testing.T, bridge *testenv.Bridge, name string) (value float64) {
	t.Helper()
	_, body := testenv.Get(bridge.HTTP + "/metrics")
	_, rest, _ := strings.Cut(body, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		t.Fatalf("no metric %s in:\n%s", name, body)
	}
	return value
}

func TestOldServerIsWrittenOneMessageAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.startNATS(testenv.NATSOptions{Version: "v2.10.27"})
	r.sync(numbered(100)...)
	mentions(t, r.bridge.Log(), "one at a time")
}

func TestUnmanagedStreamIsAwaitedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.config = "nats: {stream: {manage: false}}"
	r.put("a")
	r.start().WaitLog(t, "manage")
	created, err := r.js.CreateStream(t.Context(), jetstream.StreamConfig{
		Name: r.streamName(), Subjects: []string{"k8s." + r.ns + ".>"}, Description: "the operator's",
	})
	testenv.Must(t, err)
	r.expect(resync("initial full", "snapshot a")...)
	equal(t, "the stream's settings", r.info().Config, created.CachedInfo().Config)
}

func TestManagedStreamKeepsSettingsOfOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	r.stop()
	config := r.info().Config
	config.Description, config.Metadata["team"] = "the operator's", "platform"
	_, err := r.js.UpdateStream(t.Context(), config)
	testenv.Must(t, err)
	r.config = "nats: {stream: {maxAge: 2h}}"
	r.start()
	r.expect()
	config = r.info().Config
	equal(t, "settings", []string{config.Description, config.Metadata["team"], config.MaxAge.String()}, []string{"the operator's", "platform", "2h0m0s"})
}
