package serve

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

// warns waits until the answer to a get has a warning, or with "" none.
func (a *api) warns(path, text string) {
	a.t.Helper()
	testenv.Eventually(a.t, "a warning", func() error {
		if got := a.get(path).warnings; !strings.Contains(got, text) || text == "" && got != "" {
			return fmt.Errorf("the warnings of %s are %q, want %q", path, got, text)
		}
		return nil
	})
}

func TestWhatIsLeftOutIsSaid(t *testing.T) {
	r := newRig(t)
	kube.Apply(t, r.ns, r.expand(shop)+"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}")
	r.start(`sources:
  - {resource: configmaps, namespaces: [NS]}
  - {resource: secrets, namespaces: [NS]}
  - {resource: services, namespaces: [NS], filter: "object.metadata.name != 'line\\nbreak'"}
  - {name: names, resource: pods, namespaces: [NS], metadataOnly: true}
  - {name: web, resource: pods, namespaces: [NS], labelSelector: app=web}`, 5)
	s, in := r.serve(), r.expand("/api/v1/namespaces/NS/")
	s.warns(in+"configmaps", "")
	s.warns("/api/v1/configmaps", "only the namespaces "+r.ns)
	s.warns(in+"services", "only objects that pass")
	s.warns(in+"services/absent", "only objects that pass")
	s.warns(in+"secrets", "cut by redaction")
	contains(t, s.open(http.MethodGet, in+"secrets?watch=1", "").Header.Get("Warning"), "cut by redaction")
	if secret := s.get(in+"secrets/login").is(t, http.StatusOK, "password").body.Raw; strings.Contains(secret, "aHVudGVyMg") {
		t.Errorf("the Secret has its value: %s", secret)
	}
	s.get("/api/v1/namespaces/default/configmaps").is(t, http.StatusForbidden, "no source of the bridge covers it")
	s.get("/api/v1/nodes").is(t, http.StatusNotFound, "the bridge needs a source")

	t.Log("where sources overlap, each object is from the one that cuts least")
	const nodes = "items.#.[metadata.name,spec.nodeName]"
	contains(t, s.await(in+"pods", nodes, `[["db-1"],["web-1","n1"]]`).warnings, "cut by metadataOnly in the source names")
	cluster := newAPI(t, kube.Config())
	cluster.do(http.MethodPatch, in+"pods/web-1", `{"metadata":{"labels":{"app":"old"}}}`, "Content-Type: application/merge-patch+json")
	s.await(in+"pods", nodes, `[["db-1"],["web-1"]]`)
	cluster.do(http.MethodDelete, in+"pods/web-1?gracePeriodSeconds=0", "")
	s.await(in+"pods", nodes, `[["db-1"]]`)
}

func TestWhatMayBeOutOfDateIsSaid(t *testing.T) {
	r := newRig(t)
	proxy := kube.StartProxy(t, nil)
	r.kubeconfig = proxy.Kubeconfig(t)
	r.start(configMaps, 1)
	r.put("a", "1")
	s := r.serve()
	s.warns(r.path("/a"), "")

	proxy.SetHook(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		testenv.WriteStatus(w, http.StatusForbidden, "Forbidden", "not\r\nX-Injected: today")
	})
	proxy.Cut()
	s.warns(r.path("/a"), "is failing")
	testenv.Must(t, differs("", s.get(r.path("/a")).is(t, http.StatusOK).header.Get("X-Injected")))
	proxy.SetHook(nil)
	s.warns(r.path("/a"), "")

	w := s.watch(r.watchFrom(s.get(r.path("")).version()))
	r.broker.Kill()
	s.warns(r.path("/a"), "the connection to NATS is down")
	r.broker.Start(t)
	version := r.put("b", "1")
	s.await(r.path("/b"), "metadata.resourceVersion", `"`+version+`"`)
	// A watch goes on, or ends so that its client resumes.
	if e := w.next(); e.Get("type").Str == "BOOKMARK" {
		w = s.watch(r.watchFrom(e.Get("object.metadata.resourceVersion").Str))
		w.expect("ADDED b")
	} else {
		contains(t, e.Raw, "ADDED", version)
	}

	r.bridge.Stop(t)
	s.warns(r.path("/a"), "the bridge is stopped")
	t.Log("the stream has lost an object")
	stream, err := testenv.JetStream(t, r.broker.Connect(t)).Stream(t.Context(), streamName)
	testenv.Must(t, err)
	testenv.Must(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("*.*.*.*.a")))
	r.serve().warns(r.path(""), "incomplete")
}
