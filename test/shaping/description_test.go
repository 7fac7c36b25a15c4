package shaping

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/log"
	jslog "github.com/kubewake/kubewake/internal/log/jetstream"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

// mice installs a CRD with all that a description can take from one, and returns its group.
func (r *rig) mice(shortName string) string {
	r.t.Helper()
	group := r.ns + ".example.com"
	kube.Apply(r.t, "", fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mice.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {plural: mice, singular: mouse, kind: Mouse, shortNames: [%[2]s], categories: [pets]}
  versions:
    - name: v1alpha1
      served: true
      storage: false
      schema: {openAPIV3Schema: {type: object}}
      additionalPrinterColumns: [{name: Old, type: string, jsonPath: .spec.old}]
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {fur: {type: string}}}}}}
      additionalPrinterColumns: [{name: Fur, type: string, jsonPath: .spec.fur, priority: 1, description: its coat}]
      selectableFields: [{jsonPath: .spec.fur}]
`, group, shortName))
	return group
}

// description waits for a source's first description after the mark.
func (r *rig) description(mark uint64, source string) (d event.Description, seq uint64) {
	r.t.Helper()
	m := r.stream.Wait(r.t, mark, testenv.Is(event.TypeDescription), testenv.From(source))
	testenv.Must(r.t, json.Unmarshal(m.Data, &d))
	return d, m.Seq
}

func TestTheStreamDescribesItsSources(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	group := r.mice("ms")
	r.start(4,
		"name: mice, resource: mice."+group+", namespaces: [$NS], managedFields: true",
		"resource: secrets, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, labelSelector: a=b, fieldSelector: type=Opaque",
		"resource: limitranges, excludeNamespaces: [b, a], keep: [spec], filter: 'has(object.spec)'",
		"resource: nodes, metadataOnly: true",
	)
	version, err := kube.Client.Discovery().ServerVersion()
	testenv.Must(t, err)
	for source, want := range map[string]event.Description{
		"mice": {
			Group: group, Resource: "mice", Singular: "mouse", Kind: "Mouse", Namespaced: true, ShortNames: []string{"ms"}, Categories: []string{"pets"},
			Columns:          []event.Column{{Name: "Fur", Type: "string", JSONPath: ".spec.fur", Priority: 1, Description: "its coat"}},
			SelectableFields: []string{".spec.fur"}, Namespaces: []string{r.ns},
		},
		"secrets": {
			Resource: "secrets", Singular: "secret", Kind: "Secret", Namespaced: true, Cut: []string{"redaction"},
			NamespaceSelector: "kubernetes.io/metadata.name=" + r.ns, LabelSelector: "a=b", FieldSelector: "type=Opaque",
		},
		"limitranges": {
			Resource: "limitranges", Singular: "limitrange", Kind: "LimitRange", Namespaced: true, ShortNames: []string{"limits"},
			ExcludeNamespaces: []string{"a", "b"}, Filter: "has(object.spec)", Cut: []string{"keep"},
		},
		"nodes": {Resource: "nodes", Singular: "node", Kind: "Node", ShortNames: []string{"no"}, Cut: []string{"metadataOnly"}},
	} {
		want.Version, want.ServerVersion = "v1", version.GitVersion
		want.StatusSubresource = new(source == "nodes")
		got, _ := r.description(0, source)
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(want, "Fingerprint")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", source, diff)
		}
	}

	mark := r.stream.Last(t)
	r.mice("mo")
	if got, _ := r.description(mark, "mice"); !slices.Equal(got.ShortNames, []string{"mo"}) {
		t.Errorf("after the CRD changed, the short names are %v", got.ShortNames)
	}
	if all := r.stream.Messages(t).Where(testenv.Is(event.TypeDescription)); len(all) != 5 {
		t.Errorf("%d descriptions were published, want one for each source and one for the change", len(all))
	}
}

func TestAnObjectIsTiedToTheDescriptionItWasPublishedUnder(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATS(t)
	r := newRigOn(t, broker)
	const whole, other = "resource: configmaps, namespaces: [$NS]", "resource: secrets, namespaces: [$NS]"
	r.put("a", "1")
	r.start(2, whole+", drop: [data]", other)
	r.description(0, "configmaps")
	between := time.Now()
	mark := r.reload(whole, other)
	r.watching(mark, 1)
	r.description(mark, "configmaps")

	stream := &jslog.Stream{JS: testenv.JetStream(t, broker.Connect(t)), Stream: "KUBEWAKE_test"}
	view, err := state.Open(t.Context(), stream.Reader(log.Selection{Prefix: "k8s", Cluster: "test", Sources: []string{"configmaps"}, Namespaces: []string{r.ns}}, slog.Default()))
	all := view.Descriptions
	testenv.Must(t, err)
	if newest := all.Newest(); len(newest) != 1 || newest["configmaps"].Kind != "ConfigMap" || newest["configmaps"].Cut != nil {
		t.Errorf("a reader of one source has %+v", newest)
	}
	key := wire.Key{Cluster: "test", Source: "configmaps", Namespace: r.ns, Name: "a"}
	for at, cuts := range map[time.Time]int{between.Add(-time.Hour): 1, between: 1, time.Now(): 0, {}: 0} {
		if d, ok := all.At(key, at); !ok || len(d.Cut) != cuts {
			t.Errorf("at %s the description is %+v", at, d)
		}
	}
	for _, at := range []time.Time{between, {}} {
		read, err := state.Read(t.Context(), view, at, func(e *wire.Event) *wire.Event { return e })
		testenv.Must(t, err)
		e := read.Objects[0]
		if d, ok := all.Of(e); !ok || (d.Cut == nil) != strings.Contains(string(e.Object), `"data"`) || (d.Cut == nil) != at.IsZero() {
			t.Errorf("%s is described by %+v", e.Object, d)
		}
	}
	if _, ok := all.Of(&wire.Event{Key: key, FeedHeader: "config=0123456789abcdef"}); ok {
		t.Error("an unknown fingerprint has a description")
	}
}

func TestADescriptionOutlastsRetentionAndNeedsNoRightToCRDs(t *testing.T) {
	t.Parallel()
	broker := testenv.StartNATS(t)
	r := newRigOn(t, broker)
	group := r.mice("ms")
	kube.Apply(t, r.ns, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mice}
rules: [{apiGroups: [%s], resources: [mice], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mice}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mice}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: %s}]
`, group, r.ns))
	r.options.Kubeconfig = kube.KubeconfigFor(t, kube.Addr, kube.UserToken(r.ns, "system:authenticated"))
	r.options.Config = "nats: {stream: {maxAge: 8s}}\n" + r.config("name: mice, resource: mice."+group+", namespaces: [$NS]")
	r.bridge = testenv.StartBridge(t, r.options)
	r.watching(0, 1)

	first, seq := r.description(0, "mice")
	if first.Columns != nil || first.SelectableFields != nil || first.ServerVersion == "" || !slices.Equal(first.ShortNames, []string{"ms"}) {
		t.Errorf("without the right, the description is %+v", first)
	}
	if again, _ := r.description(seq, "mice"); !cmp.Equal(first, again) {
		t.Errorf("it was renewed as %+v", again)
	}
	both := r.stream.Messages(t).Where(testenv.Is(event.TypeDescription))
	if apart := both[1].Time.Sub(both[0].Time); apart < 3900*time.Millisecond {
		t.Errorf("it was renewed after %s, before half of maxAge", apart)
	}
	for line := range strings.Lines(r.bridge.Log()) {
		if strings.Contains(line, "customresourcedefinitions") && !strings.Contains(line, "DEBUG") {
			t.Errorf("the bridge logs %s", line)
		}
	}
}
