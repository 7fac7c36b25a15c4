//go:build node

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

var imageImported sync.Once

// installation is a release of the chart, in a namespace of its own that enforces the restricted Pod Security level.
type installation struct {
	*testing.T
	ns string
}

// installChart installs the image that `make test-node` has built, and waits for its pods. secret has the arguments of one that kubectl creates first.
func installChart(t *testing.T, values string, secret ...string) installation {
	t.Helper()
	layout := os.Getenv("KUBEWAKE_TEST_IMAGE")
	if layout == "" {
		t.Fatal("$KUBEWAKE_TEST_IMAGE names no image: run this with `make test-node`")
	}
	imageImported.Do(func() {
		archive := filepath.Join(t.TempDir(), "image.tar")
		testenv.Output(t, exec.Command("tar", "-cf", archive, "-C", layout, "."))
		node.ImportImage(t, archive, "--base-name=docker.io/library/kubewake")
	})
	in := installation{T: t, ns: node.Namespace(t)}
	node.Kubectl(t, "label", "namespace", in.ns, "pod-security.kubernetes.io/enforce=restricted")
	if strings.Contains(values, "embedded:") {
		in.provideVolume()
	}
	if len(secret) > 0 {
		node.Kubectl(t, append([]string{"-n", in.ns, "create", "secret", "generic"}, secret...)...)
	}
	t.Cleanup(in.explainFailure)
	in.helm("install", "--values", testenv.WriteFile(t, "values.yaml", values), "--set=image.tag=test,fullnameOverride=kubewake")
	return in
}

// provideVolume makes a volume for the chart's claim. It belongs to root, so the pod can write to it only by its fsGroup.
func (in installation) provideVolume() {
	dir, err := os.MkdirTemp("", "volume-") // It goes with the node, since the pod outlives the test.
	testenv.Must(in, err)
	node.Apply(in, "", fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  capacity: {storage: 8Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: %[1]s, name: kubewake}
  local: {path: %[2]s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
`, in.ns, dir))
}

// helm installs or upgrades the release, and waits until only its new pods are left.
func (in installation) helm(verb string, flags ...string) {
	in.Helper()
	node.Helm(in, append([]string{verb, "kubewake", filepath.Join(testenv.Root(in), "deploy/helm/kubewake"), "-n", in.ns}, flags...)...)
	in.waitForPods()
}

func (in installation) waitForPods() {
	in.Helper()
	node.Kubectl(in, "-n", in.ns, "rollout", "status", "deploy/kubewake", "--timeout="+testenv.Patience.String())
	testenv.Eventually(in, "only ready pods", func() error {
		for _, pod := range in.pods() {
			if status := pod.Status.ContainerStatuses; pod.DeletionTimestamp != nil || len(status) == 0 || !status[0].Ready {
				return fmt.Errorf("pod %s is ending or not ready", pod.Name)
			}
		}
		return nil
	})
}

func (in installation) pods() []corev1.Pod {
	in.Helper()
	list, err := node.Client.CoreV1().Pods(in.ns).List(in.Context(), metav1.ListOptions{})
	testenv.Must(in, err)
	return list.Items
}

// kill ends a pod's process with SIGKILL, and waits until the kubelet has started it again.
func (in installation) kill(pod corev1.Pod) {
	in.Helper()
	node.KillPod(in, &pod)
	testenv.Eventually(in, "the container to restart", func() error {
		now, err := node.Client.CoreV1().Pods(in.ns).Get(in.Context(), pod.Name, metav1.GetOptions{})
		if err == nil && now.Status.ContainerStatuses[0].RestartCount == pod.Status.ContainerStatuses[0].RestartCount {
			return fmt.Errorf("it is %v", now.Status.ContainerStatuses[0].State)
		}
		return err
	})
	in.waitForPods()
}

// command is a run of kubewake in one of the pods, as the manual shows it.
func (in installation) command(args ...string) *exec.Cmd {
	return node.Command(in, "kubectl", append([]string{"-n", in.ns, "exec", "deploy/kubewake", "--", "kubewake", "--config", "/etc/kubewake/config.yaml"}, args...)...)
}

func (in installation) exec(args ...string) string {
	in.Helper()
	return testenv.Output(in, in.command(args...))
}

// waitForObjects waits until the stream has a whole state of a source, with so many objects.
func (in installation) waitForObjects(source string, n int) {
	in.Helper()
	testenv.Eventually(in, fmt.Sprintf("%d %s in the stream", n, source), func() error {
		names, err := in.command("get", source, "-o", "name").Output()
		if got := strings.Count(string(names), "\n"); err == nil && got != n {
			return fmt.Errorf("there are %d", got)
		}
		return err
	})
}

func (in installation) verify(objects string) {
	in.Helper()
	if out := in.exec("verify"); !strings.Contains(out, "The stream agrees with the cluster: "+objects) {
		in.Errorf("verify does not agree on %s:\n%s", objects, out)
	}
}

func (in installation) explainFailure() {
	if !in.Failed() {
		return
	}
	for _, args := range []string{"describe pods", "logs deploy/kubewake --all-pods --tail=40"} {
		// The test's context has ended by now.
		cmd := exec.Command(testenv.Tool(in, "kubectl"), append(strings.Fields(args), "-n", in.ns, "--kubeconfig", node.Kubeconfig(in))...)
		out, _ := cmd.CombinedOutput()
		in.Logf("kubectl %s:\n%s", args, out)
	}
}
