package deploy

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/testenv"
)

// scrapeRoutes returns /metrics of `kubewake deliver`, whose one route waits for a NATS server.
func scrapeRoutes(t *testing.T) (page string) {
	t.Helper()
	deliver := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"deliver"}, Config: "routes: [{name: a, slack: {urlFile: none}}]\narchive: {url: 'file://" + t.TempDir() + "'}"})
	deliver.Eventually(t, "a route's metrics", func() error {
		if _, page = testenv.Get(deliver.HTTP + "/metrics"); !strings.Contains(page, `{route="a"}`) {
			return errors.New("there are none")
		}
		return nil
	})
	return page
}

func TestTheRoutesMetricsAreDocumented(t *testing.T) {
	t.Parallel()
	names := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`kubewake_route_\w+`).FindAllString(text, -1))))
	}
	if diff := cmp.Diff(names(scrapeRoutes(t)), names(read(t, "docs/metrics.md"))); diff != "" {
		t.Errorf("(-code +docs):\n%s", diff)
	}
}

func TestARouteDeliversFromThePodWithItsSecret(t *testing.T) {
	t.Parallel()
	broker, release, watched, receiver := testenv.StartNATS(t), restrictedNamespace(t), kube.Namespace(t), testenv.StartReceiver(t)
	kube.Apply(t, release, "{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {url: '"+receiver.URL+"'}}")
	install(t, kube.Kubeconfig(t), release, watching(broker, watched), `
routeSecrets: {hook-url: {name: hook, key: url}}
config: {routes: [{name: all, webhook: {urlFile: hook-url, body: {name: "{{ .event.name }}", "n": 1}}}]}`)
	pod := startPod(t, release)
	publishes(t, testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod"), watched, "first")
	kube.PutConfigMap(t, watched, "news", nil)
	pod.Eventually(t, "a delivery", func() error {
		for _, d := range receiver.Accepted() {
			if string(d.Body) == `{"n":1,"name":"news"}` {
				return nil
			}
		}
		return errors.New("it has not come")
	})
}

func TestRoutesOpenTheirPortsAndRollNoPod(t *testing.T) {
	t.Parallel()
	const base = "{networkPolicy: {enabled: true}, routeSecrets: {db: {name: a, key: b}}}"
	plain := render(t, external, base)
	routed := render(t, external, base, `config: {routes: [{name: a, postgres: {urlFile: db}}, {name: b, webhook: {url: "http://127.0.0.1:9000/a:1"}}]}`)
	if diff := cmp.Diff(plain.only(t, "Deployment").Raw, routed.only(t, "Deployment").Raw); diff != "" {
		t.Error(diff)
	}
	if ports := routed.only(t, "NetworkPolicy").Get("spec.egress.0.ports.#.port").Raw; !strings.HasSuffix(ports, ",4222,5432,9000]") {
		t.Errorf("the ports are %s", ports)
	}
	if file := load(t, routed).Routes[0].Postgres.URLFile; file != "/etc/kubewake-routes/db" {
		t.Errorf("the file is %s", file)
	}
}

func TestTheChartRefusesARoutesCredentialOrMissingFile(t *testing.T) {
	t.Parallel()
	for destination, want := range map[string]string{
		"slack: {url: 'http://127.0.0.1/hunter2'}":             "readable in a ConfigMap",
		"postgres: {url: 'postgres://u:hunter2@127.0.0.1/db'}": "readable in a ConfigMap",
		"webhook: {url: 'http://127.0.0.1', tokenFile: token}": "add it to routeSecrets",
	} {
		out, err := template(t, external, "config: {routes: [{name: a, "+destination+"}]}").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%s: %v: %.300s", destination, err, out)
		}
	}
}

// delivers creates a ConfigMap and waits until a route of the process has sent it to the receiver.
func delivers(t *testing.T, p *testenv.Process, receiver *testenv.Receiver, namespace string) {
	t.Helper()
	name := "routed-" + namespace
	kube.PutConfigMap(t, namespace, name, nil)
	p.Eventually(t, "a delivery", func() error {
		if !slices.ContainsFunc(receiver.Accepted(), func(d testenv.Delivery) bool { return strings.Contains(string(d.Body), name) }) {
			return errors.New("it has not come")
		}
		return nil
	})
}
