//go:build node

package node

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// recorded is a namespace that a bridge records.
type recorded struct {
	*testing.T
	ns     string
	bridge *testenv.Bridge
}

func newRecorded(t *testing.T) recorded {
	t.Parallel()
	s := recorded{T: t, ns: node.Namespace(t)}
	config := "cluster: shop\nsources:\n- {resource: namespaces, fieldSelector: metadata.name=NS}\n- {resource: secrets, namespaces: [NS], secretData: true}\n"
	for _, resource := range strings.Fields("deploy rs pods cm svc sa pvc jobs.batch events") {
		config += "- {resource: " + resource + ", namespaces: [NS], changes: true}\n"
	}
	s.bridge = testenv.StartBridge(t, testenv.BridgeOptions{Config: strings.ReplaceAll(config, "NS", s.ns), Kubeconfig: node.Kubeconfig(t)})
	s.bridge.WaitReady(t)
	return s
}

func (s recorded) kubectl(args ...string) string {
	s.Helper()
	return node.Kubectl(s, append([]string{"-n", s.ns}, args...)...)
}

func (s recorded) kubewake(status int, args ...string) string {
	s.Helper()
	p := s.bridge.Command(s, args...)
	if got := p.Wait(s); got != status {
		s.Fatalf("kubewake %v: exit status %d, want %d:\n%s", args, got, status, p.Log())
	}
	s.Logf("$ kubewake %s\n%.6000s", strings.Join(args, " "), p.Log())
	return strings.Join(strings.Fields(strings.ReplaceAll(p.Log(), s.ns, "NS")), " ")
}

// moment waits until the stream has all that the cluster has, and returns that time.
func (s recorded) moment() string {
	s.Helper()
	s.kubewake(0, "verify", "--wait", testenv.Patience.String())
	return time.Now().Format(time.RFC3339Nano)
}

func (s recorded) rolledOut(deployment string) {
	s.Helper()
	s.kubectl("rollout", "status", "deploy/"+deployment, "--timeout="+testenv.Patience.String())
}

func (s recorded) shows(text string, want bool, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) != want {
			s.Errorf("%q is there: %v, in:\n%.3000s", part, !want, text)
		}
	}
}

func (s recorded) helm(verb string, values string) {
	s.Helper()
	node.Helm(s, verb, "shop", "testdata/shop", "-n", s.ns, "--set=image="+testenv.Busybox+","+values)
}

// servesOrders asks the Service at an address.
func (s recorded) servesOrders(address, want string) {
	s.Helper()
	s.rolledOut("db")
	testenv.Eventually(s, "the old data at "+address, func() error {
		if status, got := testenv.Get("http://" + address + "/orders"); got != want {
			return fmt.Errorf("got %d %q", status, got)
		}
		return nil
	})
}

const (
	retainedVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s, labels: {for: %[1]s}}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain, hostPath: {path: %[2]s}}`
	// Each run of the Job adds a line.
	seedJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec:
  template:
    spec:
      restartPolicy: Never
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers: [{name: seed, image: %q, command: [sh, -c, echo order 1 >> /data/orders], volumeMounts: [{name: data, mountPath: /data}]}]`
	barePod = `
apiVersion: v1
kind: Pod
metadata: {name: tool}
spec: {terminationGracePeriodSeconds: 0, containers: [{name: tool, image: %q, command: [sleep, "3600"]}]}`
)

func TestRestoreOfADeletedNamespace(t *testing.T) {
	s := newRecorded(t)
	dir, err := os.MkdirTemp("", "volume-") // It goes with the node, since the pod outlives the test.
	testenv.Must(t, err)
	node.Apply(t, "", fmt.Sprintf(retainedVolume, s.ns, dir))
	s.helm("install", "greeting=hello")
	node.Apply(t, s.ns, fmt.Sprintf(seedJob+"\n---"+barePod, testenv.Busybox, testenv.Busybox))
	catalogue := strings.Repeat("an item\n", 80_000)
	node.PutConfigMap(t, s.ns, "catalogue", map[string]string{"items": catalogue})
	// The pod is older than this, so only the restored one may be given it.
	s.kubectl("patch", "sa", "default", "-p", `{"imagePullSecrets": [{"name": "registry"}]}`)
	s.kubectl("wait", "--for=condition=Complete", "job/seed", "--timeout="+testenv.Patience.String())
	address := s.kubectl("get", "svc", "db", "-o", "jsonpath={.spec.clusterIP}")
	s.servesOrders(address, "order 1\n")
	before := s.moment()

	s.kubectl("delete", "namespace", s.ns, "--timeout="+testenv.Patience.String())
	node.Kubectl(t, "wait", "--for=jsonpath={.status.phase}=Released", "pv/"+s.ns, "--timeout="+testenv.Patience.String())
	restored := s.kubewake(0, "restore", "-n", s.ns, "--at", before, "--yes")
	s.shows(restored, true, "update persistentvolumes NS frees it for the claim NS/data", "skip jobs.batch NS/seed", "Restored 10 objects.")
	s.servesOrders(address, "order 1\n")
	s.kubectl("wait", "--for=condition=Ready", "pod/tool", "--timeout="+testenv.Patience.String())
	if jobs := s.kubectl("get", "jobs", "-o", "name"); jobs != "" {
		t.Errorf("a finished Job is back: %s", jobs)
	}
	if gjson.Get(s.kubectl("get", "cm", "catalogue", "-o", "json"), "data.items").Str != catalogue {
		t.Error("the large ConfigMap is not as it was")
	}
	s.shows(s.kubectl("get", "sa", "default", "-o", "json"), true, `"registry"`)
	s.shows(s.kubewake(0, "restore", "-n", s.ns, "--at", before, "--yes"), true, "Nothing to write.")

	// Helm changes a restored field, removes another and moves a port. It leaves the claim its volume.
	s.helm("upgrade", "greeting=hi,debug=false,port=81")
	env := func() string {
		return s.kubectl("get", "deploy", "db", "-o", "jsonpath={.spec.template.spec.containers[0].env}")
	}
	if got := env(); got != `[{"name":"GREETING","value":"hi"}]` {
		t.Errorf("after the upgrade, env is %s", got)
	}
	s.servesOrders(address+":81", "order 1\n")

	// It does so too after an edit in place, which gave the field to kubectl.
	before = s.moment()
	s.kubectl("set", "env", "deploy/db", "GREETING=oops", "EXTRA=1")
	s.shows(s.kubewake(0, "restore", "deploy", s.ns+"/db", "--at", before, "--yes"), true, `"oops" → "hi"`, "Restored 1 object.")
	s.helm("upgrade", "greeting=welcome,debug=false,port=81")
	if got := env(); got != `[{"name":"GREETING","value":"welcome"}]` {
		t.Errorf("after the second upgrade, env is %s", got)
	}
}

func TestAnIncidentAmongControllersIsFoundAndUndone(t *testing.T) {
	s := newRecorded(t)
	s.kubectl("create", "deploy", "web", "--image="+testenv.Busybox, "--", "sleep", "3600")
	s.kubectl("create", "cm", "flags", "--from-literal=timeout=30")
	s.rolledOut("web")
	before := s.moment()

	s.kubectl("patch", "deploy", "web", "--type=json", "-p", `[{"op": "replace", "path": "/spec/template/spec/containers/0/command", "value": ["false"]}]`)
	s.kubectl("patch", "cm", "flags", "-p", `{"data": {"timeout": "1"}}`)
	testenv.Eventually(t, "a warning", func() error {
		if s.kubectl("get", "events", "--field-selector=reason=BackOff", "-o", "name") == "" {
			return fmt.Errorf("no container of %s is backing off", s.ns)
		}
		return nil
	})
	s.moment()

	history := s.kubewake(0, "history", "-n", s.ns, "--since", before)
	s.shows(history, true, "NS/web", `data.timeout: "30" → "1" by kubectl-patch`, "Back-off", "hidden:")
	s.shows(history, false, "added pods", "added replicasets", "ScalingReplicaSet", "status.")
	s.shows(s.kubewake(0, "history", "-n", s.ns, "--since", before, "--all"), true, "status.observedGeneration", "added pods", "ScalingReplicaSet")
	related := s.kubewake(0, "history", "deploy", s.ns+"/web", "--related", "--since", before)
	s.shows(related, true, "added replicasets.apps NS/web-", "added pods NS/web-", "Back-off", "ScalingReplicaSet")
	s.shows(related, false, "flags", "status.")

	restored := s.kubewake(0, "restore", "-n", s.ns, "--at", before, "--yes")
	s.shows(restored, true, "Restored 2 objects.")
	s.shows(restored, false, "replicasets", "pods", "kube-root-ca")
	s.rolledOut("web")
	s.moment()
	s.kubewake(0, "diff", "-n", s.ns, "--from", before)
}
