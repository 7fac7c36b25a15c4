package shaping

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestNamespaceSelector(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	label := func(value string) uint64 {
		mark := r.stream.Last(t)
		r.patch(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, "", r.ns, `{"metadata":{"labels":{"team":"`+value+`"}}}`)
		return mark
	}
	r.put("a", "")
	r.put("b", "")
	r.start(0, `resource: configmaps, namespaceSelector: {team: $NS}`)
	const opening = "begin initial full, snapshot a, snapshot b, end initial full gap"
	r.expect(label(r.ns), "configmaps", opening)
	r.expect(label("other"), "configmaps", "begin closed full, released a closed, released b closed, end closed full gap")
	r.stream.Wait(t, 0, testenv.InState(event.StateClosed))
	mark := label(r.ns)
	r.expect(mark, "configmaps", opening)
	mark = r.watching(mark, 1)

	// No controller runs, so the namespace is Terminating until DeleteNamespace finishes it.
	testenv.Must(t, kube.Client.CoreV1().Namespaces().Delete(t.Context(), r.ns, metav1.DeleteOptions{}))
	r.bridge = r.bridge.Again(t)
	r.put("a", "terminating")
	r.expect(mark, "configmaps", "modified a")
	kube.DeleteNamespace(t, r.ns)
	r.expect(mark, "configmaps", "modified a, deleted a, deleted b, begin closed full, end closed full gap")
}

func TestNamespacesNeedOnlyRoles(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kube.Apply(t, r.ns, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: read}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read}
subjects: [{kind: User, name: %s}]`, r.ns))
	r.options.Kubeconfig = kube.KubeconfigFor(t, kube.Addr, kube.UserToken(r.ns))
	mark := r.start(1, `resource: cm, namespaces: $NS, labelSelector: a=b`, `resource: pods, namespaceSelector: {}`)
	r.stream.Wait(t, 0, waitingFor(`cannot list resource "namespaces"`))
	r.put("a", "", "a=b")
	r.expect(mark, "configmaps", "added a")
	r.put("a", "")
	r.expect(mark, "configmaps", "added a, released a selector")
}

func TestMovingBetweenAllNamespacesAndSome(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	other, label := kube.Namespace(t), "test="+r.ns
	r.put("a", "", label)
	kube.PutConfigMap(t, other, "b", nil, label)
	const source = `resource: configmaps, labelSelector: test=$NS`
	r.start(1, source)

	// Both feeds have a's subject, so the release must come before the snapshot.
	r.expect(r.reload(source+`, namespaces: $NS`), "configmaps",
		"begin closed full, released a closed, released b closed, end closed full gap, begin initial full, snapshot a, end initial full gap")
	r.expect(r.reload(source+`, excludeNamespaces: $NS`), "configmaps",
		"begin closed full, released a closed, end closed full gap, begin initial full, snapshot b, end initial full gap")

	mark := r.stream.Last(t)
	r.put("a", "excluded", label)
	kube.DeleteConfigMap(t, other, "b")
	r.expect(mark, "configmaps", "deleted b")
	r.expect(r.reload(source), "configmaps", "begin config full, snapshot a, end config full gap")
}
