package routes

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const signingKey = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// The embedded server and a first start are what a first try has.
func TestRunSendsSignedCloudEvents(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, ns: kube.Namespace(t), receiver: testenv.StartReceiver(t)}
	r.put("old", "1")
	r.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), Config: r.config(configMaps + `routes:
  - {name: all, sources: [cm], webhook: {url: $URL/all, headers: {X-Team: shop}, secretFile: ` + testenv.WriteFile(t, "key", signingKey+"\n") + `}}`)})
	r.bridge.WaitReady(t)
	r.stream = testenv.ReadStream(t, testenv.Connect(t, r.bridge.NATS), streamName)
	r.stream.Wait(t, 0, testenv.InState(event.StateWatching))
	r.put("old", "2")
	kube.DeleteConfigMap(t, r.ns, "old")
	r.put("old", "3")

	got := r.accepted("/all", 3)
	verifier, err := standardwebhooks.NewWebhook(signingKey)
	testenv.Must(t, err)
	var types []string
	for _, d := range got {
		testenv.Must(t, verifier.Verify(d.Body, d.Header))
		var parsed cloudevents.Event
		testenv.Must(t, json.Unmarshal(d.Body, &parsed))
		testenv.Must(t, parsed.Validate())
		types = append(types, strings.TrimPrefix(parsed.Type(), "io.kubewake.object."))
		equal(t, event.ContentType+" shop", d.Header.Get("Content-Type")+" "+d.Header.Get("X-Team"))
	}
	equal(t, []string{"modified", "deleted", "added"}, types)
	equal(t, []string{`[{"path":"data.v","from":"1","to":"2"}]`, "", ""}, fields(got, "data.changes"))
	if verifier.Verify(got[0].Body, got[1].Header) == nil {
		t.Error("one event's signature fits another")
	}
	equal(t, 0, r.bridge.Stop(t))
	lacks(t, r.bridge.Log(), "level=WARN", "level=ERROR")
}

func TestEveryChangeArrivesInOrderThroughFaults(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	r.published(r.put("before", "the route"))
	const routes = `routes: [{name: all, webhook: {url: $URL/hunter2, timeout: 1s}}]`
	replicas := []*testenv.Bridge{r.deliver(routes), r.deliver(routes)}
	const objects = 6
	rounds := 0
	round := func() {
		for i := range objects {
			r.put(fmt.Sprint("o", i), strconv.Itoa(rounds))
		}
		rounds++
	}
	heals := func() {
		round()
		r.receiver.Heal()
		r.accepted("/hunter2", rounds*objects)
	}

	r.receiver.Fail(http.StatusServiceUnavailable)
	round()
	r.tried(http.StatusServiceUnavailable, 2*objects)
	r.shows(replicas[0], "routes.0.state", "failing")
	shown := r.command(replicas[0], 0, "routes")
	has(t, shown, "all: "+strings.TrimPrefix(r.receiver.URL, "http://")+" answered 503 Service Unavailable (first failure")
	heals()

	r.receiver.Hang()
	round()
	r.tried(0, objects)
	first, others := r.active("all", replicas...)
	first.Kill()
	heals()

	r.receiver.Kill()
	round()
	r.broker.Restart(t)
	r.receiver.Start(t)
	heals()

	equal(t, 0, others[0].Stop(t))
	round()
	last := others[0].Again(t)
	heals()

	// No change is tried before the one before it has arrived, and a repeat has the first try's id.
	newest, ids := map[string]int64{}, map[string]string{}
	for _, d := range r.receiver.Tries() {
		name, value := gjson.GetBytes(d.Body, "data.ref.name").Str, gjson.GetBytes(d.Body, "data.object.data.v").Int()
		change := fmt.Sprint(name, "=", value)
		if id, known := ids[change]; known && id != d.ID() {
			t.Errorf("%s came with two ids", change)
		}
		ids[change] = d.ID()
		if value > newest[name]+1 {
			t.Errorf("%s came before %d had arrived", change, value-1)
		}
		if d.Status == http.StatusOK {
			newest[name] = max(newest[name], value)
		}
	}
	equal(t, rounds*objects, len(ids))
	r.shows(last, "routes.0.[state,backlog,error]", `["running",0]`)
	_, page := testenv.Get(last.HTTP + "/metrics")
	lacks(t, shown+page+first.Log()+others[0].Log()+last.Log(), "hunter2", "kubewake_leader")
}

func TestAStuckRouteHoldsUpNoOtherAndReloads(t *testing.T) {
	r := newRig(t)
	r.receiver.SetAnswer(func(d testenv.Delivery, header http.Header) int {
		if d.Path == "/stuck" {
			header.Set("Retry-After", "3000")
			return http.StatusTooManyRequests
		}
		return http.StatusOK
	})
	missing := filepath.Join(t.TempDir(), "url")
	routes := configMaps + "routes:\n- {name: fine, webhook: {url: $URL/fine}}\n- {name: late, webhook: {urlFile: " + missing + "}}\n"
	r.run(routes+"- {name: stuck, webhook: {url: $URL/stuck}}", 1)
	r.put("a", "1")
	r.tried(http.StatusTooManyRequests, 1)
	r.shows(r.bridge, "routes.#.state", `["running","failing","failing"]`)
	r.put("b", "1")
	r.put("a", "2")
	r.accepted("/fine", 3)

	testenv.Must(t, os.WriteFile(missing, []byte(r.receiver.URL+"/late"), 0o600))
	r.accepted("/late", 3)
	equal(t, 1, len(r.receiver.Tries())-len(r.receiver.Accepted()))

	r.bridge.WriteConfig(t, r.config(routes+"- {name: stuck, when: nope, webhook: {url: $URL/freed}}"))
	r.bridge.WaitLog(t, "config.yaml:6: routes[2].when")
	r.bridge.WriteConfig(t, r.config(routes+"- {name: stuck, webhook: {url: $URL/freed}}\n- {name: new, webhook: {url: $URL/new}}"))
	r.accepted("/freed", 3)
	r.counts(r.bridge, "active", "new", 1)
	r.put("c", "1")
	equal(t, []string{"c"}, fields(r.accepted("/new", 1), "data.ref.name"))
	r.counts(r.bridge, "sent_total", "fine", 4)

	has(t, r.command(r.bridge, 1, "routes", "forget", "new"), "route new is running")
	r.bridge.WriteConfig(t, r.config(routes))
	r.shows(r.bridge, `routes.#(name=="new").state`, "stopped")
	has(t, r.command(r.bridge, 0, "routes"), "new: is not in this config")
	r.command(r.bridge, 0, "routes", "forget", "new")
	r.shows(r.bridge, "routes.#.name", `["fine","late","stuck"]`)
	events, err := r.jetStream().Stream(t.Context(), streamName)
	testenv.Must(t, err)
	for name := range events.ConsumerNames(t.Context()).Name() {
		if strings.HasPrefix(name, "route-new") || strings.HasPrefix(name, "route-") && len(name) < 30 {
			t.Errorf("the consumer %s is left, or can be guessed", name)
		}
	}
}

// The strict server's messages are smaller than the object, which so goes in parts and is set aside in pieces.
func TestRejectedEventsAreSetAsideAndRetried(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.StartStrictNATS(t))
	r.run("nats: {stream: {maxBytes: 16Mi}}\n"+configMaps, 1)
	route := func(text string) string {
		return `routes: [{name: picky, webhook: {url: $URL/, body: {v: "{{ .object.data.v }}", was: "{{ .previous.data.v }}", x: '` + text + `'}}}]`
	}
	deliver := r.deliver(route(`{{ if eq .event.name "odd" }}{{ .object.data.v.w }}{{ end }}`))
	r.receiver.SetAnswer(func(d testenv.Delivery, _ http.Header) int {
		if len(d.Body) > 1000 {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})
	large := strings.Repeat("\"é\x1b<", 60_000)
	r.put("a", "small")
	r.put("a", large)
	r.put("odd", "hunter2")
	kube.DeleteConfigMap(t, r.ns, "odd")
	r.put("b", "after")
	r.shows(deliver, "routes.0.[state,backlog,setAside.#]", `["running",0,3]`)
	equal(t, []string{"after", "small"}, slices.Sorted(slices.Values(fields(r.accepted("/", 2), "v"))))
	r.counts(deliver, "set_aside", "picky", 3)
	shown := r.command(deliver, 0, "routes")
	has(t, shown, "3 events set aside", "modified prod/configmaps "+r.ns+"/a: ", "answered 413", "the template body.x failed at {{ .object.data.v.w }}")
	lacks(t, shown+deliver.Log(), "hunter2")

	tries := len(r.receiver.Tries())
	tested := r.command(deliver, 1, "routes", "test", "picky")
	has(t, tested, `{"v":"small","was":"","x":""}`, "would be set aside: the template body.x", "3 of 5 events would have been sent")
	lacks(t, tested, "\x1b")
	equal(t, tries, len(r.receiver.Tries()))

	// What is set aside needs neither the route nor the event stream's copy.
	equal(t, 0, deliver.Stop(t))
	r.bridge.Kill()
	events, err := r.jetStream().Stream(t.Context(), streamName)
	testenv.Must(t, err)
	testenv.Must(t, events.Purge(t.Context()))
	rejected := r.receiver.Tries()[slices.IndexFunc(r.receiver.Tries(), func(d testenv.Delivery) bool { return d.Status != http.StatusOK })]
	r.receiver.Heal()
	has(t, r.command(deliver, 1, "routes", "retry", "picky"), "sent modified", "1 sent, and 2 rejected again")
	again := r.accepted("/", 3)[2]
	if again.ID() != rejected.ID() || gjson.GetBytes(again.Body, "v").Str != large || gjson.GetBytes(again.Body, "was").Str != "small" {
		t.Errorf("sent again as %s: %.200s", again.ID(), again.Body)
	}
	has(t, r.command(deliver, 0, "routes", "discard", "picky"), "discarded 2 events")
	has(t, r.command(deliver, 0, "routes", "retry", "picky"), "has set nothing aside")
	has(t, r.command(deliver, 2, "routes", "retry", "pick"), "the config has picky")
}

func TestThrottleHoldsAcrossReplicas(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	const routes = `routes: [{name: few, when: 'object.data.v != "skip"', throttle: {for: 1h, by: object.data.v}, webhook: {url: $URL/}}]`
	first, others := r.active("few", r.deliver(routes), r.deliver(routes))
	r.put("a", "x")
	r.accepted("/", 1)
	r.put("b", "x")
	r.put("b", "skip")
	r.counts(first, "throttled_total", "few", 1)

	// An event that has taken its key but not arrived is still sent by the next replica.
	r.receiver.Fail(http.StatusBadGateway)
	r.put("c", "y")
	r.tried(http.StatusBadGateway, 1)
	first.Kill()
	r.receiver.Heal()
	r.put("d", "x")
	r.put("d", "y")
	r.put("d", "z")
	equal(t, []string{"x", "y", "z"}, slices.Sorted(slices.Values(fields(r.accepted("/", 3), "data.object.data.v"))))
	r.shows(others[0], "routes.0.backlog", "0")
	equal(t, 3, len(r.accepted("/", 3)))
	has(t, r.command(others[0], 0, "routes", "test", "few", "--since", "10m"), "3 of 7 events would have been sent; 1 did not match, and 3 were throttled")
}

func TestGaps(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	deliver := r.deliver(`routes: [{name: all, types: [added, gap], when: has(object.data), webhook: {url: $URL/}}]`)
	r.put("a", "1")
	r.accepted("/", 1)
	r.shows(deliver, "routes.0.backlog", "0")
	equal(t, 0, deliver.Stop(t))
	has(t, r.command(deliver, 0, "routes"), "all: no process runs it")

	r.published(r.put("missed", "1"))
	events, err := r.jetStream().Stream(t.Context(), streamName)
	testenv.Must(t, err)
	purged := r.stream.Last(t)
	testenv.Must(t, events.Purge(t.Context()))
	r.stream.Wait(t, purged, testenv.Is(event.TypeResyncEnd))
	deliver = deliver.Again(t)
	gaps := r.accepted("/", 3)[1:]
	equal(t, []string{"behind", "stream-loss"}, slices.Sorted(slices.Values(fields(gaps, "data.reason"))))
	for _, d := range gaps {
		var parsed cloudevents.Event
		testenv.Must(t, json.Unmarshal(d.Body, &parsed))
		testenv.Must(t, parsed.Validate())
	}
	r.counts(deliver, "behind_total", "all", 1)
	r.shows(deliver, "routes.0.[behind].#", "1")
	has(t, r.command(deliver, 0, "routes"), "fell behind the stream's retention")
}

func TestALostDurableOrStateLosesNothing(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	deliver := r.deliver(`routes: [{name: all, webhook: {url: $URL/}}]`)
	r.put("a", "1")
	r.accepted("/", 1)
	js := r.jetStream()
	testenv.Must(t, js.DeleteStream(t.Context(), "ROUTES_"+streamName))
	r.shows(deliver, "routes.0.[state,backlog]", `["running",0]`)
	equal(t, 0, deliver.Stop(t))

	r.published(r.put("b", "1"))
	events, err := js.Stream(t.Context(), streamName)
	testenv.Must(t, err)
	deleted := 0
	for name := range events.ConsumerNames(t.Context()).Name() {
		if strings.HasPrefix(name, "route-all-") {
			testenv.Must(t, js.DeleteConsumer(t.Context(), streamName, name))
			deleted++
		}
	}
	equal(t, 1, deleted)
	deliver.Again(t)
	equal(t, []string{"a", "b"}, fields(r.accepted("/", 2), "data.ref.name"))
}

func TestRetryAfterIsKept(t *testing.T) {
	r := newRig(t)
	asked := false
	r.receiver.SetAnswer(func(_ testenv.Delivery, header http.Header) int {
		if asked {
			return http.StatusAccepted
		}
		asked = true
		header.Set("Retry-After", "2")
		return http.StatusServiceUnavailable
	})
	r.run(configMaps+`routes: [{name: all, webhook: {url: $URL/}}]`, 1)
	r.put("a", "1")
	if waited := r.accepted("/", 1)[0].At.Sub(r.receiver.Tries()[0].At); waited < 2*time.Second {
		t.Errorf("tried again after %s", waited)
	}
}

func TestDebounceDropsAnEventThatALaterOneReplaces(t *testing.T) {
	r := newRig(t)
	r.run(configMaps+`routes: [{name: r, when: 'object.data.v != "other"', debounce: 10s, webhook: {url: $URL/, body: ["{{ .event.name }}={{ .object.data.v }}"]}}]`, 1)
	began := time.Now()
	for _, change := range [][2]string{{"a", "down"}, {"b", "down"}, {"a", "up"}, {"b", "other"}} {
		r.put(change[0], change[1])
	}
	got := r.accepted("/", 2)
	equal(t, []string{"a=up", "b=down"}, slices.Sorted(slices.Values(fields(got, "0"))))
	if early := got[0].At.Sub(began); early < 10*time.Second {
		t.Errorf("the first came after %s", early)
	}
	r.counts(r.bridge, "throttled_total", "r", 1)
}
