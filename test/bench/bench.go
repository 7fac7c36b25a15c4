package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

// bench is the servers that all works share, and the results so far.
type bench struct {
	options
	kube       *testenv.Kube
	kubeconfig string
	nats       broker
	// servers must be idle before a contender starts.
	servers  []*testenv.NATS
	programs string
	idlers   *idlers
	// released is the released program, or empty if there is no git history to build it from.
	released string
	streams  int

	// loaded is what etcd holds; pods is among it, or nil.
	loaded []*objects
	pods   *objects
	// catchUpRate is zero unless that work has run.
	catchUpRate float64

	report
}

func newBench(t testenv.TB, o options) *bench {
	b := &bench{options: o, programs: filepath.Join(testenv.Root(t), "bin", "bench")}
	t.Logf("building the contenders")
	readAfresh(t, testenv.Binary(t))
	build := exec.Command("go", "build", "-C", testenv.Root(t), "-buildvcs=false", "-ldflags=-w", "-o", b.programs+"/", "./test/bench/internal/...")
	build.Stderr = os.Stderr
	testenv.Must(t, build.Run())

	if release, ok := testenv.Released(t); ok {
		b.released = readAfresh(t, release.Binary)
	} else {
		t.Logf("with no git history, the row beside the released program is left out")
	}

	t.Logf("starting the servers")
	b.kube = testenv.StartKube(t)
	b.kubeconfig = b.kube.Kubeconfig(t)
	b.servers = []*testenv.NATS{testenv.StartNATS(t)}
	b.nats = newBroker(t, b.servers[0].URL(), 1)
	return b
}

// readAfresh drops a program from the page cache, and runs it once. That puts two on equal terms:
// how much of its file a process maps depends on how the file came into the cache.
func readAfresh(t testenv.TB, program string) string {
	const script = `sync "$0" && dd if="$0" iflag=nocache count=0 && "$0" version`
	if output, err := exec.Command("sh", "-c", script, program).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, output)
	}
	return program
}

// scaled applies -scale to a number of objects.
func (b *bench) scaled(n int) int { return max(2, int(math.Round(float64(n)*b.scale))) }

// lasting applies -scale to a time of observation.
func (b *bench) lasting(d time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(d)*min(b.scale, 1)))
}

// load makes these the cluster's only pods and ConfigMaps, so that no work pays for another's.
func (b *bench) load(t testenv.TB, sets ...*objects) {
	b.kube.Kill()
	b.pods = nil
	for _, resource := range []string{"pods", "configmaps"} {
		_, err := b.kube.Etcd.Client.Delete(t.Context(), "/registry/"+resource+"/", clientv3.WithPrefix())
		testenv.Must(t, err)
	}
	if b.loaded != nil {
		b.kube.Etcd.Compact(t)
	}
	b.loaded = sets
	for _, set := range sets {
		t.Logf("  writing %s %s", whole(set.count()), set.resource)
		set.putAll(t, b.kube.Etcd.Client, set.every(1), set.perTxn)
	}
	b.kube.Start(t)
	b.awaitCache(t)
}

// loadPods loads the pods that most works share, unless they are there.
func (b *bench) loadPods(t testenv.TB) *objects {
	if b.pods == nil {
		pods := newPods(t, b.scaled(20_000))
		b.load(t, pods)
		b.pods = pods
		// The API server's first list is its slowest, and must not fall to one contender.
		scope(t, func(t testenv.TB) { _, b.podBytes = b.runLimit(t) })
	}
	return b.pods
}

// awaitCache waits until the API server's watch cache has all that was written into etcd.
func (b *bench) awaitCache(t testenv.TB) {
	for _, set := range b.loaded {
		// Only the cache answers a list that has a resourceVersion and a selector.
		options := &metav1.ListOptions{
			ResourceVersion: newestOf(set.state()).resourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, LabelSelector: "none",
		}
		testenv.Within(t, patience, "the watch cache", func() error {
			return b.kube.Client.CoreV1().RESTClient().Get().Namespace(corev1.NamespaceDefault).Resource(set.resource).
				VersionedParams(options, metav1.ParameterCodec).MaxRetries(0).Do(t.Context()).Error()
		})
	}
}

// settle lets the servers finish what the last run left them, such as a collection, for up to 3 s.
func (b *bench) settle(t testenv.TB) {
	runtime.GC()
	used := func() time.Duration {
		kube, nats := b.serversCPU(t)
		return kube + nats
	}
	const window = 100 * time.Millisecond
	for range 30 {
		before := used()
		if time.Sleep(window); used()-before <= window/5 {
			return
		}
	}
}

// serversCPU returns the CPU time so far of the API server with its etcd, and of NATS.
func (b *bench) serversCPU(t testenv.TB) (kube, nats time.Duration) {
	for _, server := range b.servers {
		nats += cpuSoFar(t, server.Process().PID())
	}
	return cpuSoFar(t, b.kube.Process().PID()) + cpuSoFar(t, b.kube.Etcd.Process().PID()), nats
}

// scope runs body with cleanups of its own, so that its processes and streams go at once.
func scope(t testenv.TB, body func(testenv.TB)) {
	if testenv.Run(body) != 0 {
		t.Fatalf("a run failed")
	}
}
