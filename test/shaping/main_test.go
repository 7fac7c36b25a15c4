// Package shaping tests what sources choose and how they shape it, with the real binary and real servers.
package shaping

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

var kube *testenv.Kube

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) { kube = testenv.StartKube(t) })
}

// rig is a bridge with a NATS server and a namespace of its own.
type rig struct {
	t      *testing.T
	ns     string
	stream *testenv.Stream
	bridge *testenv.Bridge
	// options may be changed before start.
	options testenv.BridgeOptions
}

func newRig(t *testing.T) *rig { return newRigOn(t, testenv.StartNATS(t)) }

func newRigOn(t *testing.T, broker *testenv.NATS) *rig {
	return &rig{
		t: t, ns: kube.Namespace(t), stream: testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_test"),
		options: testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), NATS: broker.URL()},
	}
}

// config makes a file of sources, each the inside of a YAML flow map in which $NS is the rig's namespace.
func (r *rig) config(sources ...string) string {
	text := "cluster: test\nlog: {level: debug}\nsources:\n"
	for _, source := range sources {
		text += "  - {" + strings.ReplaceAll(source, "$NS", r.ns) + "}\n"
	}
	return text
}

// start starts the bridge, and waits until so many feeds are watching. It returns the stream's end.
func (r *rig) start(feeds int, sources ...string) uint64 {
	r.t.Helper()
	r.options.Config = r.config(sources...)
	r.bridge = testenv.StartBridge(r.t, r.options)
	return r.watching(0, feeds)
}

func (r *rig) watching(after uint64, feeds int) uint64 {
	r.t.Helper()
	all := r.stream.Until(r.t, fmt.Sprintf("%d feeds to be watching", feeds), func(all testenv.Messages) bool {
		seen := map[string]bool{}
		for _, m := range all.After(after).Where(testenv.InState(event.StateWatching)) {
			seen[m.Source] = true
		}
		return len(all) > 0 && len(seen) >= feeds
	})
	return all[len(all)-1].Seq
}

// reload rewrites the config file. It returns the stream's end from before.
func (r *rig) reload(sources ...string) uint64 {
	r.t.Helper()
	mark := r.stream.Last(r.t)
	r.bridge.WriteConfig(r.t, r.config(sources...))
	return mark
}

// expect waits until the object events and markers under a source after the mark are as many as
// want names, and compares them. Those of one type in a row may come in any order. It returns them.
func (r *rig) expect(mark uint64, source, want string) testenv.Messages {
	r.t.Helper()
	var got testenv.Messages
	r.stream.Until(r.t, want, func(all testenv.Messages) bool {
		got = all.After(mark).Where(testenv.From(source), testenv.Sequenced)
		return len(got) > strings.Count(want, ",")
	})
	for start := 0; start < len(got); {
		end := start + 1
		for end < len(got) && got[end].Type == got[start].Type {
			end++
		}
		slices.SortStableFunc(got[start:end], func(a, b testenv.Message) int { return cmp.Compare(a.Object.Ref.Name, b.Object.Ref.Name) })
		start = end
	}
	if text := strings.Join(got.Strings(), ", "); text != want {
		r.t.Fatalf("%s has\n%s\nwant\n%s", source, text, want)
	}
	return got
}

func (r *rig) put(name, value string, labels ...string) {
	r.t.Helper()
	kube.PutConfigMap(r.t, r.ns, name, map[string]string{"v": value}, labels...)
}

func (r *rig) patch(resource schema.GroupVersionResource, namespace, name, patch string) {
	r.t.Helper()
	_, err := kube.Dynamic.Resource(resource).Namespace(namespace).Patch(r.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	testenv.Must(r.t, err)
}

// widgets installs a CRD in a group of the rig's own, and returns it with its source's token.
func (r *rig) widgets() (schema.GroupVersionResource, string) {
	r.t.Helper()
	resource := kube.CreateCRD(r.t, r.ns+".example.com", "Widget", true)
	return resource, event.Escape(resource.GroupResource().String())
}

func (r *rig) putWidget(name, fields string) {
	r.t.Helper()
	kube.Apply(r.t, r.ns, fmt.Sprintf("apiVersion: %s.example.com/v1\nkind: Widget\nmetadata: {name: %s}\n%s", r.ns, name, fields))
}

func (r *rig) waitForMetric(line string) {
	r.t.Helper()
	r.bridge.Eventually(r.t, "a metric", func() error {
		if _, page := testenv.Get(r.bridge.HTTP + "/metrics"); !strings.Contains(page, "\n"+line+"\n") {
			return fmt.Errorf("no line %s", line)
		}
		return nil
	})
}

// wantJSON compares the JSON at each gjson path of a message's data. "" means absent.
func wantJSON(t *testing.T, m testenv.Message, want map[string]string) {
	t.Helper()
	for path, value := range want {
		if got := gjson.GetBytes(m.Data, path).Raw; got != value {
			t.Errorf("%s of %s: %s is %s, want %s", m, m.Source, path, got, value)
		}
	}
}
