package serve

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/cert"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// lasting returns the flags for a certificate and a token that outlast a restart.
func lasting(t *testing.T) []string {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	testenv.Must(t, err)
	return []string{
		"--tls-cert", testenv.WriteFile(t, "tls.crt", string(certificate)), "--tls-key", testenv.WriteFile(t, "tls.key", string(key)),
		"--token-file", testenv.WriteFile(t, "token", "\ufefftoken-of-the-file\r\n"),
	}
}

// restart kills the server, and starts it again once meanwhile has returned.
func (s *served) restart(meanwhile func()) {
	s.process.Kill()
	meanwhile()
	s.process = s.process.Again(s.t)
	s.process.WaitLog(s.t, "serving the Kubernetes API")
}

// follower is a running informer of client-go.
type follower struct {
	cache.SharedIndexInformer
	next http.RoundTripper
	// lists counts the lists that were answered, streaming ones too.
	lists atomic.Int32
}

func (f *follower) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(r)
	if query := r.URL.Query(); err == nil && response.StatusCode == http.StatusOK && (!query.Has("watch") || query.Has("sendInitialEvents")) {
		f.lists.Add(1)
	}
	return response, err
}

func (s *served) follow(build func(*rest.Config) cache.SharedIndexInformer) *follower {
	f, config := new(follower), rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		f.next = next
		return f
	})
	f.SharedIndexInformer = build(config)
	var running sync.WaitGroup
	running.Go(func() { f.RunWithContext(s.t.Context()) })
	s.t.Cleanup(running.Wait)
	return f
}

func TestInformersStayEqualToTheCluster(t *testing.T) {
	t.Parallel()
	// With no watch cache, a compaction gives the bridge a 410.
	r := rigOn(t, testenv.StartKube(t, "--watch-cache=false"))
	config := "leaderElection: {enabled: true, namespace: NS}\n" + configMaps
	r.start(config, 1)
	r.put("a", "1")
	r.put("b", "1")
	s := r.serve(lasting(t)...)
	followers := []*follower{
		s.follow(func(c *rest.Config) cache.SharedIndexInformer {
			return informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(c), 0, informers.WithNamespace(r.ns)).Core().V1().ConfigMaps().Informer()
		}),
		s.follow(func(c *rest.Config) cache.SharedIndexInformer {
			return metadatainformer.NewSharedInformerFactory(metadata.NewForConfigOrDie(c), 0).ForResource(corev1.SchemeGroupVersion.WithResource("configmaps")).Informer()
		}),
	}
	step := 0
	// change needs no bridge.
	change := func() {
		step++
		r.kube.PutConfigMap(t, r.ns, "a", map[string]string{"v": fmt.Sprint("step ", step)})
		r.kube.PutConfigMap(t, r.ns, fmt.Sprint("made-", step), nil)
		if step > 1 {
			r.kube.DeleteConfigMap(t, r.ns, fmt.Sprint("made-", step-1))
		}
	}
	equal := func(when string, lists ...int32) {
		t.Helper()
		truth, err := r.kube.Client.CoreV1().ConfigMaps(r.ns).List(t.Context(), metav1.ListOptions{})
		testenv.Must(t, err)
		want := map[string]string{}
		for _, o := range truth.Items {
			want[o.Name] = string(o.UID) + " " + o.ResourceVersion
		}
		for i, f := range followers {
			testenv.Eventually(t, when, func() error {
				got := map[string]string{}
				for _, item := range f.GetStore().List() {
					o := item.(metav1.Object)
					got[o.GetName()] = string(o.GetUID()) + " " + o.GetResourceVersion()
				}
				return differs(want, got)
			})
			if got := f.lists.Load(); !slices.Contains(lists, got) {
				t.Fatalf("%s, informer %d has listed %d times, want %d", when, i, got, lists)
			}
		}
	}
	equal("at first", 1)
	change()
	equal("after a change", 1)

	s.restart(change)
	equal("after a kill of serve", 1)

	leader := r.bridge
	r.start(config, 1)
	leader.Kill()
	change()
	equal("after a failover", 1)

	expire := func() {
		r.bridge.Stop(t)
		change()
		r.kube.Etcd.Compact(t)
		last := r.stream.Last(t)
		r.bridge = r.bridge.Again(t)
		r.stream.Wait(t, last, testenv.Is(event.TypeResyncEnd), func(m testenv.Message) bool { return m.Marker.Reason == event.ReasonExpired })
	}
	expire()
	equal("after a 410 upstream", 1)
	s.restart(expire)
	equal("after a 410 upstream while serve was down", 1)

	snapshot := r.kube.Etcd.Snapshot(t)
	for range 20 {
		change()
	}
	equal("before the restore", 1)
	s.restart(func() {
		last := r.stream.Last(t)
		r.kube.Restore(t, snapshot)
		r.stream.Wait(t, last, testenv.Is(event.TypeResyncEnd), func(m testenv.Message) bool { return m.Marker.Reason == event.ReasonRewound })
	})
	// An informer first asks for a list no older than what it has, and the restored cluster may not have come so far.
	equal("after a restore of etcd, which may give a version again", 2, 3)
}

func TestTheJavaScriptInformer(t *testing.T) {
	node := testenv.Client(t, "node")
	r := newRig(t)
	dir := testenv.NodePackage(t, "node")
	r.start(configMaps, 1)
	want := []string{"list"}
	put := func(verb, name, label string) {
		version := r.put(name, "1", label, "step="+fmt.Sprint(len(want)))
		want = append(want, strings.Join([]string{verb, name, version}, " "))
	}
	put("add", "a", "app=web")
	s := r.serve(lasting(t)...)
	cmd := exec.Command(node, filepath.Join(dir, "informer.js"), r.ns, "app=web")
	cmd.Env = []string{"KUBECONFIG=" + s.kubeconfig}
	informer := testenv.StartProcess(t, cmd)
	printed := func() {
		t.Helper()
		informer.WaitLog(t, want[len(want)-1])
		testenv.Must(t, differs(strings.Join(want, "\n")+"\n", informer.Stdout()))
	}
	printed()
	put("update", "a", "app=web")
	put("add", "b", "app=web")
	put("delete", "a", "app=db")
	printed()
	s.restart(func() { put("update", "b", "app=web") })
	printed()
}
