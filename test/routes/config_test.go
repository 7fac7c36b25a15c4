package routes

import (
	"fmt"
	"os"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestChangedIsReadAsMeantOrRefused(t *testing.T) {
	r := newRig(t)
	const sources = "sources: [{resource: deployments.apps, namespaces: [$NS], drop: status}, {resource: configmaps, namespaces: [$NS]}]\nroutes:\n"
	meant := []string{
		"object.spec.replicas", "spec.template.spec.containers.image", "data.app.conf", "spec.template.spec.containers[web].image",
		"{.spec.template.spec.containers[*].image}", "spec.template.spec.containers.web.image", "spec.template.metadata.labels.a.io/b",
	}
	routes := ""
	for i, path := range meant {
		routes += fmt.Sprintf("- {name: r%d, when: 'changed(%q)', webhook: {url: $URL/%[1]d}}\n", i, path)
	}
	r.run(sources+routes, 2)
	r.command(r.bridge, 0, "validate", "--live")
	for _, v := range []string{"1", "2"} {
		kube.Apply(t, r.ns, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %s, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b, a.io/b: "%[1]s"}}, spec: {containers: [{name: web, image: "web:%[1]s"}]}}}}`, v))
		kube.PutConfigMap(t, r.ns, "files", map[string]string{"app.conf": v})
	}
	for i := range meant {
		r.accepted(fmt.Sprint("/", i), 1)
	}

	validate := func(status int, routes string) string {
		return r.command(r.bridge, status, "validate", "--live", "--config", testenv.WriteFile(t, "config.yaml", r.config(sources+routes)))
	}
	has(t, validate(2, `- {name: a, when: 'changed("spec.template.spec.containers.0.image")', webhook: {url: $URL/}}`), "write spec.template.spec.containers[*].image")
	routes = ""
	var fixes []string
	for when, fix := range map[string]string{
		`changed("spec.replica")`:                        "did you mean spec.replicas?",
		`changed("spec.containers[*].image")`:            "did you mean spec.template.spec.containers[*].image?",
		`changed("spec.template.spec.containers.imag")`:  "did you mean spec.template.spec.containers.image?",
		`changed("spec.template.spec.tolerations[gpu]")`: "have no name or type; write spec.template.spec.tolerations[*]",
		`changed("status.replicas")`:                     "the source drops it",
		`object.spec.pausd`:                              "did you mean spec.paused?",
	} {
		routes += fmt.Sprintf("- {name: r%d, sources: [deploy], when: '%s', webhook: {url: $URL/}}\n", len(fixes), when)
		fixes = append(fixes, fix)
	}
	has(t, validate(1, routes), append(fixes, "FAIL routes[0].when: in deployments.apps, ")...)
}

func TestAReloadIsTakenWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "authorization {token: secret}"})
	r := &rig{T: t, ns: kube.Namespace(t), broker: broker, receiver: testenv.StartReceiver(t)}
	r.stream = testenv.ReadStream(t, broker.Connect(t, nats.Token("secret")), streamName)
	token := testenv.WriteFile(t, "token", "secret")
	login := "nats: {tokenFile: " + token + "}\n"
	const more = "sources: [{resource: configmaps, namespaces: [$NS]}, {resource: secrets, namespaces: [$NS]}]\n"
	route := func(name string) string { return "routes: [{name: " + name + ", webhook: {url: $URL/" + name + "}}]" }
	r.run(login+configMaps, 1)

	// The routes cannot start, since their connection's credential is gone. So the new source must not either.
	testenv.Must(t, os.Remove(token))
	r.bridge.WriteConfig(t, r.config(login+more+route("old")))
	r.bridge.WaitLog(t, `the old one runs on" error="cannot start the routes`)
	testenv.Must(t, os.WriteFile(token, []byte("secret"), 0o600))
	r.bridge.WriteConfig(t, r.config(login+configMaps+route("old")))
	r.counts(r.bridge, "active", "old", 1)

	// The sources do not fit, so the routes must stay.
	r.bridge.WriteConfig(t, r.config(login+"maxFeeds: 1\n"+more+route("new")))
	r.bridge.WaitLog(t, "more than maxFeeds")
	r.put("a", "1")
	r.accepted("/old", 1)
	r.shows(r.bridge, "routes.#.[name,state]", `[["new","stopped"],["old","running"]]`)
	equal(t, 0, len(r.stream.Messages(t).Where(testenv.From("secrets"))))

	refused := testenv.StartBridge(t, testenv.BridgeOptions{Config: r.config(login + "maxFeeds: 1\n" + more + route("new")), Kubeconfig: kube.Kubeconfig(t), NATS: broker.URL()})
	equal(t, 2, refused.Wait(t))
	lacks(t, refused.Log(), "starting a route")

	r.bridge.WriteConfig(t, r.config(login+more+route("new")))
	r.stream.Wait(t, 0, testenv.From("secrets"), testenv.InState(event.StateWatching))
	r.put("a", "2")
	r.accepted("/new", 1)
}
