package shaping

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const appliedPath = `object.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration`

func TestProjection(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var whole atomic.Int32 // requests for pods that ask for more than metadata
	r.options.Kubeconfig = kube.StartProxy(t, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.URL.Query().Get("labelSelector") == "app=meta" && !strings.Contains(request.Header.Get("Accept"), "as=PartialObjectMetadata") {
			whole.Add(1)
		}
		next.ServeHTTP(w, request)
	}).Kubeconfig(t)
	pod := func(name string) {
		// Sent as text, since a client that decodes it would round the large number.
		create := kube.Client.CoreV1().RESTClient().Post().Namespace(r.ns).Resource("pods").Param("fieldManager", "test")
		testenv.Must(t, create.SetHeader("Content-Type", "application/yaml").Body([]byte(`
apiVersion: v1
kind: Pod
metadata:
  name: `+name+`
  labels: {app: meta}
  annotations: {example.com/x: x, other: o, kubectl.kubernetes.io/last-applied-configuration: applied}
spec:
  terminationGracePeriodSeconds: 9007199254740993
  containers: [{name: a, image: "a:1", env: [{name: E, value: v}]}, {name: b, image: "b:2"}]`)).Do(t.Context()).Error())
	}
	want := map[string]map[string]string{
		"pods": {"object.metadata.managedFields": "", appliedPath: "", "object.spec.terminationGracePeriodSeconds": "9007199254740993"},
		"all":  {"object.metadata.managedFields.0.manager": `"test"`, appliedPath: `"applied"`},
		"keep": {
			"object.spec": `{"containers":[{"image":"a:1"},{"image":"b:2"}]}`, "object.status": "",
			"object.metadata.@keys": `["name","namespace","uid","resourceVersion","annotations"]`, "object.metadata.annotations": `{"example.com/x":"x"}`,
		},
		"drop": {"object.status": "", "object.spec.containers.0.env": `[{"name":"E"}]`, "object.metadata.namespace": `"` + r.ns + `"`},
		"meta": {"object.@keys": `["apiVersion","kind","metadata"]`, "object.metadata.labels.app": `"meta"`, appliedPath: ""},
	}
	pod("listed")
	r.start(len(want),
		`resource: po, namespaces: $NS`,
		`resource: Pod, namespaces: $NS, name: all, managedFields: true, lastApplied: true`,
		`resource: v1/pods, namespaces: $NS, name: keep, keep: ['spec.containers[*].image', 'metadata.annotations["example.com/x"]']`,
		`resource: pods, namespaces: $NS, name: drop, drop: [status, 'spec.containers[*].env[*].value', metadata.namespace]`,
		`resource: pods, namespaces: $NS, name: meta, metadataOnly: true, labelSelector: app=meta`)
	pod("watched")
	for source, fields := range want {
		fields["object.apiVersion"], fields["object.kind"], fields["ref.kind"] = `"v1"`, `"Pod"`, `"Pod"`
		got := r.expect(0, source, "begin initial full, snapshot listed, end initial full gap, added watched")
		wantJSON(t, got[1], fields)
		wantJSON(t, got[3], fields)
	}
	if n := whole.Load(); n > 0 {
		t.Errorf("metadataOnly made %d requests for whole objects", n)
	}
}

func TestFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	mark := r.start(1, `resource: cm, namespaces: $NS, drop: data, filter: 'int(object.data.v) > 5'`)
	r.put("a", "1")
	r.put("a", "6")
	r.put("a", "7")
	r.put("a", "2")
	kube.DeleteConfigMap(t, r.ns, "a")
	kube.PutConfigMap(t, r.ns, "lacks-the-field", nil)
	r.put("b", "not-a-number")
	kube.DeleteConfigMap(t, r.ns, "b")
	r.expect(mark, "configmaps", "added a, modified a, released a filter, added b, deleted b")

	r.bridge.WaitLog(t, "a value cannot be converted")
	r.waitForMetric(`kubewake_filter_errors_total{source="configmaps"} 2`)
	if strings.Contains(r.bridge.Log(), "not-a-number") {
		t.Error("the log quotes the object")
	}
}

func TestPreviousSurvivesARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("a", "1")
	mark := r.start(1, `resource: configmaps, namespaces: $NS, previous: true, keep: data`)
	r.put("a", "2")
	r.expect(mark, "configmaps", "modified a")
	r.bridge.Kill()
	r.put("a", "3")
	r.put("a", "4")
	r.bridge = r.bridge.Again(t)
	for i, m := range r.expect(mark, "configmaps", "modified a, modified a, modified a") {
		wantJSON(t, m, map[string]string{"previous.data.v": fmt.Sprintf(`"%d"`, i+1), "object.data.v": fmt.Sprintf(`"%d"`, i+2)})
	}
}

// This test restarts the API server, so it runs alone.
func TestStatusUpdatesPublishNothing(t *testing.T) {
	r := newRig(t)
	widgets, source := r.widgets()
	r.putWidget("w", "spec: {size: 1}")
	mark := r.start(1, `resource: widgets.$NS.example.com, namespaces: $NS, keep: [spec], skipUnchanged: true`)
	updates := 0
	update := func(times int) {
		for range times {
			updates++
			r.patch(widgets, r.ns, "w", fmt.Sprintf(`{"status":{"n":%d}}`, updates))
		}
	}
	// A feed keeps its order, so a new widget that comes first shows that nothing came before it.
	fence := func(name, want string) {
		t.Helper()
		r.putWidget(name, "")
		got := r.expect(mark, source, want+"added "+name)
		mark = got[len(got)-1].Seq
	}
	update(1000)
	fence("after-updates", "")

	update(1)
	r.bridge = r.bridge.Again(t)
	update(1)
	fence("after-restart", "")

	// The API server's discovery is incomplete as it starts. One bridge starts just before it, and one runs through.
	through := newRig(t)
	through.start(1, `resource: "*.`+widgets.Group+`"`)
	r.bridge.Stop(t)
	update(2)
	kube.Kill()
	r.bridge = r.bridge.Again(t)
	kube.Start(t)
	r.stream.Wait(t, mark, testenv.Is(event.TypeResyncEnd))
	fence("after-410", "begin expired diff, end expired diff gap, ")

	r.patch(widgets, r.ns, "w", `{"spec":{"size":2}}`)
	r.expect(mark, source, "modified w")
	through.stream.Wait(t, 0, testenv.Named("after-410"))
	if got := through.stream.Messages(t).Where(testenv.Is(event.TypeReleased, event.TypeDeleted)); len(got) > 0 {
		t.Errorf("the bridge that ran through has %v", got.Strings())
	}
}

func TestSecretValuesStayOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	secrets := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	values := []string{"first-password", "second-password"}
	put := func(value string) {
		kube.Apply(t, r.ns, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: s, annotations: {kubectl.kubernetes.io/last-applied-configuration: %[1]s}}
stringData: {key: %[1]s}`, value))
	}
	put(values[0])
	const secret = `resource: secrets, namespaces: $NS, lastApplied: true, `
	mark := r.start(6,
		secret+`previous: true, managedFields: true`,
		secret+`name: keep, keep: [data.key, stringData, metadata.annotations]`,
		secret+`name: meta, metadataOnly: true`,
		secret+`name: hash, skipUnchanged: true`,
		secret+`name: filter, filter: 'object.data.key != "" || timestamp(object.data.key) == timestamp(0)'`,
		`resource: configmaps, namespaces: $NS`)
	put(values[1])
	r.patch(secrets, r.ns, "s", `{"metadata":{"labels":{"a":"b"}}}`)
	for _, source := range []string{"keep", "meta", "filter", "secrets"} {
		r.expect(mark, source, "modified s, modified s")
	}
	wantJSON(t, r.expect(mark, "secrets", "modified s, modified s")[0], map[string]string{"object.data": `{"key":""}`, "previous.data": `{"key":""}`})
	// Had the value gone into the hash, its change would have been an event.
	wantJSON(t, r.expect(mark, "hash", "modified s")[0], map[string]string{"object.metadata.labels.a": `"b"`})
	r.bridge.WaitLog(t, "the filter failed")

	mark = r.reload(`resource: "*.core", namespaces: $NS`)
	r.expect(mark, "secrets", "begin closed full, released s closed, end closed full gap")
	r.stream.Wait(t, mark, testenv.From("serviceaccounts"), testenv.InState(event.StateWatching))
	wantNoValue(t, r.stream.Messages(t), r.bridge.Log(), values...)
}

func TestSecretDataCanBeTakenBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kube.Apply(t, r.ns, "apiVersion: v1\nkind: Secret\nmetadata: {name: s, labels: {a: b}}\nstringData: {key: a-password}")
	const secret = `resource: secrets, namespaces: $NS, `
	r.start(3, secret+`secretData: true`, secret+`secretData: true, name: narrowed`, secret+`secretData: true, name: removed`)
	wantJSON(t, r.stream.Wait(t, 0, testenv.Named("s")), map[string]string{"object.data.key": `"YS1wYXNzd29yZA=="`})

	mark := r.reload(secret+`previous: true`, secret+`name: narrowed, labelSelector: a=c`)
	r.expect(mark, "secrets", "begin config full, snapshot s, end config full gap")
	r.expect(mark, "narrowed", "begin config full, released s config inferred, end config full gap")
	r.expect(mark, "removed", "begin closed full, released s closed, end closed full gap")
	wantNoValue(t, r.stream.Messages(t).After(mark), r.bridge.Log(), "a-password")
}

func wantNoValue(t *testing.T, messages testenv.Messages, log string, values ...string) {
	t.Helper()
	texts := []string{log}
	for _, m := range messages {
		texts = append(texts, fmt.Sprint(m.Header, string(m.Body)))
	}
	for _, value := range values {
		for _, text := range texts {
			if strings.Contains(text, value) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s is in %s", value, text)
			}
		}
	}
}
