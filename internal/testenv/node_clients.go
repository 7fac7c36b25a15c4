package testenv

import (
	"context"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace creates a namespace with a name of its own, and returns that once pods can be made in it.
// It is deleted when t ends, so that its pods do not slow other tests down.
func (n *Node) Namespace(t TB) string {
	t.Helper()
	name := n.Kube.Namespace(t)
	t.Cleanup(func() { _ = n.Client.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{}) })
	Eventually(t, "the default ServiceAccount", func() error { return n.hasDefaultAccount(t, name) })
	return name
}

func (n *Node) hasDefaultAccount(t TB, namespace string) error {
	_, err := n.Client.CoreV1().ServiceAccounts(namespace).Get(t.Context(), "default", metav1.GetOptions{})
	return err
}

// Command returns a run of "kubectl" or "helm" as the admin, yet to be started.
func (n *Node) Command(t TB, tool string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, tool), args...)
	cmd.Env = n.env
	return cmd
}

// Kubectl runs kubectl as the admin and returns its standard output. It must succeed.
func (n *Node) Kubectl(t TB, args ...string) string {
	t.Helper()
	return Output(t, n.Command(t, "kubectl", args...))
}

// Helm is like [Node.Kubectl].
func (n *Node) Helm(t TB, args ...string) string {
	t.Helper()
	return Output(t, n.Command(t, "helm", args...))
}

// KubeconfigOf returns the path of a kubeconfig for a user, such as "alice", who has only the rights that RBAC gives.
func (n *Node) KubeconfigOf(t TB, user string) string {
	t.Helper()
	return n.KubeconfigFor(t, n.Addr, n.UserToken(user))
}

// KillPod sends SIGKILL to a pod's containers, which the kubelet then starts again.
func (*Node) KillPod(t TB, pod *corev1.Pod) {
	t.Helper()
	for _, container := range pod.Status.ContainerStatuses {
		Output(t, ctr("tasks", "kill", "--signal=KILL", strings.TrimPrefix(container.ContainerID, "containerd://")))
	}
}
