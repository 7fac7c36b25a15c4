package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// embeddedStream connects to a bridge's own NATS server.
func embeddedStream(t *testing.T, bridge *testenv.Bridge) *testenv.Stream {
	t.Helper()
	bridge.WaitReady(t)
	return testenv.ReadStream(t, testenv.Connect(t, bridge.NATS), "KUBEWAKE_local")
}

func TestRunWithNoFileOnTheEmbeddedServer(t *testing.T) {
	t.Parallel()
	ns := calm.Namespace(t)
	calm.Apply(t, ns, pod("web")+`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app}]}}`)
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"run", "pods", "deployments.apps"}, Kubeconfig: calm.Kubeconfig(t)})
	stream := embeddedStream(t, bridge)
	for _, source := range []string{"pods", "deployments_apps"} {
		stream.Wait(t, 0, func(m testenv.Message) bool { return m.Tokens.String() == "k8s.local."+source+"."+ns+".web" })
		stream.Wait(t, 0, testenv.From(source), testenv.InState(event.StateWatching))
	}
	before := stream.Last(t)
	equal(t, "exit status", bridge.Stop(t), 0)
	if _, err := os.Stat(filepath.Join(filepath.Dir(bridge.ConfigPath), "data", "jetstream")); err != nil {
		t.Errorf("the embedded server's store: %v", err)
	}

	calm.Apply(t, ns, pod("missed"))
	stream = embeddedStream(t, bridge.Again(t))
	equal(t, "the missed event", stream.Wait(t, before, testenv.Named("missed")).String(), "added missed")
	equal(t, "resyncs after the restart", stream.Messages(t).After(before).Where(testenv.Is(event.TypeResyncBegin)).Strings(), nil)
}

func TestShippedConfigRuns(t *testing.T) {
	t.Parallel()
	shipped, err := os.ReadFile(filepath.Join(testenv.Root(t), "config.yaml"))
	testenv.Must(t, err)
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Config: string(shipped), Kubeconfig: calm.Kubeconfig(t)})
	embeddedStream(t, bridge).Wait(t, 0, testenv.Is(event.TypeResyncEnd))
	equal(t, "exit status", bridge.Stop(t), 0)
}

func TestSIGTERMUnderLoadSavesTheFeed(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync()
	load := r.newLoad()
	load.until(r.published(20))
	r.stop()
	all := r.stream.Messages(t)
	feed := all.Where(testenv.From("configmaps"))
	equal(t, "the feed's last message", feed[len(feed)-1].Type, event.TypeCheckpoint)
	equal(t, "the writer says that it stopped", all[len(all)-1].Heartbeat.Stopped, true)
	r.start()
	load.expect()
}

func TestBadConfigExits2BeforeWriting(t *testing.T) {
	t.Parallel()
	broker, kubeconfig := testenv.StartNATS(t), calm.Kubeconfig(t)
	js := testenv.JetStream(t, broker.Connect(t))
	type bad struct {
		config string
		words  []string
	}
	each(t, map[string]bad{
		"unknown key":           {"sources: [{resource: pods, labelSelecter: a=b}]", []string{"labelSelecter", "labelSelector"}},
		"wrong type":            {"maxFeeds: many\nsources: [{resource: pods}]", []string{"maxFeeds", "number"}},
		"duration with no unit": {"nats: {stream: {maxAge: 24}}\nsources: [{resource: pods}]", []string{"maxAge", "24h"}},
		"bad label selector":    {"sources: [{resource: pods, labelSelector: 'a in b'}]", []string{"labelSelector"}},
		"bad field selector":    {"sources: [{resource: pods, fieldSelector: nonsense}]", []string{"fieldSelector"}},
		"one name twice":        {"sources: [{name: twin, resource: pods}, {name: twin, resource: secrets}]", []string{"twin", "name"}},
		"one resource twice":    {"sources: [{resource: pods}, {resource: po}]", []string{"pods", "name"}},
	}, func(t *testing.T, c bad) {
		bridge, status := testenv.RunBridge(t, testenv.BridgeOptions{Config: "cluster: bad\n" + c.config, Kubeconfig: kubeconfig, NATS: broker.URL()})
		equal(t, "exit status", status, 2)
		mentions(t, bridge.Stderr(), c.words...)
		account, err := js.AccountInfo(t.Context())
		testenv.Must(t, err)
		equal(t, "streams", account.Streams, 0)
	})
}

func TestUnreachableServersAreRetriedQuietly(t *testing.T) {
	t.Parallel()
	each(t, map[string]func(*rig) *testenv.TCPProxy{
		"NATS": (*rig).proxyNATS,
		"API server": func(r *rig) *testenv.TCPProxy {
			link := testenv.StartTCPProxy(r.t, r.api.Addr)
			r.kubeconfig = r.kube.KubeconfigFor(r.t, link.Addr, r.kube.AdminToken)
			return link
		},
	}, func(t *testing.T, connect func(*rig) *testenv.TCPProxy) {
		r := newRig(t, calm)
		link := connect(r)
		outage := func(logged int) {
			t.Helper()
			tries := link.Connections()
			await(t, "retries", func() bool { return link.Connections() >= tries+5 })
			log := r.bridge.Log()[logged:]
			// One line each may come from the connection, from discovery and from the feed.
			if n := strings.Count(log, "level=WARN") + strings.Count(log, "level=ERROR"); n < 1 || n > 3 {
				t.Errorf("%d warnings for one outage:\n%s", n, log)
			}
			link.Heal()
		}
		link.Refuse()
		r.put("a")
		r.start()
		outage(0)
		r.expect(resync("initial full", "snapshot a")...)

		logged := len(r.bridge.Log())
		link.Refuse()
		r.put("a")
		outage(logged)
		r.expect("modified a")

		link.Refuse()
		r.stop()
	})
}
