//go:build node

package node

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubewake/kubewake/internal/testenv"
)

// The bridge, its embedded server and the command share the chart's default memory limit.
func TestCommandsFitBesideTheBridge(t *testing.T) {
	t.Parallel()
	const objects = 40_000
	watched := node.Kube.Namespace(t) // It is never deleted, which would take minutes.
	names := storeTemplates(t, watched, objects)
	in := installChart(t, fmt.Sprintf(`
embedded: {enabled: true}
config: {sources: [{resource: podtemplates, namespaces: [%s]}]}
`, watched))
	in.waitForObjects("podtemplates", objects)

	var got []string
	for _, name := range gjson.Get(in.exec("get", "podtemplates", "-o", "json"), "objects.#.object.metadata.name").Array() {
		got = append(got, name.Str)
	}
	if !slices.Equal(got, names) {
		t.Errorf("get printed %d objects, want all %d in order", len(got), len(names))
	}
	in.verify("40000 objects")
	if status := in.pods()[0].Status.ContainerStatuses[0]; status.RestartCount > 0 || !status.Ready {
		t.Errorf("the bridge did not stay up: %v", status.LastTerminationState)
	}
}

// storeTemplates writes PodTemplates of a pod's size, and returns their names in order. It writes to etcd,
// which is far faster than the API server. A quarter of each is random, so they do not all fit get's budget.
func storeTemplates(t *testing.T, namespace string, n int) (names []string) {
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	for i := range n {
		names = append(names, fmt.Sprintf("t%06d", i))
	}
	for batch := range slices.Chunk(names, 100) {
		var puts []clientv3.Op
		for _, name := range batch {
			args := []string{strings.Repeat("--verbose ", 300), ""}
			for len(args[1]) < 1000 {
				args[1] += rand.Text()
			}
			stored, err := runtime.Encode(encoder, &corev1.PodTemplate{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now()},
				Template:   corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web", Args: args}}}},
			})
			testenv.Must(t, err)
			puts = append(puts, clientv3.OpPut("/registry/podtemplates/"+namespace+"/"+name, string(stored)))
		}
		_, err := node.Etcd.Client.Txn(t.Context()).Then(puts...).Commit()
		testenv.Must(t, err)
	}
	return names
}
