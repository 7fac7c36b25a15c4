package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// rig is a bridge that follows the ConfigMaps of one namespace through a proxy.
// Its fields may be changed before start.
type rig struct {
	t    *testing.T
	kube *testenv.Kube
	ns   string
	api  *api
	// config is YAML for the top level, and source for inside the source's braces.
	config, source string
	kubeconfig     string
	broker         *testenv.NATS
	natsURL        string

	bridge *testenv.Bridge
	js     jetstream.JetStream
	stream *testenv.Stream
	seen   uint64 // the last message that expect has judged
	lost   uint64 // the last message of a history that has holes
	writes int
}

func newRig(t *testing.T, kube *testenv.Kube) *rig {
	t.Helper()
	r := &rig{t: t, kube: kube, ns: kube.Namespace(t), api: newAPI(t, kube)}
	r.kubeconfig = r.api.Kubeconfig(t)
	return r
}

// The namespace names the cluster too, so that tests that share an API server have Leases of their own.
func (r *rig) streamName() string { return "KUBEWAKE_" + r.ns }

func (r *rig) configText() string {
	return fmt.Sprintf("cluster: %s\nsources:\n  - {resource: configmaps, namespaces: [%[1]s], %s}\n%s", r.ns, r.source, r.config)
}

// useNATS makes the test read from url, which is also the bridge's unless natsURL is changed.
func (r *rig) useNATS(url string) {
	r.t.Helper()
	conn := testenv.Connect(r.t, url)
	r.natsURL, r.js, r.stream = url, testenv.JetStream(r.t, conn), testenv.ReadStream(r.t, conn, r.streamName())
}

func (r *rig) startNATS(options testenv.NATSOptions) {
	r.t.Helper()
	r.broker = testenv.StartNATSWith(r.t, options)
	r.useNATS(r.broker.URL())
}

// proxyNATS puts a proxy between the bridge and a new NATS server.
func (r *rig) proxyNATS() *testenv.TCPProxy {
	r.t.Helper()
	r.startNATS(testenv.NATSOptions{})
	proxy := testenv.StartTCPProxy(r.t, r.broker.Addr)
	r.natsURL = "nats://" + proxy.Addr
	return proxy
}

// start starts a bridge, beside any that runs already.
func (r *rig) start(args ...string) *testenv.Bridge {
	r.t.Helper()
	if r.natsURL == "" {
		r.startNATS(testenv.NATSOptions{})
	}
	r.bridge = testenv.StartBridge(r.t, testenv.BridgeOptions{Config: r.configText(), Args: args, Kubeconfig: r.kubeconfig, NATS: r.natsURL})
	return r.bridge
}

// sync creates the named objects, starts the bridge and expects the first resync.
func (r *rig) sync(names ...string) {
	r.t.Helper()
	r.put(names...)
	r.start()
	r.expect(resync("initial full", snapshots(names...)...)...)
}

func (r *rig) stop() {
	r.t.Helper()
	if status := r.bridge.Stop(r.t); status != 0 {
		r.t.Fatalf("exit status %d after SIGTERM, want 0", status)
	}
}

// put creates or changes objects, with the label tier=web.
func (r *rig) put(names ...string) (last *corev1.ConfigMap) {
	r.t.Helper()
	for _, name := range names {
		r.writes++
		last = r.kube.PutConfigMap(r.t, r.ns, name, map[string]string{"write": strconv.Itoa(r.writes)}, "tier=web")
	}
	return last
}

func (r *rig) delete(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.kube.DeleteConfigMap(r.t, r.ns, name)
	}
}

// wait returns the first matching message that expect has not judged.
func (r *rig) wait(matches ...testenv.Match) testenv.Message {
	r.t.Helper()
	return r.stream.Wait(r.t, r.seen, matches...)
}

func (r *rig) unjudged(all testenv.Messages) testenv.Messages {
	return all.After(r.seen).Where(testenv.Sequenced, testenv.From("configmaps"))
}

// expect waits for exactly these events and markers, proves that nothing follows them, and returns them.
func (r *rig) expect(want ...string) testenv.Messages {
	r.t.Helper()
	var got testenv.Messages
	r.stream.Until(r.t, fmt.Sprintf("%d events", len(want)), func(all testenv.Messages) bool {
		got = r.unjudged(all)
		return len(got) >= len(want) || !slices.Equal(got.Strings(), want[:len(got)])
	})
	if slices.Equal(got.Strings(), want) {
		got = r.fence()
	}
	if diff := cmp.Diff(want, got.Strings()); diff != "" {
		r.t.Fatalf("events (-want +got):\n%s", diff)
	}
	return got
}

// fence sends an object through the feed and returns what came before it. Then the
// stream must be consistent in itself and with the cluster.
func (r *rig) fence() testenv.Messages {
	r.t.Helper()
	r.put("fence")
	r.wait(testenv.Named("fence"))
	r.delete("fence")
	last := r.wait(testenv.Named("fence"), testenv.Is(event.TypeDeleted))
	all := r.stream.Messages(r.t)
	got := r.unjudged(all).Where(func(m testenv.Message) bool { return m.Seq < last.Seq && m.Object.Ref.Name != "fence" })
	r.seen = last.Seq
	checkHistory(r.t, all.After(r.lost))
	r.checkAgainstCluster(last)
	return got
}

func (r *rig) checkAgainstCluster(m testenv.Message) {
	r.t.Helper()
	var options metav1.ListOptions
	if strings.Contains(r.source, "tier=web") {
		options.LabelSelector = "tier=web"
	}
	list, err := r.kube.Client.CoreV1().ConfigMaps(r.ns).List(r.t.Context(), options)
	testenv.Must(r.t, err)
	live := map[string]string{}
	for _, item := range list.Items {
		live[item.Name] = string(item.UID) + "/" + r.api.shown(item.ResourceVersion)
	}
	if got, want := summaryOf(m), summarise(live); got != want {
		r.t.Fatalf("%s has count and digest %s, the cluster %s", m, got, want)
	}
}

// resync returns the lines of a resync that has a gap.
func resync(reasonAndMode string, events ...string) []string {
	return slices.Concat([]string{"begin " + reasonAndMode}, events, []string{"end " + reasonAndMode + " gap"})
}

func snapshots(names ...string) []string {
	return prefixed("snapshot ", slices.Sorted(slices.Values(names)))
}

func prefixed(prefix string, names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, prefix+name)
	}
	return lines
}

// numbered returns n names in order. 40 take more than one page.
func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("o%03d", i))
	}
	return names
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
