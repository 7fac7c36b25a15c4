package commands

import (
	"cmp"
	"encoding/base64"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// attributed is a rig whose bridge has the webhook, with the users alice and bob.
type attributed struct {
	*rig
	alice, bob    kubernetes.Interface
	certFile, url string
}

func newAttributed(t *testing.T, sources string, feeds int) attributed {
	a := attributed{rig: newRig(t)}
	var section string
	section, a.certFile, a.url = testenv.Attribution(t)
	a.start(section+"sources: [{resource: configmaps, namespaces: [NS], changes: true}, "+sources+"]", 1+feeds)
	// Tests share the cluster's name, so each gives its webhook configuration another.
	own := testenv.StartBridge(t, testenv.BridgeOptions{Config: strings.Replace(a.config(section+"sources: [{resource: configmaps, namespaces: [NS]}, "+sources+"]"), "test", a.ns, 1), Args: []string{"version"}, Kubeconfig: a.kubeconfig})
	own.HTTP, own.Process = a.bridge.HTTP, a.bridge.Process
	kube.ApplyWebhook(t, own, a.ns)
	for name, client := range map[string]*kubernetes.Interface{"alice": &a.alice, "bob": &a.bob} {
		*client = kubernetes.NewForConfigOrDie(kube.ConfigFor(kube.Addr, kube.UserToken(name, "system:masters")))
	}
	return a
}

// patch merges JSON into a ConfigMap with the tool "edit", and returns the event.
func (a attributed) patch(client kubernetes.Interface, name, patch string) testenv.Message {
	a.Helper()
	stored, err := client.CoreV1().ConfigMaps(a.ns).Patch(a.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "edit"})
	testenv.Must(a, err)
	return a.stream.Wait(a, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == stored.ResourceVersion })
}

func (a attributed) names(m testenv.Message, want string) {
	a.Helper()
	if got := cmp.Or(m.Object.User, &event.User{}).Name; got != want {
		a.Errorf("%s names %q, want %q", m, got, want)
	}
}

func TestChangesNameTheirUsers(t *testing.T) {
	a := newAttributed(t, "{resource: deployments.apps, namespaces: [NS], changes: true}, {resource: secrets, namespaces: [NS]}", 2)
	ctx, began := t.Context(), now()
	a.names(a.put("flags", "1"), "admin")
	_, err := a.bob.CoreV1().ConfigMaps(a.ns).Patch(ctx, "flags", types.MergePatchType, []byte(`{"data":{"a":"1"}}`), metav1.PatchOptions{FieldManager: "edit", DryRun: []string{"All"}})
	testenv.Must(t, err)
	edit := a.patch(a.alice, "flags", `{"data":{"a":"1"}}`)
	if a.names(edit, "alice"); !slices.Contains(edit.Object.User.Groups, "system:masters") {
		t.Errorf("the groups are %v", edit.Object.User.Groups)
	}
	middle := now()
	a.names(a.patch(a.bob, "flags", `{"data":{"b":"two\nlines\n"},"metadata":{"finalizers":["example.com/hold"]}}`), "bob")

	kube.Apply(t, a.ns, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}`)
	_, err = a.bob.AppsV1().Deployments(a.ns).Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":{"replicas":4}}`), metav1.PatchOptions{}, "scale")
	testenv.Must(t, err)
	a.names(a.stream.Wait(t, 0, testenv.Named("web"), testenv.Is(event.TypeModified)), "bob")
	_, err = a.alice.CoreV1().Secrets(a.ns).Patch(ctx, "login", types.MergePatchType, []byte(`{"stringData":{"password":"hunter3"}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	a.names(a.stream.Wait(t, 0, testenv.Named("login"), testenv.Is(event.TypeModified)), "alice")

	blame := a.run(0, "blame", "cm", a.ns+"/flags").Stdout()
	t.Log("\n" + blame)
	has(t, blame, `alice (edit) a: "1"`, "bob (edit) b: |", "bob (edit) lines", `admin (`)
	field(t, a.run(0, "blame", "cm", "flags", "--at", middle, "-o", "json"), `fields.#(path%"data.*")#.[path,user.name]`, `[["data.a","alice"],["data.v","admin"]]`)
	field(t, a.run(0, "blame", "secrets", "login", "-o", "json"), `fields.#(path=="data.password").[value,older]`, `["(hidden)",true]`)
	has(t, a.run(0, "history", "--since", began).Stdout(), `data.a: none → "1" by alice (edit)`, "spec.replicas: 1 → 4 by bob")
	byAlice := a.run(0, "history", "--since", began, "--user", "alice").Stdout() + a.run(0, "tail", "--since", began, "--no-follow", "--user", "alice").Stdout()
	has(t, byAlice, "by alice")
	lacks(t, byAlice, "bob", "admin")
	has(t, a.run(1, "diff", "cm", "--from", middle).Stdout(), "changed by bob (edit)")
	lacks(t, a.run(1, "diff", "--from", middle, "--user", "alice").Stdout(), "flags", "web")

	testenv.Must(t, a.alice.CoreV1().ConfigMaps(a.ns).Delete(ctx, "flags", metav1.DeleteOptions{}))
	_, err = a.bob.CoreV1().ConfigMaps(a.ns).Patch(ctx, "flags", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	a.names(a.stream.Wait(t, 0, testenv.Named("flags"), testenv.Is(event.TypeDeleted)), "alice")
	has(t, a.run(0, "status").Stdout(), "Reviews: arriving")
	has(t, a.run(0, "validate", "--live").Stdout(), "ok attribution: reviews: arriving")
	lacks(t, a.bridge.Log(), "hunter", testenv.WebhookToken)
}

func TestTheWebhookHarmsNoWrite(t *testing.T) {
	a := newAttributed(t, "{resource: validatingwebhookconfigurations, lastApplied: true}, {resource: secrets, namespaces: [NS], secretData: true}", 2)
	a.put("flags", "0")
	kube.Apply(t, a.ns, "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: "+testenv.WebhookToken+"}}")
	a.stream.Wait(t, 0, testenv.Named("token"))
	a.stream.Wait(t, 0, testenv.Named("kubewake-"+a.ns))
	for _, m := range a.stream.Messages(t) {
		lacks(t, string(m.Data), testenv.WebhookToken, base64.StdEncoding.EncodeToString([]byte(testenv.WebhookToken)))
	}
	has(t, a.run(1, "export", "secrets", a.ns+"/token").Stderr(), "redaction")

	pem, err := os.ReadFile(a.certFile)
	testenv.Must(t, err)
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: pem}})
	testenv.Must(t, err)
	for _, c := range []struct {
		path, body string
		want       int
	}{{"guess", `{"request":{"uid":"1"}}`, 403}, {testenv.WebhookToken, `{"request":`, 400}, {testenv.WebhookToken, strings.Repeat(" ", 8<<20), 413}} {
		response, err := client.Post(a.url+"/"+c.path, "application/json", strings.NewReader(c.body))
		testenv.Must(t, err)
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("got %d, want %d", response.StatusCode, c.want)
		}
	}

	for i, process := range []*testenv.Process{a.bridge.Process, a.broker.Process()} {
		process.Freeze()
		stored := kube.PutConfigMap(t, a.ns, "flags", map[string]string{"frozen": strconv.Itoa(i)})
		process.Thaw()
		a.names(a.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == stored.ResourceVersion }), "")
		a.bridge.AwaitUsers(t, func() { a.put("probe", now()) })
	}
	a.bridge.Kill()
	stored := kube.PutConfigMap(t, a.ns, "flags", map[string]string{"down": "yes"})
	a.bridge = a.bridge.Again(t)
	a.names(a.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == stored.ResourceVersion }), "")
	has(t, a.run(0, "status").Stdout(), "Reviews: none has arrived, despite 1 change")
}

func TestAWebhookThatCouldNotWorkIsRefused(t *testing.T) {
	r := newRig(t)
	section, _, url := testenv.Attribution(t)
	for text, c := range map[string]struct {
		from, to string
		status   int
	}{
		"cannot resolve":                 {url, "https://kubewake.kubewake.svc:8443", 2},
		"the token is the path":          {url, url + "/hook", 2},
		"would refuse":                   {url, "https://other.example.com", 1},
		"attribution.service is set too": {"url:", "service: {namespace: a, name: b}, url:", 2},
	} {
		options := testenv.BridgeOptions{Config: r.config(strings.Replace(section, c.from, c.to, 1) + configMaps)}
		has(t, r.runWith(options, c.status, "attribution").Stderr(), text)
	}
}
