//go:build node

package node

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestNoChangeIsLostToAnUpgradeOrAKilledPod(t *testing.T) {
	t.Parallel()
	watched, broker := node.Namespace(t), testenv.StartNATSWith(t, testenv.NATSOptions{Host: testenv.HostIP})
	node.PutConfigMap(t, watched, "counter", nil, "watched=yes")
	in := installChart(t, fmt.Sprintf(`
config:
  cluster: test
  nats: {url: %q}
  sources: [{resource: configmaps, namespaces: [%s], labelSelector: watched}]
`, broker.URL(), watched))
	stream := testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_test")
	stream.Wait(t, 0, testenv.Is(event.TypeResyncEnd))
	stop := keepCounting(t, watched)
	publishes := func() { stream.Wait(t, stream.Last(t), testenv.Is(event.TypeModified)) }
	publishes()

	old := in.pods()
	in.helm("upgrade", "--reuse-values", "--set=podAnnotations.upgraded=yes")
	pods := in.pods()
	if len(pods) != 2 || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.UID == old[0].UID || p.UID == old[1].UID }) {
		t.Fatalf("the upgrade did not replace both pods: there are %d", len(pods))
	}
	publishes()

	holder := node.Kubectl(t, "-n", in.ns, "get", "leases", "-o", "jsonpath={.items[0].spec.holderIdentity}")
	writer := slices.IndexFunc(pods, func(p corev1.Pod) bool { return strings.HasPrefix(holder, p.Name) })
	if writer < 0 {
		t.Fatalf("the Lease is held by %q, which is neither pod", holder)
	}
	in.kill(pods[writer])
	publishes()

	written := stop()
	stream.Wait(t, 0, func(m testenv.Message) bool { return m.Object.Ref.ResourceVersion == written[len(written)-1] })
	var published []string
	for _, m := range stream.Messages(t).Where(testenv.Named("counter"))[1:] { // after its snapshot
		published = append(published, m.Object.Ref.ResourceVersion)
	}
	if diff := cmp.Diff(written, published); diff != "" {
		t.Errorf("the stream does not have each version once and in order:\n%s", diff)
	}
	in.verify("1 object")
}

// keepCounting changes the ConfigMap "counter" 20 times a second. stop returns the versions that it wrote.
func keepCounting(t *testing.T, namespace string) (stop func() []string) {
	ctx, cancel := context.WithCancel(t.Context())
	var versions []string
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
			// A write that was cancelled might be stored all the same.
			stored, err := node.Client.CoreV1().ConfigMaps(namespace).Update(context.WithoutCancel(ctx), &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: "counter", Labels: map[string]string{"watched": "yes"}},
				Data:       map[string]string{"n": strconv.Itoa(len(versions))},
			}, metav1.UpdateOptions{})
			if err != nil {
				t.Errorf("writing: %v", err)
				return
			}
			versions = append(versions, stored.ResourceVersion)
		}
	}()
	stop = func() []string {
		cancel()
		<-done
		return versions
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestEmbeddedHistoryOutlivesThePod(t *testing.T) {
	t.Parallel()
	watched := node.Namespace(t)
	in := installChart(t, fmt.Sprintf(`
embedded: {enabled: true}
config: {sources: [{resource: configmaps, namespaces: [%s], labelSelector: watched}]}
`, watched))
	in.waitForObjects("configmaps", 0)

	var want []string
	// change makes one, and checks that the stream has it and every earlier one.
	change := func(value string) {
		t.Helper()
		node.PutConfigMap(t, watched, "a", map[string]string{"v": value}, "watched=yes")
		want = append(want, value)
		testenv.Eventually(t, fmt.Sprint("the history ", want), func() error {
			out, err := in.command("tail", "--since", "1h", "--no-follow", "-o", "json").Output()
			var got []string
			for _, v := range gjson.GetBytes(out, "..#.data.object.data.v").Array() {
				got = append(got, v.Str)
			}
			if err == nil && !slices.Equal(got, want) {
				return fmt.Errorf("it is %v", got)
			}
			return err
		})
	}
	change("first")
	change("second")

	node.Kubectl(t, "-n", in.ns, "delete", "pod", in.pods()[0].Name)
	in.waitForPods()
	change("in a new pod")

	in.kill(in.pods()[0])
	change("after a kill")
	in.verify("1 object")
}
