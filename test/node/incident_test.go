//go:build node

package node

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// shop is a namespace with a bridge that records all that an incident touches, and a receiver for its routes.
type shop struct {
	*testing.T
	ns       string
	bridge   *testenv.Bridge
	receiver *testenv.Receiver
}

// openShop takes routes, in which $URL is the receiver's.
func openShop(t *testing.T, routes string) *shop {
	t.Parallel()
	s, broker := &shop{T: t, ns: node.Namespace(t), receiver: testenv.StartReceiver(t)}, testenv.StartNATS(t)
	resources := []string{"pods", "deployments.apps", "replicasets.apps", "jobs.batch", "configmaps", "secrets", "endpointslices.discovery.k8s.io", "events"}
	config := "cluster: prod\nsources:\n"
	for _, resource := range resources {
		config += fmt.Sprintf("- {resource: %s, namespaces: [%s], changes: true}\n", resource, s.ns)
	}
	s.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Config: config + strings.ReplaceAll(routes, "$URL", s.receiver.URL), Kubeconfig: node.Kubeconfig(t), NATS: broker.URL()})
	testenv.ReadStream(t, broker.Connect(t), "KUBEWAKE_prod").Until(t, "the feeds watch", func(all testenv.Messages) bool {
		return len(all.Where(testenv.InState(event.StateWatching))) >= len(resources)
	})
	return s
}

func (s *shop) kubectl(args ...string) string {
	s.Helper()
	return strings.TrimSpace(node.Kubectl(s, append([]string{"-n", s.ns}, args...)...))
}

// deploy starts a Deployment whose pods run out of memory once they have /tmp/oom.
// The first restart is immediate, so without minReadySeconds a busy controller may never see that a pod was gone.
func (s *shop) deploy(name string, replicas int) {
	node.Apply(s, s.ns, fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[2]d, minReadySeconds: 3, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {terminationGracePeriodSeconds: 1, dnsPolicy: Default, containers: [{name: app, image: "busybox:test", imagePullPolicy: Never,
    resources: {limits: {memory: 32Mi}}, command: [sh, -c, 'until [ -e /tmp/oom ]; do sleep 1; done; exec tail /dev/zero']}]}}}}`, name, replicas))
	s.kubectl("rollout", "status", "deploy/"+name)
}

// tells waits until history has some texts, and returns it.
func (s *shop) tells(texts ...string) (told string) {
	s.Helper()
	testenv.Eventually(s, "history", func() error {
		p := s.bridge.Command(s, "history", "-n", s.ns)
		p.Wait(s)
		told = p.Stdout()
		for _, text := range texts {
			if !strings.Contains(told, text) {
				return fmt.Errorf("no %q in:\n%s", text, p.Log())
			}
		}
		return nil
	})
	return told
}

func TestHistoryTellsTheIncident(t *testing.T) {
	s := openShop(t, "")
	s.deploy("web", 2)
	s.deploy("api", 1)
	s.kubectl("exec", "deploy/api", "--", "touch", "/tmp/oom")
	s.tells("container app was killed (OOMKilled, exit code 137)", "is not available: 0 of 1", "is available again: 1 of 1")
	pod := s.kubectl("get", "pods", "-l", "app=web", "-o", "jsonpath={.items[0].metadata.name}")
	s.kubectl("delete", "pod", pod)
	told := s.tells("was deleted, outside a rollout", "is available again: 2 of 2")
	t.Log("\n" + told)
	lines := strings.Split(strings.TrimSpace(told), "\n")
	if longest := slices.MaxFunc(lines, func(a, b string) int { return len([]rune(a)) - len([]rune(b)) }); len(lines) > 20 || len([]rune(longest)) > 220 {
		t.Errorf("%d lines, of which the longest is %q", len(lines), longest)
	}

	t.Log("a rollout and a scale-down delete pods too, and are not told as that")
	s.kubectl("rollout", "restart", "deploy/web")
	s.kubectl("rollout", "status", "deploy/web")
	s.kubectl("scale", "deploy/web", "--replicas", "1")
	node.Apply(t, s.ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, dnsPolicy: Default,
  containers: [{name: run, image: "busybox:test", command: [sh, -c, "exit 3"]}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: loop}, spec: {selector: {matchLabels: {app: loop}}, template: {metadata: {labels: {app: loop}},
  spec: {dnsPolicy: Default, containers: [{name: loop, image: "busybox:test", command: ["false"]}]}}}}`)
	chart := filepath.Dir(testenv.WriteFile(t, "Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}"))
	node.Helm(t, "-n", s.ns, "install", "app", chart, "--set", "password=hunter2")
	node.Helm(t, "-n", s.ns, "upgrade", "app", chart, "--set", "password=hunter3")
	node.Helm(t, "-n", s.ns, "rollback", "app", "1")
	told = s.tells("rollout started: restart requested by kubectl-rollout", "container run crashed (Error, exit code 3)", "failed (BackoffLimitExceeded)", "container loop crashed (Error, exit code 1) (",
		"Helm install of release app, revision 1", "Helm upgrade of release app, revision 2", "Helm rollback of release app, revision 3")
	for text, want := range map[string]int{"was deleted": 1, "container loop crashed": 1, "was killed": 1, "hunter": 0} {
		if got := strings.Count(told, text); got != want {
			t.Errorf("%q is there %d times:\n%s", text, got, told)
		}
	}
	p := s.bridge.Command(t, "history", "pods", "-l", "app=loop", "-o", "json")
	if p.Wait(t); strings.Count(p.Stdout(), "\n") < 2 {
		t.Errorf("JSON has no event for each crash:\n%s", p.Log())
	}
}
