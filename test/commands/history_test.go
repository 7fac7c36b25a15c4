package commands

import (
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// This source has no changes in its events, and more objects than are looked up one by one.
func TestHistoryFindsEarlierForms(t *testing.T) {
	r := newRig(t)
	const objects = 60
	for i := range objects {
		kube.PutConfigMap(t, r.ns, "m"+strconv.Itoa(i), map[string]string{"v": "old" + strconv.Itoa(i)})
	}
	r.start(configMaps, 1)
	r.put("m7", "older")
	r.put("m7", "old7")
	since := now()
	var want []string
	for i := range objects {
		n := strconv.Itoa(i)
		kube.PutConfigMap(t, r.ns, "m"+n, map[string]string{"v": "new"})
		want = append(want, `modified configmaps NS/m`+n+` data.v: "old`+n+`" → "new"`)
	}
	r.put("brief", "1")
	r.remove("brief")
	r.run(0, "resync", "--full")
	until := now()
	r.put("m0", "later")

	p := r.run(0, "history", "--since", since, "--until", until)
	same(t, r.lines(p)[:objects+2], append(want, "added configmaps NS/brief", "deleted configmaps NS/brief")...)
	has(t, p.Stderr(), "hidden: 60 snapshots;")
	lacks(t, p.Stdout(), "later")
	if got := gjson.Get(r.run(0, "history", "cm", "m7", "-o", "json").Stdout(), "..#.data.changes.0.to").Raw; got != `["older","old7","new"]` {
		t.Errorf("the life of m7: %s", got)
	}
	p = r.run(1, "diff", "--from", since, "--to", until, "-o", "json")
	field(t, p, "differences.#", "60")
	field(t, p, `differences.#(ref.name=="m59").changes`, `[{"path":"data.v","from":"old59","to":"new"}]`)
	has(t, r.run(0, "diff", "cm", "m1", "--from", until).Stderr(), "no difference")
	has(t, r.run(1, "history", "cm", "never").Stderr(), `has no object "never"`)
}

func TestLabelsSelect(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("leaves", "1", "app=web")
	r.put("joins", "1")
	r.put("other", "1", "app=db")
	r.put("goes", "1", "app=web")
	since := now()
	r.put("leaves", "1")
	r.put("leaves", "2")
	r.put("joins", "2")
	r.put("joins", "2", "app=web")
	r.put("other", "2", "app=db")
	r.remove("goes")
	until := now()
	r.put("goes", "back")

	want := []string{
		`modified configmaps NS/leaves metadata.labels.app: "web" → none`, `modified configmaps NS/joins metadata.labels.app: none → "web"`,
		"deleted configmaps NS/goes",
	}
	same(t, r.lines(r.run(0, "history", "-l", "app=web", "--since", since)), want...)
	same(t, r.lines(r.run(0, "tail", "-l", "app=web", "--since", since, "--until", until)), want...)
	same(t, r.lines(r.run(0, "tail", "cm", r.ns+"/goes", "--since", since, "--until", until)), want[2])
	field(t, r.run(1, "diff", "-l", "app=web", "--from", since, "--to", until, "-o", "json"), "differences.#.[ref.name,action,changes.#.path]",
		`[["goes","removed"],["joins","changed",["data.v","metadata.labels.app"]],["leaves","changed",["data.v","metadata.labels.app"]]]`)
	same(t, strings.Fields(r.run(0, "get", "cm", "-l", "app in (web,db)", "-o", "name").Stdout()), "configmap/joins", "configmap/other")
	field(t, r.run(0, "get", "cm", "--deleted", "--at", until, "-o", "json"), namesAndValues, `[["goes","1"]]`)
	field(t, r.run(0, "get", "cm", "--deleted", "-o", "json"), "objects", `[]`)
	export := r.run(0, "export", "-l", "app=db", "-n", r.ns)
	has(t, export.Log(), "name: other", "kubectl create namespace")
	lacks(t, export.Stdout(), "joins")
	has(t, r.run(0, "export", "cm", r.ns+"/joins").Stdout(), "name: joins")
	has(t, r.run(1, "export", "cm", "secrts").Stderr(), "neither a source nor an object")
}

func TestOutagesAreSaid(t *testing.T) {
	r := newRig(t)
	beforeAll := now()
	r.start(configMaps, 1)
	r.put("a", "1")
	healthy := now()
	r.put("b", "1")
	r.bridge.Kill()
	version := kube.PutConfigMap(t, r.ns, "a", map[string]string{"v": "2"}).ResourceVersion
	down := now()
	has(t, r.run(0, "history", "--since", healthy).Stdout(), "outage the bridge was down from", "what changed since is not known")
	has(t, r.run(1, "diff", "cm", "a", "--from", healthy).Stderr(), "incomplete: the bridge was down")
	r.bridge = r.bridge.Again(t)
	r.stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == version })

	// The change was seen after this window, but may have been made inside it.
	p := r.run(0, "history", "--since", healthy, "--until", down)
	has(t, p.Stdout(), "outage the bridge was down from", `data.v: "1" → "2" (seen late`)
	has(t, r.run(0, "tail", "--since", down, "--no-follow").Stdout(), "outage", "(seen late")
	p = r.run(0, "history", "cm", "a", "--since", healthy, "-o", "json")
	has(t, p.Log(), `"latesince":`, "kubewake: the bridge was down")
	p = r.run(1, "get", "cm", "--at", down, "-o", "json")
	field(t, p, "complete", "false")
	has(t, p.Log(), `"asOf"`, "the bridge was down from", "so what the stream knew was")
	field(t, r.run(0, "get", "cm", "--at", healthy, "-o", "json"), "complete", "true")
	for _, args := range [][]string{{"export"}, {"export", "cm", "a"}} {
		p = r.run(1, append(args, "--at", down)...)
		has(t, p.Stderr(), "the bridge was down from", "--incomplete")
		same(t, strings.Fields(p.Stdout()))
		has(t, r.run(1, append(args, "--at", down, "--incomplete")...).Stdout(), `v: "1"`)
	}
	for _, command := range [][]string{{"tail", "--no-follow"}, {"history"}} {
		has(t, r.run(0, append(command, "--since", beforeAll)...).Stderr(), "the stream began at")
	}

	r.bridge.WriteConfig(t, r.config("sources: [{resource: secrets, namespaces: [NS]}]"))
	r.stream.Wait(t, 0, testenv.InState(event.StateClosed))
	closed := now()
	for _, args := range [][]string{{"get", "cm"}, {"get", "cm", "-n", r.ns}} {
		has(t, r.run(1, append(args, "--at", closed)...).Stderr(), "configmaps in "+r.ns+" was closed from")
	}
	p = r.run(1, "diff", "cm", "b", "--from", now(), "-o", "json")
	field(t, p, "differences", "[]")
	has(t, p.Stderr(), "was not being followed")

	testenv.Must(t, r.jetStream().Purge(t.Context(), jetstream.WithPurgeKeep(2)))
	has(t, r.run(0, "history", "--since", healthy).Stderr(), "retention has removed what came before")
}

// A short maxAge makes heartbeats frequent, and so the silence short.
func TestTailSaysSilence(t *testing.T) {
	r := newRig(t)
	r.start(configMaps+"\nnats: {stream: {maxAge: 8s}}", 1)
	tail := r.follow()
	r.bridge.Kill()
	tail.WaitLog(t, "nothing has come from the bridge since")
	r.bridge = r.bridge.Again(t)
	tail.WaitLog(t, "running, epoch")
	has(t, tail.Stdout(), "outage the bridge was down from")
}

func TestCutObjectsAreNotExported(t *testing.T) {
	r := newRig(t)
	secret := func(value string) {
		kube.Apply(t, r.ns, `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: `+value+`}}`)
	}
	secret("one")
	kube.PutConfigMap(t, r.ns, "flags", map[string]string{"v": "1", "w": "2"})
	const secrets = "sources: [{resource: secrets, namespaces: [NS]}, {resource: cm, namespaces: [NS]"
	r.start(secrets+", drop: [data.w]}]", 2)
	since := now()
	secret("two")
	r.settle()

	p := r.run(1, "export", "-n", r.ns)
	has(t, p.Stderr(), "left out secrets "+r.ns+"/db, which was cut (by redaction)", "/flags, which was cut (by drop)", "lacks 2 objects")
	lacks(t, p.Stdout(), "kind")
	p = r.run(0, "get", "secrets", "-o", "yaml")
	has(t, p.Stdout(), "---\n# kubewake: this object was cut (by redaction). Do not apply it")
	has(t, p.Stderr(), "Do not apply")
	has(t, r.run(0, "history", "--since", since).Stdout(), "/db (a Secret's values are not published")
	has(t, r.run(1, "diff", "--from", since).Stdout(), "a Secret's values are not published")

	// What was cut then stays so, whatever the config says now.
	last := r.stream.Last(t)
	r.bridge.WriteConfig(t, r.config(secrets+"}]"))
	r.stream.Wait(t, last, testenv.Is(event.TypeResyncEnd), testenv.From("configmaps"))
	has(t, r.run(0, "export", "cm").Stdout(), `w: "2"`)
	has(t, r.run(1, "export", "cm", "--at", since).Stderr(), "by drop")
	r.run(0, "diff", "cm", "--from", since)

	// With no description, it is not known what was cut.
	r.bridge.Stop(t)
	testenv.Must(t, r.jetStream().Purge(t.Context(), jetstream.WithPurgeSubject("k8s.test.*._all."+event.TokenDescription)))
	if p = r.run(1, "export"); p.Stdout() != "" {
		t.Errorf("it printed %s", p.Stdout())
	}
	p = r.run(1, "export", "--incomplete")
	has(t, p.Stderr(), "/db, which was cut (it shows no values)", "does not describe configmaps")
	has(t, p.Stdout(), "name: flags")
	has(t, r.run(0, "get", "cm", "-o", "yaml").Stdout(), "kubewake may have cut this object")
}

func TestWindowsAndSelectorsAreChecked(t *testing.T) {
	t.Parallel()
	for args, says := range map[string]string{
		"diff": "--from 1h", "diff --from 1h --to 2h": "is before --from", "tail --until 1m": "add --since",
		"history pods --related": "takes one object", "get pods -l a=(": "unable to parse",
	} {
		p, status := testenv.RunBridge(t, testenv.BridgeOptions{Args: strings.Fields(args)})
		if has(t, p.Log(), says); status != 2 {
			t.Errorf("%s: exit status %d", args, status)
		}
	}
}
