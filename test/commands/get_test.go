package commands

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/kubewake/kubewake/internal/testenv"
)

func now() string { return time.Now().Format(time.RFC3339Nano) }

const namesAndValues = "objects.#.[ref.name,object.data.v]"

func TestGet(t *testing.T) {
	r := newRig(t)
	other := kube.Namespace(t)
	kube.PutConfigMap(t, other, "a", map[string]string{"v": "far"})
	beforeAll := now()
	r.start("sources: [{resource: configmaps, namespaces: [NS, "+other+"]}, {resource: namespaces, fieldSelector: metadata.name=NS}]", 3)
	r.put("b.c", "1")
	r.put("a", "1")
	then := now()
	r.put("a", "2")
	r.remove("b.c")
	r.put("d", "1")

	p := r.run(0, "get", "cm", "-n", r.ns, "-o", "json")
	field(t, p, namesAndValues, `[["a","2"],["d","1"]]`)
	field(t, p, "complete", "true")
	field(t, r.run(0, "get", "cm", "-n", r.ns, "--at", then, "-o", "json"), namesAndValues, `[["a","1"],["b.c","1"]]`)
	field(t, r.run(0, "get", "cm", "a", "-o", "json"), "objects.#", "2")
	has(t, r.run(0, "get", "cm", r.ns+"/b.c", "--at", then, "-o", "yaml").Stdout(), "---\napiVersion: v1\nkind: ConfigMap\n", `v: "1"`)
	has(t, r.run(0, "get", "cm").Stdout(), "NAMESPACE NAME", other+" a ", r.ns+" d ")
	lacks(t, r.run(0, "get", "ns", r.ns).Stdout(), "NAMESPACE")
	has(t, r.run(1, "get", "cm", "b.c", "-n", r.ns).Stderr(), `has no object "`+r.ns+`/b.c"`)
	has(t, r.run(0, "get", "cm", "-n", "nowhere").Stderr(), "has no objects")
	has(t, r.run(1, "get", "cm", "--at", beforeAll).Stderr(), "it began later")

	r.bridge.Stop(t)
	has(t, r.run(0, "get", "cm").Stderr(), "may be out of date: the bridge is stopped")
}

func TestGetSaysWhatRetentionTook(t *testing.T) {
	r := newRig(t)
	quiet := kube.Namespace(t)
	kube.PutConfigMap(t, quiet, "q", nil)
	r.start("sources: [{resource: configmaps, namespaces: [NS, "+quiet+"]}]", 2)
	r.put("a", "1")
	tooEarly := now()
	kept := r.put("b", "1")
	then := now()
	r.run(0, "resync", "--full")
	r.bridge.Stop(t)
	testenv.Must(t, r.jetStream().Purge(t.Context(), jetstream.WithPurgeSequence(kept.Seq)))

	p := r.run(1, "get", "cm", "--at", then, "-o", "json")
	field(t, p, namesAndValues, `[["b","1"]]`)
	field(t, p, "complete", "false")
	has(t, p.Stderr(), "incomplete: the stream lacks objects: configmaps in "+r.ns+" had 2 objects", "removed the messages of 1", "removed all that configmaps in "+quiet)
	has(t, r.run(1, "get", "cm", r.ns+"/a", "--at", then).Stderr(), "incomplete")
	r.run(0, "get", "cm", r.ns+"/b", "--at", then)
	has(t, r.run(1, "get", "cm", "--at", tooEarly).Stderr(), "retention has removed them")
	field(t, r.run(0, "get", "cm", "-o", "json"), "objects.#", "3")
}

func TestGetSweepsBelowTheFloor(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	ghost := r.put("ghost", "1")
	removal := r.remove("ghost")
	r.put("real", "1")
	r.run(0, "resync", "--full")
	r.bridge.Stop(t)
	// This is how a hub looks after its origin stream was recreated: a put with no removal.
	testenv.Must(t, r.jetStream().DeleteMsg(t.Context(), removal.Seq))
	if last, err := r.jetStream().GetLastMsgForSubject(t.Context(), ghost.Tokens.String()); err != nil || last.Sequence != ghost.Seq {
		t.Fatalf("the ghost is not in the stream: %v", err)
	}
	field(t, r.run(0, "get", "cm", "-o", "json"), namesAndValues, `[["real","1"]]`)
}

func TestHubStream(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	last := r.put("a", "1").Seq
	hub := jetstream.StreamConfig{Name: "HUB", Sources: []*jetstream.StreamSource{{Name: streamName}}}
	_, err := testenv.JetStream(t, r.broker.Connect(t)).CreateStream(t.Context(), hub)
	testenv.Must(t, err)
	testenv.ReadStream(t, r.broker.Connect(t), "HUB").Wait(t, last-1, testenv.Named("a"))
	options := testenv.BridgeOptions{Config: "cluster: test\nnats: {stream: {name: HUB}}"}
	field(t, r.runWith(options, 0, "get", "cm", "-o", "json"), namesAndValues, `[["a","1"]]`)
	has(t, r.runWith(options, 0, "status", "--check").Stdout(), "watching 1 ")
}

func TestGetReadsMoreThanOnePull(t *testing.T) {
	r := newRig(t)
	const objects = 24
	for i := range objects {
		kube.PutConfigMap(t, r.ns, strconv.Itoa(i), map[string]string{"v": strings.Repeat("x", 700<<10)})
	}
	r.start(configMaps, 1)
	if lines := strings.Count(r.run(0, "get", "cm").Stdout(), "\n"); lines != 1+objects {
		t.Errorf("%d lines, want a heading and %d objects", lines, objects)
	}
}
