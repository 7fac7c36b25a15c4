package commands

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const differences = "differences.#.[problem,name]"

// churn changes one object, and creates and deletes others, as fast as it can until stop is called.
func (r *rig) churn() (stop func() int) {
	ctx, cancel := context.WithCancel(r.Context())
	client := kube.Client.CoreV1().ConfigMaps(r.ns)
	var group errgroup.Group
	rounds := 0
	group.Go(func() error {
		for ; ctx.Err() == nil; rounds++ {
			hot := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "hot"}, Data: map[string]string{"v": "r" + strconv.Itoa(rounds)}}
			if _, err := client.Update(r.Context(), hot, metav1.UpdateOptions{}); err != nil {
				return err
			}
			hot.Name = fmt.Sprint("brief-", rounds)
			if _, err := client.Create(r.Context(), hot, metav1.CreateOptions{}); err != nil {
				return err
			}
			if rounds >= 3 {
				if err := client.Delete(r.Context(), fmt.Sprint("brief-", rounds-3), metav1.DeleteOptions{}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return func() int {
		cancel()
		testenv.Must(r, group.Wait())
		return rounds
	}
}

func TestVerifyUnderSteadyWritesThenStopped(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	for _, name := range []string{"hot", "gone", "changed", "reborn"} {
		r.put(name, "1")
	}
	stop := r.churn()
	after, raced := r.stream.Last(t), 0
	testenv.Eventually(t, "verify meets writes in flight", func() error {
		p := r.run(0, "verify", "--wait", "2m")
		has(t, p.Stdout(), "The stream agrees with the cluster")
		// Only a run that met a write in flight proves anything.
		if strings.Contains(p.Stderr(), "checking again") {
			raced++
		}
		if writes := r.stream.Last(t) - after; raced < 5 || writes < 200 {
			return fmt.Errorf("%d such runs during %d writes", raced, writes)
		}
		return nil
	})
	t.Logf("%d runs met some of %d writes", raced, 3*stop())
	r.put("last", "1")

	r.bridge.Stop(t)
	r.run(0, "verify")
	kube.DeleteConfigMap(t, r.ns, "gone")
	has(t, r.run(1, "verify").Stdout(), "extra configmaps "+r.ns+"/gone ", "1 difference", "The bridge is stopped")
	kube.PutConfigMap(t, r.ns, "changed", nil)
	kube.PutConfigMap(t, r.ns, "new", nil)
	kube.DeleteConfigMap(t, r.ns, "reborn")
	kube.PutConfigMap(t, r.ns, "reborn", nil)
	field(t, r.run(1, "verify", "cm", "-o", "json"), differences, `[["stale","changed"],["extra","gone"],["missing","new"],["stale","reborn"]]`)
}

func TestVerifyFindsAStuckFeed(t *testing.T) {
	r := newRig(t)
	admin := r.kubeconfig
	r.kubeconfig = kube.StartProxy(t, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if testenv.IsWatch(req.URL) && strings.HasSuffix(req.URL.Path, "/configmaps") {
			w = testenv.EditLines(w, func([]byte) []byte { return nil })
		}
		next.ServeHTTP(w, req)
	}).Kubeconfig(t)
	kube.PutConfigMap(t, r.ns, "hot", nil)
	r.start(configMaps, 1)
	stop := r.churn()
	defer stop()
	kube.PutConfigMap(t, r.ns, "hot", map[string]string{"v": "later"})
	p := r.runWith(testenv.BridgeOptions{Config: r.config(configMaps), Kubeconfig: admin}, 1, "verify", "--wait", "1s", "-o", "json")
	field(t, p, `[writer,differences.#(name=="hot").problem]`, `["running","stale"]`)
}

func TestVerifyHonoursSelectorsFiltersAndShaping(t *testing.T) {
	r := newRig(t)
	const config = `sources:
- {resource: configmaps, namespaces: [NS], labelSelector: '!out', fieldSelector: metadata.name!=skipped,
   filter: 'object.data.v != "no"', keep: [data], skipUnchanged: true}
- {name: meta, resource: configmaps, namespaces: [NS], metadataOnly: true, skipUnchanged: true}`
	kube.PutConfigMap(t, r.ns, "skipped", map[string]string{"v": "1"})
	kube.PutConfigMap(t, r.ns, "unlabelled", map[string]string{"v": "1"}, "out=yes")
	kube.PutConfigMap(t, r.ns, "filtered", map[string]string{"v": "no"})
	kube.PutConfigMap(t, r.ns, "kept", map[string]string{"v": "<é>"})
	r.start(config, 2)
	r.bridge.Stop(t)

	kube.PutConfigMap(t, r.ns, "kept", map[string]string{"v": "<é>"}, "noise=1")
	field(t, r.run(0, "verify", "cm", "-o", "json"), "sources", `[{"source":"configmaps","objects":1}]`)
	field(t, r.run(1, "verify", "meta", "-o", "json"), differences, `[["stale","kept"]]`)
	kube.PutConfigMap(t, r.ns, "kept", map[string]string{"v": "2"})
	kube.PutConfigMap(t, r.ns, "filtered", map[string]string{"v": "yes"})
	field(t, r.run(1, "verify", "-o", "json"), "differences.#.[source,problem,name]", `[["configmaps","missing","filtered"],["configmaps","stale","kept"]]`)

	narrower := testenv.BridgeOptions{Config: r.config(configMaps)}
	has(t, r.runWith(narrower, 1, "verify", "meta").Stdout(), "extra meta "+r.ns+"/kept in the stream, but no feed of this config covers it")
}

func TestVerifyListsInPagesAndSurvivesAnExpiredOne(t *testing.T) {
	r := newRig(t)
	const objects = 260
	for i := range objects {
		kube.PutConfigMap(t, r.ns, fmt.Sprint("c", i), nil)
	}
	r.start(configMaps, 1)
	var continued atomic.Int32
	proxy := kube.StartProxy(t, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.URL.Query().Has("continue") && continued.Add(1) == 1 {
			testenv.WriteStatus(w, http.StatusGone, metav1.StatusReasonExpired, "too old")
			return
		}
		next.ServeHTTP(w, req)
	})
	p := r.runWith(testenv.BridgeOptions{Config: r.config(configMaps), Kubeconfig: proxy.Kubeconfig(t)}, 0, "verify")
	has(t, p.Stderr(), "configmaps: 260 in the cluster, 260 in the stream")
	if continued.Load() != 2 {
		t.Errorf("%d requests for a second page, want 2", continued.Load())
	}

	r.bridge.Stop(t)
	testenv.Must(t, kube.Client.CoreV1().ConfigMaps(r.ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	field(t, r.run(1, "verify", "-o", "json"), `differences.#(problem=="extra")#|#`, strconv.Itoa(objects))
}

func TestVerifyRefusesAnotherCluster(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	id := kube.ClusterID(t)
	other := kube.StartProxy(t, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
			return bytes.ReplaceAll(line, []byte(id), []byte("00000000-0000-0000-0000-000000000000"))
		}), req)
	})
	p := r.runWith(testenv.BridgeOptions{Config: r.config(configMaps), Kubeconfig: other.Kubeconfig(t)}, 1, "verify")
	has(t, p.Stderr(), "the stream is of cluster "+id, "leads to cluster 00000000-")
}

func TestWithNoConfigFile(t *testing.T) {
	t.Parallel()
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"run", "priorityclasses"}, Kubeconfig: kube.Kubeconfig(t)})
	bridge.WaitReady(t)
	testenv.ReadStream(t, testenv.Connect(t, bridge.NATS), "KUBEWAKE_local").Wait(t, 0, testenv.InState(event.StateWatching))
	has(t, exits(t, bridge.Command(t, "get", "pc"), 0).Stdout(), "system-node-critical")
	has(t, exits(t, bridge.Command(t, "verify"), 0).Log(), "the config has no sources", "agrees with the cluster: 2 objects in 1 source")
	has(t, exits(t, bridge.Command(t, "verify", "--resources", "pc,ns", "--wait", "0"), 1).Stdout(), "missing namespaces default")
}
