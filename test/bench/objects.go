package main

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/internal/testenv"
)

// stampKey is the annotation that holds the time of an object's write, in Unix nanoseconds.
const stampKey = "bench.kubewake.io/written"

type object interface {
	metav1.Object
	runtime.Object
}

// objects is a set of objects in etcd, and the truth that streams are checked against.
// They are written there directly, as the API server stores them, which is many times faster than through it.
type objects struct {
	resource string
	// perTxn keeps a transaction under etcd's limits of 128 operations and 1.5 MiB.
	perTxn int
	build  func(i int) object

	mu       sync.Mutex
	versions []version
}

//go:embed pod.yaml
var podYAML []byte

const podNamespaces = 50

func podNamespace(i int) string { return fmt.Sprintf("team-%02d", i%podNamespaces) }

func newPods(t testenv.TB, n int) *objects {
	var template corev1.Pod
	testenv.Must(t, yaml.UnmarshalStrict(podYAML, &template))
	return &objects{resource: "pods", perTxn: 128, versions: make([]version, n), build: func(i int) object {
		pod := template.DeepCopy()
		pod.Namespace, pod.Name = podNamespace(i), fmt.Sprintf("%s%05d", pod.GenerateName, i)
		pod.Spec.NodeName = fmt.Sprintf("node-%03d", i%200)
		pod.Status.ContainerStatuses[0].ContainerID = fmt.Sprintf("containerd://%x", sha256.Sum256([]byte(pod.Name)))
		return pod
	}}
}

// newConfigMaps makes ConfigMaps that each hold size bytes of random text.
func newConfigMaps(n, size int, namespace func(i int) string) *objects {
	return &objects{resource: "configmaps", perTxn: min(128, 1<<20/size), versions: make([]version, n), build: func(i int) object {
		random := make([]byte, size*3/4)
		_, _ = rand.NewChaCha8(sha256.Sum256([]byte(strconv.Itoa(i)))).Read(random) // never fails
		return &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace(i), Name: fmt.Sprintf("web-settings-%06d", i), CreationTimestamp: metav1.Now()},
			Data:       map[string]string{"value": base64.StdEncoding.EncodeToString(random)},
		}
	}}
}

func allIn(namespace string) func(int) string { return func(int) string { return namespace } }

func (o *objects) count() int { return len(o.versions) }

// state returns every object's current version.
func (o *objects) state() []version {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.versions)
}

// every returns the indexes of each step-th object.
func (o *objects) every(step int) []int {
	var indexes []int
	for i := 0; i < o.count(); i += step {
		indexes = append(indexes, i)
	}
	return indexes
}

var storedEncoding = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

// put writes objects in one transaction, and returns their new versions.
func (o *objects) put(t testenv.TB, etcd *clientv3.Client, indexes ...int) ([]version, error) {
	var ops []clientv3.Op
	var written []version
	for _, i := range indexes {
		obj := o.build(i)
		key := "/registry/" + o.resource + "/" + obj.GetNamespace() + "/" + obj.GetName()
		sum := sha256.Sum256([]byte(key))
		obj.SetUID(types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])))
		annotations := map[string]string{stampKey: strconv.FormatInt(time.Now().UnixNano(), 10)}
		maps.Copy(annotations, obj.GetAnnotations())
		obj.SetAnnotations(annotations)
		var value bytes.Buffer
		if err := storedEncoding.Encode(obj, &value); err != nil {
			return nil, err
		}
		ops = append(ops, clientv3.OpPut(key, value.String()))
		written = append(written, version{namespace: obj.GetNamespace(), name: obj.GetName(), uid: string(obj.GetUID())})
	}
	reply, err := etcd.Txn(t.Context()).Then(ops...).Commit()
	if err != nil {
		return nil, fmt.Errorf("writing %s into etcd: %w", o.resource, err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for n, i := range indexes {
		written[n].resourceVersion = strconv.FormatInt(reply.Header.Revision, 10)
		if reply.Header.Revision > o.versions[i].revision() { // two writes of one object can overlap
			o.versions[i] = written[n]
		}
	}
	return written, nil
}

// putAll writes objects, perTxn of them at each revision, and returns their new versions.
func (o *objects) putAll(t testenv.TB, etcd *clientv3.Client, indexes []int, perTxn int) []version {
	var group errgroup.Group
	group.SetLimit(16)
	for chunk := range slices.Chunk(indexes, perTxn) {
		group.Go(func() error {
			_, err := o.put(t, etcd, chunk...)
			return err
		})
	}
	testenv.Must(t, group.Wait())
	state := o.state()
	written := make([]version, len(indexes))
	for n, i := range indexes {
		written[n] = state[i]
	}
	return written
}
