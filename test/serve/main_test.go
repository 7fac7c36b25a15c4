// Package serve runs the real binary's `serve` against real servers and real clients.
package serve

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const streamName = "KUBEWAKE_test"

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// rig is a namespace, a NATS server and a bridge between them.
type rig struct {
	*testing.T
	kube   *testenv.Kube
	ns     string
	broker *testenv.NATS
	stream *testenv.Stream
	bridge *testenv.Bridge
	// kubeconfig is the bridge's.
	kubeconfig string
}

// newRig makes the test a parallel one.
func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, kube)
}

func rigOn(t *testing.T, kube *testenv.Kube) *rig {
	r := &rig{T: t, kube: kube, ns: kube.Namespace(t), broker: testenv.StartNATS(t), kubeconfig: kube.Kubeconfig(t)}
	r.stream = testenv.ReadStream(t, r.broker.Connect(t), streamName)
	return r
}

const (
	configMaps = "sources: [{resource: configmaps, namespaces: [NS]}]"
	asTable    = "Accept: application/json;as=Table;v=v1;g=meta.k8s.io"
	asMetadata = "Accept: application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
	// asMetadataList is asMetadata for a list.
	asMetadataList = "Accept: application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"
)

// path is that of the rig's ConfigMaps, with more after it.
func (r *rig) path(more string) string { return r.expand("/api/v1/namespaces/NS/configmaps") + more }

// expand puts the rig's namespace in place of NS.
func (r *rig) expand(text string) string { return strings.ReplaceAll(text, "NS", r.ns) }

// start runs the bridge until a number of feeds are watching. NS in the config stands for the namespace.
func (r *rig) start(config string, feeds int) {
	r.Helper()
	r.bridge = testenv.StartBridge(r, testenv.BridgeOptions{Config: "cluster: test\n" + r.expand(config), Kubeconfig: r.kubeconfig, NATS: r.broker.URL()})
	r.stream.Until(r, "the feeds watch", func(ms testenv.Messages) bool {
		return len(ms.Where(testenv.InState(event.StateWatching))) >= feeds
	})
}

// published waits until the stream has an object event with a version.
func (r *rig) published(version string) testenv.Message {
	r.Helper()
	return r.stream.Wait(r, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
}

// put writes a ConfigMap, waits until the stream has it, and returns its version.
func (r *rig) put(name, value string, labels ...string) string {
	r.Helper()
	version := r.kube.PutConfigMap(r, r.ns, name, map[string]string{"v": value}, labels...).ResourceVersion
	r.published(version)
	return version
}

// remove deletes a ConfigMap, and waits until the stream has that.
func (r *rig) remove(name string) {
	r.Helper()
	last := r.stream.Last(r)
	r.kube.DeleteConfigMap(r, r.ns, name)
	r.stream.Wait(r, last, testenv.Is(event.TypeDeleted), testenv.Named(name))
}

// resync has the bridge list again, and waits for that.
func (r *rig) resync(flags ...string) {
	r.Helper()
	exits(r.T, r.command(append([]string{"resync"}, flags...)...).Process, 0)
}

// purgeBefore does what retention would.
func (r *rig) purgeBefore(place uint64) {
	r.Helper()
	stream, err := testenv.JetStream(r, r.broker.Connect(r)).Stream(r.Context(), streamName)
	testenv.Must(r, err)
	testenv.Must(r, stream.Purge(r.Context(), jetstream.WithPurgeSequence(place)))
}

// command starts kubewake with the rig's NATS and no cluster to reach, as in r.command("serve", "--", "kubectl", …).
func (r *rig) command(args ...string) *testenv.Bridge {
	r.Helper()
	return testenv.StartBridge(r, testenv.BridgeOptions{Config: "cluster: test", NATS: r.broker.URL(), Args: args, Env: []string{"PATH=" + os.Getenv("PATH")}})
}

// api is a server of the Kubernetes API: the real one, or `kubewake serve`.
type api struct {
	t      *testing.T
	config *rest.Config
	http   *http.Client
	client kubernetes.Interface
}

func newAPI(t *testing.T, config *rest.Config) *api {
	t.Helper()
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := rest.HTTPClientFor(config)
	testenv.Must(t, err)
	return &api{t: t, config: config, http: client, client: kubernetes.NewForConfigOrDie(config)}
}

// served is a running `kubewake serve`.
type served struct {
	*api
	process *testenv.Bridge
	// kubeconfig is the path of the one that it wrote.
	kubeconfig string
}

// serve starts `kubewake serve` with further flags, and waits until it is ready.
func (r *rig) serve(flags ...string) *served {
	r.Helper()
	s := &served{kubeconfig: filepath.Join(r.TempDir(), "kubeconfig")}
	s.process = r.command(append([]string{"serve", "--listen", testenv.FreeAddr(r), "--write-kubeconfig", s.kubeconfig}, flags...)...)
	s.process.WaitLog(r, "serving the Kubernetes API")
	config, err := clientcmd.BuildConfigFromFlags("", s.kubeconfig)
	testenv.Must(r, err)
	s.api = newAPI(r.T, config)
	return s
}

// answer is a whole response.
type answer struct {
	code     int
	body     gjson.Result
	warnings string
	header   http.Header
}

// open sends a request. Headers are "key: value".
func (a *api) open(method, path, body string, headers ...string) *http.Response {
	a.t.Helper()
	host := a.config.Host
	if strings.HasPrefix(path, "/ui/") {
		host = strings.TrimSuffix(host, "/clusters/test")
	}
	request, err := http.NewRequestWithContext(a.t.Context(), method, host+path, strings.NewReader(body))
	testenv.Must(a.t, err)
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		request.Header.Set(key, value)
	}
	response, err := a.http.Do(request)
	testenv.Must(a.t, err)
	a.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (a *api) do(method, path, body string, headers ...string) answer {
	a.t.Helper()
	response := a.open(method, path, body, headers...)
	data, err := io.ReadAll(response.Body)
	testenv.Must(a.t, err)
	return answer{response.StatusCode, gjson.ParseBytes(data), strings.Join(response.Header.Values("Warning"), "\n"), response.Header}
}

func (a *api) get(path string, headers ...string) answer {
	a.t.Helper()
	return a.do(http.MethodGet, path, "", headers...)
}

// await waits until a gjson path in the answer to a get has some JSON.
func (a *api) await(path, field, want string) (last answer) {
	a.t.Helper()
	testenv.Eventually(a.t, path, func() error {
		last = a.get(path)
		if got := last.body.Get(field).Raw; got != want {
			return fmt.Errorf("%s is %s, want %s, in %.500s", field, got, want, last.body.Raw)
		}
		return nil
	})
	return last
}

// watcher is an open watch.
type watcher struct {
	t      *testing.T
	events chan gjson.Result
}

// watch takes a path whose query asks for a watch.
func (a *api) watch(path string, headers ...string) *watcher {
	a.t.Helper()
	response := a.open(http.MethodGet, path, "", headers...)
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		a.t.Fatalf("%s: %s: %s", path, response.Status, body)
	}
	w := &watcher{a.t, make(chan gjson.Result, 10_000)}
	go func() {
		defer close(w.events)
		for decoder := json.NewDecoder(response.Body); ; {
			var raw json.RawMessage
			if decoder.Decode(&raw) != nil {
				return
			}
			w.events <- gjson.ParseBytes(raw)
		}
	}()
	return w
}

// next returns the next event, or one that does not exist at the watch's end.
func (w *watcher) next() gjson.Result {
	w.t.Helper()
	select {
	case e := <-w.events:
		return e
	case <-time.After(testenv.Patience / 4):
		w.t.Fatal("no event came, and the watch did not end")
		return gjson.Result{}
	}
}

// expect checks the next events, each as "ADDED name", "BOOKMARK", "ERROR 410" or "END". It returns the last one's version.
func (w *watcher) expect(want ...string) (version string) {
	w.t.Helper()
	for i, wanted := range want {
		e, got := w.next(), "END"
		if e.Exists() {
			got = strings.TrimSpace(e.Get("type").Str + " " + e.Get("object.metadata.name").Str + e.Get("object.code").Raw)
		}
		if got != wanted {
			w.t.Fatalf("event %d of %q is %q: %.500s", i+1, want, got, e.Raw)
		}
		version = e.Get("object.metadata.resourceVersion").Str
	}
	return version
}

func exits(t *testing.T, p *testenv.Process, status int) *testenv.Process {
	t.Helper()
	if got := p.Wait(t); got != status {
		t.Fatalf("exit status %d, want %d:\n%s", got, status, p.Log())
	}
	return p
}

func differs[T any](want, got T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("-want +got:\n%.4000s", diff)
	}
	return nil
}

func (a answer) version() string { return a.body.Get("metadata.resourceVersion").Str }

// is checks an answer's code, and that its body has some texts.
func (a answer) is(t *testing.T, code int, parts ...string) answer {
	t.Helper()
	if a.code != code {
		t.Errorf("status %d, want %d: %.1000s", a.code, code, a.body.Raw)
	}
	contains(t, a.body.Raw, parts...)
	return a
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.2000s", part, text)
		}
	}
}
