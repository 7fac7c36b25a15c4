package subscribers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/consumer"
	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const hubPage = "docs/multi-cluster.md"

// hub is the set-up of docs/multi-cluster.md, made from that page's own text.
type hub struct {
	server, leaf *testenv.NATS
	link         *testenv.TCPProxy
	js           jetstream.JetStream
	dir          string
}

func startHub(t *testing.T, version string) *hub {
	configs, listen := blocks(t, hubPage, "text"), testenv.FreeAddr(t)
	h := &hub{link: testenv.StartTCPProxy(t, listen), dir: t.TempDir()}
	for _, place := range [][2]string{{configs[0], "0.0.0.0:7422"}, {configs[1], "hub.example.com:7422"}} {
		if !strings.Contains(place[0], place[1]) {
			t.Fatalf("the address to replace, %s, is not in:\n%s", place[1], place[0])
		}
	}
	local := strings.NewReplacer("0.0.0.0:7422", listen, "hub.example.com:7422", h.link.Addr)
	h.server = testenv.StartNATSWith(t, testenv.NATSOptions{Version: version, Config: local.Replace(configs[0])})
	h.leaf = testenv.StartNATSWith(t, testenv.NATSOptions{Version: version, Config: local.Replace(configs[1])})
	h.js = testenv.JetStream(t, h.server.Connect(t))

	testenv.Must(t, os.WriteFile(filepath.Join(h.dir, "archive.json"), []byte(blocks(t, hubPage, "json")[0]), 0o600))
	return h
}

// fleet runs a command that the page has.
func (h *hub) fleet(t *testing.T, line string) {
	t.Helper()
	if !strings.Contains(read(t, hubPage), "\nkubewake fleet "+line+"\n") {
		t.Fatalf("%s lacks `fleet %s`", hubPage, line)
	}
	if p, status := testenv.RunBridge(t, testenv.BridgeOptions{Args: strings.Fields("fleet " + line), NATS: h.server.URL()}); status != 0 {
		t.Fatalf("fleet %s: %s", line, p.Log())
	}
}

func (h *hub) mirror(t *testing.T, onChange func(consumer.Change[struct{}])) *consumer.Mirror[struct{}] {
	m := consumer.NewMirror(h.js, consumer.Selection{Stream: "FLEET", Sources: []string{"configmaps"}}, onChange)
	background(t, m.Run)
	return m
}

func waitUntilEqual(t *testing.T, m *consumer.Mirror[struct{}], ns string, sites ...*site) {
	t.Helper()
	want := state{}
	for _, s := range sites {
		s.configMaps(t, ns, want)
	}
	testenv.Eventually(t, "the mirror to equal the clusters", func() error {
		got := state{}
		for _, item := range m.List() {
			got[item.Key.Cluster+"/"+item.Key.Name] = item.Ref.UID + "/" + item.Ref.ResourceVersion
		}
		if err := differs(want, got); err != nil {
			return err
		}
		return m.Status().Err
	})
}

func identify(messages testenv.Messages, cluster string) (ids []string) {
	for _, m := range messages.Where(testenv.Sequenced) {
		if m.Tokens.Cluster == cluster {
			ids = append(ids, m.Source+" "+m.ID)
		}
	}
	return ids
}

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: app}]}}}}`

func TestHub(t *testing.T) {
	t.Parallel()
	h, ns, second := startHub(t, ""), kube.Namespace(t), testenv.StartKube(t)
	second.CreateNamespace(t, ns, nil)
	east := startSite(t, kube, h.server.URL(), "east", sources(ns, "configmaps", "deployments.apps"))
	west := startSite(t, second, h.leaf.URL(), "west", sources(ns, "configmaps", "deployments.apps"))
	for _, s := range []*site{east, west} {
		s.kube.PutConfigMap(t, ns, "same-name", nil)
		s.kube.PutConfigMap(t, ns, "ghost", nil)
		s.kube.Apply(t, ns, deployment)
		s.stream.Wait(t, 0, testenv.Named("web"))
	}
	h.fleet(t, "add east")
	h.fleet(t, "add west --domain west")
	output(t, natsCommand(t, h.server.URL(), h.dir, "nats stream add --config archive.json"))
	var removals sync.Map
	m := h.mirror(t, func(c consumer.Change[struct{}]) {
		if c.Action.Removes() {
			removals.Store(c.Item.Key.Cluster+"/"+c.Item.Key.Name, c.Action)
		}
	})
	waitUntilEqual(t, m, ns, east, west)

	t.Log("the link is cut and restored")
	h.link.Refuse()
	for i := range 30 {
		second.PutConfigMap(t, ns, fmt.Sprint("cut-", i%5), map[string]string{"i": fmt.Sprint(i)})
	}
	second.PutConfigMap(t, ns, "large", large("a"))
	second.DeleteConfigMap(t, ns, "cut-0")
	west.stream.Wait(t, 0, testenv.Is(event.TypeDeleted))
	kube.PutConfigMap(t, ns, "meanwhile", nil)
	fleet := testenv.ReadStream(t, h.js.Conn(), "FLEET")
	fleet.Wait(t, 0, testenv.Named("meanwhile"))
	if got := fleet.Messages(t).Where(testenv.Named("cut-0")); len(got) > 0 {
		t.Fatalf("the link is not cut: %v", got)
	}
	h.link.Heal()
	waitUntilEqual(t, m, ns, east, west)
	for _, s := range []*site{east, west} {
		testenv.Must(t, differs(identify(s.stream.Messages(t), s.cluster), identify(fleet.Messages(t), s.cluster)))
	}

	t.Log("an origin stream is recreated")
	west.loseStream(t, func() { second.DeleteConfigMap(t, ns, "ghost") })
	waitUntilEqual(t, m, ns, east, west)
	got := map[any]any{}
	removals.Range(func(key, action any) bool { got[key] = action; return true })
	testenv.Must(t, differs(map[any]any{"west/cut-0": consumer.Deleted, "west/ghost": consumer.Swept}, got))
	waitUntilEqual(t, h.mirror(t, func(c consumer.Change[struct{}]) {
		if c.Action != consumer.Added {
			t.Errorf("a new mirror saw %s %s", c.Action, c.Item.Key)
		}
	}), ns, east, west)

	t.Log("the archive has the deployments, and nothing else")
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	added := map[string]bool{}
	archive := consumer.Subscription{Selection: consumer.Selection{Stream: "ARCHIVE"}, Start: consumer.FromTime(time.Time{})}
	testenv.Must(t, consumer.Subscribe(ctx, h.js, archive, func(_ context.Context, e consumer.Event) error {
		if e.Type == event.TypeAdded {
			added[e.Key.String()] = true
		}
		if len(added) == 2 {
			cancel()
		}
		return nil
	}))
	testenv.Must(t, differs(map[string]bool{"east/deployments.apps/" + ns + "/web": true, "west/deployments.apps/" + ns + "/web": true}, added))
	stream, err := h.js.Stream(t.Context(), "ARCHIVE")
	testenv.Must(t, err)
	testenv.Must(t, differs(365*24*time.Hour, stream.CachedInfo().Config.MaxAge))
}

func TestHubRemedyOnAnOlderServer(t *testing.T) {
	t.Parallel()
	h, ns := startHub(t, "v2.12.15"), kube.Namespace(t)
	west := startSite(t, kube, h.leaf.URL(), "west", sources(ns, "configmaps"))
	for i := range 30 {
		kube.PutConfigMap(t, ns, fmt.Sprint("c", i%2), map[string]string{"i": fmt.Sprint(i)})
	}
	h.fleet(t, "add west --domain west")
	m := h.mirror(t, nil)
	waitUntilEqual(t, m, ns, west)

	west.loseStream(t, func() { kube.DeleteConfigMap(t, ns, "c0") })
	west.stream.Wait(t, 0, testenv.Is(event.TypeSnapshot))
	h.fleet(t, "repair west")
	waitUntilEqual(t, m, ns, west)
}
