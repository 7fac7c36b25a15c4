package routes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// documented returns the routes of the page's examples, each pointed at the receiver under its name.
func (r *rig) documented(names ...string) string {
	files := strings.NewReplacer(
		"/etc/kubewake/signing-key", testenv.WriteFile(r, "key", signingKey), "/etc/kubewake/pagerduty-key", testenv.WriteFile(r, "key", "integration-key\n"), "[shop]", "[$NS]",
		"    debounce: 1m\n", "")
	page, routes := strings.Join(blocks(r.T, "routes.md", "yaml"), ""), "routes:\n"
	for _, name := range names {
		route := regexp.MustCompile(`  - name: ` + name + `\n(    .*\n)+`).FindString(page)
		address := regexp.MustCompile(`url(File)?: .*`)
		if len(address.FindAllString(route, -1)) != 1 {
			r.Fatalf("docs/routes.md has no route %s with one address", name)
		}
		routes += files.Replace(address.ReplaceAllLiteralString(route, "url: $URL/"+name))
	}
	return routes
}

func TestThePagesExamplesAndRecipes(t *testing.T) {
	r := newRig(t)
	deploy := func(image, note string) {
		kube.Apply(t, r.ns, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, annotations: {note: "`+note+`"}}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: web, image: "`+image+`", env: [{name: DB_PASSWORD, value: hunter2}]}]}}}}`)
	}
	deploy("web:1.4", "")
	r.run("sources: [{resource: deployments.apps, namespaces: [$NS], changes: true}, {resource: events, namespaces: [$NS]}]\n"+
		r.documented("rollouts", "warnings", "teams", "discord", "pagerduty"), 2)
	deployments := kube.Client.AppsV1().Deployments(r.ns)
	patch := func(body string, subresource ...string) {
		_, err := deployments.Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{FieldManager: "kubectl-set"}, subresource...)
		testenv.Must(t, err)
	}
	deploy("web:1.4", "@everyone "+strings.Repeat("é", 5000))
	patch(`{"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:1.5","env":[{"name":"DB_PASSWORD","value":"hunter3"}]}]}}}}`)
	for _, ready := range []string{"1", "0", "1", "0"} {
		available := map[string]string{"0": "False", "1": "True"}[ready]
		patch(`{"status":{"observedGeneration":3,"replicas":1,"updatedReplicas":1,"readyReplicas":1,"availableReplicas":`+ready+`,"conditions":[{"type":"Available","status":"`+available+`"}]}}`, "status")
	}
	testenv.Must(t, deployments.Delete(t.Context(), "web", metav1.DeleteOptions{}))
	for i, e := range [][2]string{{"Normal", "Pulled"}, {"Warning", "BackOff"}, {"Warning", "BackOff"}, {"Warning", "Failed"}} {
		kube.Apply(t, r.ns, fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e%d}, type: %s, reason: %s, message: 'said "no"', involvedObject: {namespace: %s, uid: u}}`, i, e[0], e[1], r.ns))
	}

	shown := strings.ReplaceAll(strings.TrimSpace(blocks(t, "routes.md", "text")[0]), "shop", r.ns)
	equal(t, []string{shown}, fields(r.accepted("/rollouts", 1), "text"))
	r.counts(r.bridge, "throttled_total", "warnings", 1)
	equal(t, []string{`BackOff: said "no"`, `Failed: said "no"`}, slices.Sorted(slices.Values(fields(r.accepted("/warnings", 2), "summary"))))

	const events = 9
	for _, d := range r.accepted("/teams", events) {
		card := gjson.GetBytes(d.Body, `[type,attachments.0.contentType,attachments.0.content.type,attachments.0.content.version,attachments.0.content.body.0.inlines.#.type]`)
		equal(t, `["message","application/vnd.microsoft.card.adaptive","AdaptiveCard","1.4",["TextRun","TextRun"]]`, card.Raw)
		if len(d.Body) > 28_000 {
			t.Errorf("a card of %d bytes", len(d.Body))
		}
	}
	discord := r.accepted("/discord", 3) // At its rate, all would take 20 s.
	for path, least := range map[string]time.Duration{"/teams": time.Second / 4, "/discord": 2 * time.Second, "/pagerduty": time.Second / 2} {
		if got := r.accepted(path, 3); got[2].At.Sub(got[0].At) < 2*least {
			t.Errorf("%s got three requests in %s", path, got[2].At.Sub(got[0].At))
		}
	}
	for _, content := range fields(discord, "content") {
		if size := utf8.RuneCountInString(content); size > 2000 || !strings.HasPrefix(content, "prod: ") {
			t.Errorf("%d characters: %.100s", size, content)
		}
	}
	for _, path := range []string{"/rollouts", "/teams", "/discord"} {
		// Other objects' events may come before the new image.
		sent := ""
		for n := 1; n <= events && !strings.Contains(sent, "web:1.5"); n++ {
			sent = strings.Join(fields(r.accepted(path, n), "@this"), "\n")
		}
		has(t, sent, "web:1.4", "web:1.5", "containers[web].env[DB_PASSWORD].value")
		lacks(t, sent, "hunter", "@everyone", "said")
	}
	equal(t, []string{`{"parse":[]}`}, slices.Compact(fields(discord, "allowed_mentions")))

	pages := r.accepted("/pagerduty", 5)
	equal(t, []string{"resolve", "trigger", "resolve", "trigger", "resolve"}, fields(pages, "event_action"))
	equal(t, []string{`["integration-key","prod/` + r.ns + `/web","prod","critical","Deployment ` + r.ns + `/web is not available"]`},
		slices.Compact(fields(pages, "[routing_key,dedup_key,payload.source,payload.severity,payload.summary]")))
	equal(t, "", pages[0].Header.Get("Authorization"))
	lacks(t, r.command(r.bridge, 0, "routes", "test", "pagerduty"), "integration-key")
}

func TestTheDocumentedPermissions(t *testing.T) {
	t.Parallel()
	users := "{user: admin, password: secret}\n"
	for _, block := range append(blocks(t, "security.md", "text"), blocks(t, "routes.md", "text")...) {
		if strings.Contains(block, "user: ") {
			users += regexp.MustCompile(`\$[A-Z]+_PASSWORD`).ReplaceAllString(block, "secret")
		}
	}
	broker := testenv.StartNATSWith(t, testenv.NATSOptions{Config: "authorization { users: [\n" + users + "] }"})
	r := &rig{T: t, ns: kube.Namespace(t), broker: broker, receiver: testenv.StartReceiver(t)}
	r.stream = testenv.ReadStream(t, broker.Connect(t, nats.UserInfo("admin", "secret")), streamName)
	const routes = "routes: [{name: all, sources: [configmaps], throttle: {for: 1s, by: object.data.v}, webhook: {url: $URL/}}]"
	login := func(user string) string {
		return "nats: {user: " + user + ", password: secret, inboxPrefix: _INBOX_" + user + "}\n"
	}

	// With the bridge's own permissions the route says what it lacks, and the bridge goes on.
	r.run(login("bridge")+configMaps+routes, 1)
	r.bridge.WaitLog(t, `may not publish to \"$JS.API.STREAM.INFO.ROUTES_KUBEWAKE_prod\"`)
	r.published(r.put("a", "0"))
	r.bridge.WriteConfig(t, r.config(login("bridge")+configMaps))
	r.counts(r.bridge, "active", "all", -1)

	deliver := r.deliver(login("routes") + routes)
	r.receiver.Fail(400)
	r.put("a", "1")
	r.put("b", "2")
	r.shows(deliver, "routes.0.setAside.#", "2")
	r.receiver.Heal()
	r.command(deliver, 0, "routes", "retry", "all")
	r.put("a", "3")
	r.accepted("/", 3)
	r.command(deliver, 0, "routes", "test", "all")
	equal(t, 0, deliver.Stop(t))
	r.command(deliver, 0, "routes", "forget", "all")
	lacks(t, deliver.Log(), "may not", "level=ERROR")
	lacks(t, broker.Process().Log(), `"routes`, "user:routes")
}

func TestDeliverReadsAHub(t *testing.T) {
	r := newRig(t)
	js, hub := r.jetStream(), jetstream.StreamConfig{Name: "FLEET"}
	for _, cluster := range []string{"east", "north", "west"} {
		testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), NATS: r.broker.URL(), Config: strings.Replace(r.config(configMaps), "prod", cluster, 1)})
		testenv.ReadStream(t, r.broker.Connect(t), "KUBEWAKE_"+cluster).Wait(t, 0, testenv.InState(event.StateWatching))
		hub.Sources = append(hub.Sources, &jetstream.StreamSource{Name: "KUBEWAKE_" + cluster})
	}
	_, err := js.CreateStream(t.Context(), hub)
	testenv.Must(t, err)
	deliver := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"deliver"}, NATS: r.broker.URL(), Config: strings.ReplaceAll(`nats: {stream: {name: FLEET}}
routes:
- {name: all, sources: [cm], webhook: {url: $URL/all, body: ["{{ .event.cluster }}"]}}
- {name: two, clusters: [east, west], webhook: {url: $URL/two, body: ["{{ .event.cluster }}"]}}
- {name: typo, sources: [configmapz], clusters: [east], webhook: {url: $URL/typo}}`, "$URL", r.receiver.URL)})
	deliver.WaitReady(t)
	has(t, r.command(deliver, 0, "validate"), "is valid")
	r.put("a", "1")
	equal(t, []string{"east", "north", "west"}, slices.Sorted(slices.Values(fields(r.accepted("/all", 3), "0"))))
	r.shows(deliver, "routes.1.backlog", "0")
	equal(t, []string{"east", "west"}, slices.Sorted(slices.Values(fields(r.accepted("/two", 2), "0"))))
	r.shows(deliver, "routes.2.warning", `the stream has no source "configmapz"; it has configmaps`)
}
