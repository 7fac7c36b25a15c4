// Demo runs the bridge against a real API server and shows what a subscriber
// sees: a first sync, live changes, and a 410 with a delete hidden in the gap.
// It then plays an incident, from the question of what changed to the restore.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	namespace = "shop"
	config    = `cluster: demo
sources:
  - resource: configmaps
    namespaces: [shop]
    changes: true
`
)

func main() { os.Exit(testenv.Run(demo)) }

func demo(t testenv.TB) {
	step("Building kubewake, and starting etcd and kube-apiserver on loopback")
	testenv.Binary(t)
	// With no watch cache, compacting etcd is enough for a real 410.
	kube := testenv.StartKube(t, "--watch-cache=false")
	link := testenv.StartTCPProxy(t, kube.Addr)
	kube.CreateNamespace(t, namespace, nil)
	set := func(name, colour string) {
		fmt.Printf("  cluster     set %s to %s\n", name, colour)
		kube.PutConfigMap(t, namespace, name, map[string]string{"colour": colour})
	}
	remove := func(name string) {
		fmt.Printf("  cluster     delete %s\n", name)
		kube.DeleteConfigMap(t, namespace, name)
	}

	step("Three ConfigMaps exist before the bridge starts. They arrive as snapshots")
	set("banner", "red")
	set("cart", "blue")
	set("search", "grey")
	bridge := testenv.StartBridge(t, testenv.BridgeOptions{Config: config, Kubeconfig: kube.KubeconfigFor(t, link.Addr, kube.AdminToken)})
	bridge.WaitReady(t)
	s := newSubscriber(testenv.ReadStream(t, testenv.Connect(t, bridge.NATS), "KUBEWAKE_demo"))
	s.showUntil(t, event.TypeResyncEnd)

	step("Live changes arrive once each, in order")
	set("sale", "gold")
	s.showUntil(t, event.TypeAdded)
	set("banner", "green")
	s.showUntil(t, event.TypeModified)
	remove("sale")
	s.showUntil(t, event.TypeDeleted)

	step("The bridge is cut off. The cluster changes, and etcd forgets that history")
	link.Refuse()
	remove("cart")
	set("banner", "pink")
	set("banner", "black")
	set("wishlist", "white")
	fmt.Println("  cluster     compact etcd")
	kube.Etcd.Compact(t)

	step("The bridge is back, and its watch gets 410 Gone. It publishes the net changes")
	link.Heal()
	s.showUntil(t, event.TypeResyncEnd)

	step("The subscriber's copy, against a fresh list from the API server")
	list, err := kube.Client.CoreV1().ConfigMaps(namespace).List(t.Context(), metav1.ListOptions{})
	testenv.Must(t, err)
	var cluster event.Digest
	for _, item := range list.Items {
		cluster = cluster.Toggle(string(item.UID), item.ResourceVersion)
	}
	fmt.Printf("  cluster     %d objects, digest %s\n", len(list.Items), cluster)
	fmt.Printf("  subscriber  %d objects, digest %s\n", len(s.objects), s.digest())
	if cluster != s.digest() {
		t.Fatalf("the subscriber's copy differs from the cluster")
	}
	fmt.Println("\nThey match: the delete of cart was not lost in the gap.")

	playIncident(t, kube, bridge, s.stream)
	if os.Getenv("PAGE") != "" {
		step("The page shows all of that. Press Ctrl-C to end the demo")
		page := testenv.StartBridge(t, testenv.BridgeOptions{Args: []string{"ui"}, Config: "cluster: demo", NATS: bridge.NATS, Env: desktop()})
		page.WaitLog(t, "/ui/login")
		fmt.Print("  ", page.Stdout())
		<-t.Context().Done()
		return
	}
	if status := bridge.Stop(t); status != 0 {
		t.Fatalf("the bridge exited with status %d", status)
	}
}

func step(title string) { fmt.Printf("\n%s.\n", title) }

// desktop returns what a browser needs of the environment.
func desktop() []string {
	return slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "KUBE") })
}
