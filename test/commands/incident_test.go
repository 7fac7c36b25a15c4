package commands

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// operator is a rig with kubectl. NS in what it is given stands for the namespace.
type operator struct {
	*rig
	path, home string
}

func newOperator(t *testing.T) *operator {
	path := testenv.Client(t, "kubectl")
	return &operator{newRig(t), path, t.TempDir()}
}

func (o *operator) start(input string, args ...string) *testenv.Process {
	cmd := exec.Command(o.path, "-n", o.ns)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "NS", o.ns))
	}
	cmd.Env, cmd.Stdin = []string{"HOME=" + o.home, "KUBECONFIG=" + o.kubeconfig, "PATH=" + os.Getenv("PATH")}, strings.NewReader(input)
	return testenv.StartProcess(o, cmd)
}

func (o *operator) kubectl(input string, args ...string) string {
	o.Helper()
	return exits(o.T, o.start(input, args...), 0).Stdout()
}

// settle waits until the stream has all that the cluster has.
func (r *rig) settle() {
	r.Helper()
	r.run(0, "verify", "--wait", testenv.Patience.String())
}

// lines returns a command's lines without their times, and with NS for the namespace.
func (r *rig) lines(p *testenv.Process) (lines []string) {
	for line := range strings.Lines(squeeze(strings.ReplaceAll(p.Stdout(), r.ns, "NS"))) {
		if line[0] != ' ' {
			line = line[strings.IndexByte(line, '.')+4:]
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

func same(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const shop = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web}}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "web:1.4"}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {app.conf: "pool = 20\ntimeout = 30\nretries = 3\n", beta: "no"}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, ports: [{port: 5432}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}}
`

func shopConfig() string {
	text := "sources:\n- {resource: namespaces, fieldSelector: metadata.name=NS, changes: true}\n- {resource: secrets, namespaces: [NS], secretData: true}\n"
	for _, resource := range strings.Fields("deploy rs pods cm svc sa pvc jobs.batch events") {
		text += "- {resource: " + resource + ", namespaces: [NS], changes: true}\n"
	}
	return text
}

// specs returns what people wrote of the shop, as the cluster has it now.
func (o *operator) specs() string {
	list := o.kubectl("", "get", "ns/NS", "deploy/web", "cm/flags", "svc/web", "secret/db", "pvc/data", "job/migrate", "-o", "json")
	return gjson.Get(list, "items.#.[kind,metadata.labels.team,data,spec.replicas,spec.ports,spec.resources,spec.template.spec]|@ugly").Raw
}

// TestIncident has no controllers. What they add to an incident is played in test/node.
func TestIncident(t *testing.T) {
	o := newOperator(t)
	o.rig.start(shopConfig(), 11)
	o.kubectl("", "label", "ns", "NS", "team=shop")
	o.kubectl(shop, "apply", "-f", "-")
	// Nothing would take off the finalizer when the claim is deleted.
	o.kubectl("", "patch", "pvc", "data", "--type=merge", "-p", `{"metadata": {"finalizers": null}, "spec": {"volumeName": "pv-1"}}`)
	o.settle()
	before, healthy := now(), o.specs()

	o.kubectl("", "set", "image", "deploy/web", "web=web:1.5")
	o.settle()
	o.kubectl("", "scale", "deploy/web", "--replicas=1")
	o.settle()
	o.kubectl("", "patch", "cm", "flags", "-p", `{"data": {"app.conf": "pool = 20\ntimeout = 1\nretries = 3\n"}}`)
	o.settle()
	broken := now()

	history := o.run(0, "history", "-n", o.ns, "--since", before)
	same(t, o.lines(history),
		`modified deployments.apps NS/web rollout started: spec.template.spec.containers[web].image: "web:1.4" → "web:1.5" by kubectl-set`,
		"modified deployments.apps NS/web spec.replicas: 3 → 1 by kubectl",
		`modified configmaps NS/flags data["app.conf"]: lines differ by kubectl-patch`, "- timeout = 30", "+ timeout = 1")
	events := o.run(0, "history", "deploy", "--since", before, "-o", "json").Stdout()
	if got := gjson.Get(events, "..#.data.changes.0.[to,manager]").Raw; got != `[["web:1.5","kubectl-set"],[1,"kubectl"]]` {
		t.Errorf("changes in JSON: %s", got)
	}

	diff := o.run(1, "diff", "-n", o.ns, "--from", before)
	var differing []string
	for line := range strings.Lines(squeeze(diff.Stdout())) {
		if strings.HasPrefix(line, "- ") || strings.HasPrefix(line, "+ ") {
			differing = append(differing, strings.TrimSpace(line))
		}
	}
	same(t, differing, "- timeout = 30", "+ timeout = 1", "- replicas: 3", "+ replicas: 1", "- - image: web:1.4", "+ - image: web:1.5")
	has(t, diff.Stdout(), "changed by kubectl, kubectl-set")

	o.kubectl("", "delete", "job", "migrate") // The namespace's deletion would wait for its pods to be orphaned.
	kube.DeleteNamespace(t, o.ns)
	o.stream.Wait(t, 0, testenv.Is(event.TypeDeleted), testenv.Named(o.ns))
	o.settle()
	got := o.lines(o.run(0, "history", "-n", o.ns, "--since", broken))
	slices.Sort(got)
	same(t, got, "deleted configmaps NS/flags", "deleted deployments.apps NS/web", "deleted jobs.batch NS/migrate", "deleted namespaces NS",
		"deleted persistentvolumeclaims NS/data", "deleted secrets NS/db", "deleted services NS/db", "deleted services NS/web",
		"modified namespaces NS deletion requested")
	field(t, o.run(1, "diff", "-n", o.ns, "--from", before, "--to", broken, "-o", "json"), "differences.#.[action,ref.name,changes.#.manager]",
		`[["changed","flags",["kubectl-patch"]],["changed","web",["kubectl","kubectl-set"]]]`)
	gone := o.run(1, "diff", "-n", o.ns, "--from", broken)
	has(t, gone.Stdout(), "--- namespaces "+o.ns, "password: (hidden)")
	lacks(t, gone.Log(), "aHVudGVyMg")
	has(t, o.run(0, "get", "cm", "-n", o.ns, "flags", "--deleted", "-o", "yaml").Stdout(), "timeout = 1")

	export := o.run(0, "export", "-n", o.ns, "--at", before)
	lacks(t, export.Stdout(), "uid", "status", "10.0.", "/revision")
	has(t, export.Stdout(), "clusterIP: None", "volumeName: pv-1")
	has(t, o.run(0, "restore", "-n", o.ns, "--at", before, "--dry-run").Stdout(), "+ replicas: 3", "Dry run: 1 accepted by the API server, 7 not checked")
	has(t, o.run(0, "restore", "-n", o.ns, "--at", before, "--yes").Stdout(), "its volume pv-1 is gone", "Restored 8 objects.")
	if restored := o.specs(); restored != healthy {
		t.Errorf("restored:\n%s\nwant:\n%s", restored, healthy)
	}
	// An export can be applied over live objects.
	same(t, strings.Fields(strings.ReplaceAll(o.kubectl(export.Stdout(), "apply", "-f", "-", "-o", "name"), o.ns, "NS")),
		"namespace/NS", "secret/db", "configmap/flags", "persistentvolumeclaim/data", "service/db", "service/web", "deployment.apps/web", "job.batch/migrate")
	o.settle()
	o.run(0, "diff", "deploy", "--from", before)
}

func TestExportRestoresACRDAndItsObjects(t *testing.T) {
	o := newOperator(t)
	group := o.ns + ".example.com"
	resource := kube.CreateCRD(t, group, "Gizmo", true)
	o.kubectl("", "patch", "crd", "gizmos."+group, "--type=merge", "-p", `{"spec": {"names": {"shortNames": ["gz"]}}}`)
	o.kubectl(fmt.Sprintf(`{"apiVersion": "%s/v1", "kind": "Gizmo", "metadata": {"name": "g"}, "size": 9007199254740993}`, group), "apply", "-f", "-")
	o.rig.start("sources: [{resource: gizmos."+group+"}, {resource: crd, fieldSelector: metadata.name=gizmos."+group+"}]", 2)
	o.stream.Wait(t, 0, testenv.Is(event.TypeDescription), testenv.From(event.Escape("gizmos."+group)))
	export := o.run(0, "export", "gz", "crd")
	has(t, export.Stderr(), "apply it twice")
	o.bridge.Stop(t)
	kube.DeleteCRD(t, resource)
	// Whether the first run already knows the kind depends on kubectl's cache.
	o.start(export.Stdout(), "apply", "-f", "-").Wait(t)
	o.kubectl("", "wait", "--for=condition=Established", "--timeout=2m", "crd/gizmos."+group)
	o.kubectl(export.Stdout(), "apply", "-f", "-")
	has(t, o.kubectl("", "get", "gizmos."+group, "g", "-o", "json"), "9007199254740993")
}
