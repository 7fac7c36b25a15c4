package shaping

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// patchAs applies a strategic merge patch under a manager's name, and returns the event that follows.
func (r *rig) patchAs(manager string, resource schema.GroupVersionResource, name, patch string, subresource ...string) testenv.Message {
	r.t.Helper()
	mark, kind := r.stream.Last(r.t), types.StrategicMergePatchType
	if len(subresource) > 0 {
		kind = types.MergePatchType
	}
	_, err := kube.Dynamic.Resource(resource).Namespace(r.ns).Patch(r.t.Context(), name, kind, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresource...)
	testenv.Must(r.t, err)
	return r.stream.Wait(r.t, mark, testenv.Is(event.TypeModified), testenv.Named(name))
}

func TestChangesNameTheFieldAndItsManager(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	mark := r.start(2, "resource: deployments, namespaces: [$NS], changes: true", "resource: services, namespaces: [$NS], changes: true")
	kube.Apply(t, r.ns, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1.4", env: [{name: A, value: a}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {selector: {app: web}, ports: [{port: 80}]}
`)
	wantJSON(t, r.stream.Wait(t, mark, testenv.Named("web")), map[string]string{"managers": `["testenv"]`, "changes": "", "object.metadata.managedFields": ""})
	r.stream.Wait(t, mark, testenv.Named("front"))

	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	services := schema.GroupVersionResource{Version: "v1", Resource: "services"}
	container := func(fields string) string {
		return `{"spec":{"template":{"spec":{"containers":[{"name":"web",` + fields + `}]}}}}`
	}
	want := func(m testenv.Message, changes, managers string) {
		t.Helper()
		wantJSON(t, m, map[string]string{"changes": changes, "managers": managers, "previous": "", "changesOmitted": ""})
	}
	want(r.patchAs("kubectl-set", deployments, "web", container(`"image":"web:1.5"`)),
		`[{"path":"spec.template.spec.containers[web].image","from":"web:1.4","to":"web:1.5","manager":"kubectl-set"}]`, `["kubectl-set"]`)
	want(r.patchAs("kubectl-label", deployments, "web", `{"metadata":{"labels":{"tier":"front"}}}`),
		`[{"path":"metadata.labels.tier","to":"front","manager":"kubectl-label"}]`, `["kubectl-label"]`)
	want(r.patchAs("scaler", deployments, "web", `{"spec":{"replicas":3}}`, "scale"),
		`[{"path":"spec.replicas","from":1,"to":3,"manager":"scaler"}]`, `["scaler"]`)
	want(r.patchAs("remover", deployments, "web", `{"metadata":{"labels":{"tier":null}}}`),
		`[{"path":"metadata.labels.tier","from":"front"}]`, "")
	want(r.patchAs("patcher", deployments, "web", container(`"env":[{"name":"B","value":"b"}]`)),
		`[{"path":"spec.template.spec.containers[web].env","from":[{"name":"A","value":"a"}],"to":[{"name":"B","value":"b"},{"name":"A","value":"a"}],"manager":"patcher"}]`, `["patcher"]`)
	want(r.patchAs("switcher", services, "front", `{"spec":{"selector":{"app":"other"}}}`),
		`[{"path":"spec.selector.app","from":"web","to":"other","manager":"switcher"}]`, `["switcher"]`)
	want(r.patchAs("porter", services, "front", `{"spec":{"ports":[{"port":80,"targetPort":8080}]}}`),
		`[{"path":"spec.ports[0].targetPort","from":80,"to":8080,"manager":"porter"}]`, `["porter"]`)
}

func TestNoManagerIsNamedForWhatTheServerWrites(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const agent = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {serviceAccountName: %s, containers: [{name: a, image: "a:%d"}]}}}}`
	daemonSets := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "daemonsets"}
	secrets, services := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, schema.GroupVersionResource{Version: "v1", Resource: "services"}
	for resource, text := range map[schema.GroupVersionResource]string{
		daemonSets: fmt.Sprintf(agent, "one", 1),
		secrets:    "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: one}}",
		services:   "{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: NodePort, ports: [{port: 80}]}}",
	} {
		object := new(unstructured.Unstructured)
		testenv.Must(t, yaml.Unmarshal([]byte(text), &object.Object))
		_, err := kube.Dynamic.Resource(resource).Namespace(r.ns).Create(t.Context(), object, metav1.CreateOptions{FieldManager: "creator"})
		testenv.Must(t, err)
	}
	r.start(3, "resource: daemonsets, namespaces: [$NS], changes: true", "resource: secrets, namespaces: [$NS], changes: true, secretData: true",
		"resource: services, namespaces: [$NS], changes: true")
	apply := func(text string) testenv.Message {
		version := kube.Apply(t, r.ns, text)[0].GetResourceVersion()
		return r.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })
	}

	wantJSON(t, r.patchAs("kubectl-set", daemonSets, "agent", `{"spec":{"template":{"spec":{"containers":[{"name":"a","image":"a:2"}]}}}}`),
		map[string]string{"changes.#": "2", "managers": `["kubectl-set"]`})
	wantJSON(t, apply(fmt.Sprintf(agent, "two", 2)), map[string]string{"changes.#": "3", "managers": `["testenv"]`})
	wantJSON(t, apply("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: two}}"), map[string]string{"changes.#": "1", "managers": ""})

	// The port's owner stays in managedFields while the server takes the port away, and allocates another.
	r.patchAs("pinner", services, "front", `{"spec":{"ports":[{"port":80,"nodePort":30017}]}}`)
	r.patchAs("closer", services, "front", `{"spec":{"type":"ClusterIP"}}`)
	wantJSON(t, r.patchAs("opener", services, "front", `{"spec":{"type":"NodePort"}}`), map[string]string{"managers": `["opener"]`})
}

func TestChangesShowNothingThatIsDroppedOrRedacted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put("map", "hidden-1")
	kube.Apply(t, r.ns, "{apiVersion: v1, kind: Secret, metadata: {name: secret}, data: {password: aGlkZGVuLTE=}}")
	r.start(2, "resource: configmaps, namespaces: [$NS], changes: true, drop: [data.v]", "resource: secrets, namespaces: [$NS], changes: true")
	secrets, maps := schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

	wantJSON(t, r.patchAs("m", maps, "map", `{"data":{"v":"hidden-2"}}`), map[string]string{"changes": "[]", "managers": ""})
	wantJSON(t, r.patchAs("m", secrets, "secret", `{"stringData":{"password":"hidden-2"}}`), map[string]string{"changes": "[]"})
	wantJSON(t, r.patchAs("m", secrets, "secret", `{"metadata":{"annotations":{"copy":"hidden-2"}}}`), map[string]string{"changes.#.path": `["metadata.annotations.copy"]`})

	keys := []string{`"a":"` + strings.Repeat("x", 5000) + `"`}
	for i := range 149 {
		keys = append(keys, fmt.Sprintf(`"k%d":"1"`, i))
	}
	wantJSON(t, r.patchAs("m", maps, "map", `{"data":{`+strings.Join(keys, ",")+`}}`),
		map[string]string{"changes.#": "100", "changesOmitted": "50", "changes.0.cut": "true", "changes.1.cut": ""})
	for _, m := range r.stream.Messages(t) {
		if body := string(m.Body); strings.Contains(body, "hidden-") || strings.Contains(body, "aGlkZGVu") {
			t.Errorf("%s shows a hidden value: %s", m, body)
		}
	}
}

func TestChangesSwitchWithNoResyncAndAreCaughtUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const plain, objects, rounds = "resource: configmaps, namespaces: [$NS]", 20, 4
	putAll := func(round int) {
		for i := range objects {
			r.put(fmt.Sprint("o", i), fmt.Sprint(i, "-", round))
		}
	}
	putAll(0)
	synced := r.start(1, plain)
	r.watching(r.reload(plain+", changes: true"), 1)
	r.bridge.Stop(t)
	for round := range rounds {
		putAll(round + 1)
	}
	r.bridge = r.bridge.Again(t)
	modified := r.stream.Until(t, "the changes", func(all testenv.Messages) bool {
		return len(all.Where(testenv.Is(event.TypeModified))) == objects*rounds
	}).Where(testenv.Is(event.TypeModified))
	for n, m := range modified {
		i, round := n%objects, n/objects
		wantJSON(t, m, map[string]string{"changes.#.from": fmt.Sprintf(`["%d-%d"]`, i, round), "changes.#.to": fmt.Sprintf(`["%d-%d"]`, i, round+1)})
	}

	for _, on := range []bool{false, true} {
		mark := r.watching(r.reload(fmt.Sprint(plain, ", changes: ", on)), 1)
		r.put("o0", fmt.Sprint(on))
		if m := r.stream.Wait(t, mark, testenv.Named("o0")); (m.Object.Changes != nil) != on {
			t.Errorf("with changes: %v, the event has %s", on, m.Data)
		}
	}
	if resyncs := r.stream.Messages(t).After(synced).Where(testenv.Is(event.TypeResyncBegin)); len(resyncs) > 0 {
		t.Errorf("got %v", resyncs.Strings())
	}
}
