package commands

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// crd installs a kind in a group of the rig's own, and returns its resource's name.
func (o *operator) crd(kind string, statusSubresource bool) string {
	name := kube.CreateCRD(o, o.ns+".example.com", kind, true).GroupResource().String()
	if statusSubresource {
		o.kubectl("", "patch", "crd", name, "--type=json", "-p", `[{"op": "add", "path": "/spec/versions/0/subresources", "value": {"status": {}}}]`)
	}
	return name
}

func (r *rig) apply(manifests string) {
	r.Helper()
	kube.Apply(r, r.ns, strings.ReplaceAll(manifests, "NS", r.ns))
}

// exported returns the names of the objects that an export printed.
func (r *rig) exported(p *testenv.Process) (names []string) {
	for _, found := range regexp.MustCompile(`(?m)^  name: (\S+)`).FindAllStringSubmatch(strings.ReplaceAll(p.Stdout(), r.ns, "NS"), -1) {
		names = append(names, found[1])
	}
	return names
}

// refusedExport checks that an export prints nothing and says why, and returns the time that it suggests.
func (r *rig) refusedExport(why string, args ...string) string {
	r.Helper()
	p := r.run(1, append([]string{"export"}, args...)...)
	has(r.T, p.Stderr(), why, "--incomplete")
	found := regexp.MustCompile(`use --at ([^\s;]+)`).FindStringSubmatch(p.Stderr())
	if p.Stdout() != "" || found == nil {
		r.Fatalf("export %v is not refused with a time:\n%s", args, p.Log())
	}
	return found[1]
}

func TestTheAPIServerRefusesCutObjectsFromGet(t *testing.T) {
	o := newOperator(t)
	gizmos := o.crd("Gizmo", false)
	o.kubectl(`
{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {team: shop}}, data: {v: "1", w: "2"}}
---
{apiVersion: `+o.ns+`.example.com/v1, kind: Gizmo, metadata: {name: a}, spec: {v: 1, w: 2}}`, "apply", "-f", "-")
	o.rig.start(`sources:
- {resource: secrets, namespaces: [NS]}
- {name: dropped, resource: cm, namespaces: [NS], drop: [data.w]}
- {name: bare, resource: cm, namespaces: [NS], metadataOnly: true}
- {name: whole, resource: cm, namespaces: [NS]}
- {name: kept, resource: `+gizmos+`, namespaces: [NS], keep: [spec.v]}`, 5)
	refused := func(text string, verbs ...string) {
		t.Helper()
		for _, verb := range verbs {
			has(t, exits(t, o.start(text, append(strings.Fields(verb), "-f", "-")...), 1).Stderr(), "metadata.annotations: Invalid value", "kubewake cut this object")
		}
	}
	for _, source := range []string{"secrets", "dropped", "bare", "kept"} {
		refused(o.run(0, "get", source, "-o", "yaml").Stdout(), "apply", "apply --server-side --force-conflicts", "replace")
	}
	refused(gjson.Get(o.run(0, "get", "secrets", "-o", "json").Stdout(), "objects.0.object").Raw, "apply")
	o.kubectl(o.run(0, "get", "whole", "-o", "yaml").Stdout(), "replace", "-f", "-")

	o.kubectl("", "delete", "secret/a", gizmos+"/a")
	o.settle()
	for _, source := range []string{"secrets", "kept"} {
		// kubectl create takes the resourceVersion out by itself.
		refused(o.run(0, "get", source, "--deleted", "-o", "yaml").Stdout(), "create")
	}
	for _, m := range o.stream.Messages(t) {
		lacks(t, string(m.Body), "kubewake cut")
	}
}

func TestStatusWithNoSubresourceIsData(t *testing.T) {
	o := newOperator(t)
	plain, split := o.crd("Plain", false), o.crd("Split", true)
	o.apply("{apiVersion: NS.example.com/v1, kind: Plain, metadata: {name: a}, status: {balance: 7}}\n---\n{apiVersion: NS.example.com/v1, kind: Split, metadata: {name: b}}")
	o.kubectl("", "patch", split, "b", "--subresource=status", "--type=merge", "-p", `{"status": {"ready": 1}}`)
	o.rig.start(fmt.Sprintf("sources: [{resource: %s}, {resource: %s}]", plain, split), 2)
	before := now()
	o.kubectl("", "patch", plain, "a", "--type=merge", "-p", `{"status": {"balance": 0}}`)
	o.kubectl("", "patch", split, "b", "--subresource=status", "--type=merge", "-p", `{"status": {"ready": 2}}`)
	o.settle()

	same(t, o.lines(o.run(0, "history", "--since", before)), "modified plains.NS.example.com NS/a status.balance: 7 → 0")
	field(t, o.run(1, "diff", "--from", before, "-o", "json"), "differences.#.changes.#.path", `[["status.balance"]]`)
	export := o.run(0, "export", "--at", before).Stdout()
	lacks(t, export, "ready")
	o.kubectl(export, "apply", "-f", "-")
	has(t, o.kubectl("", "get", plain, "a", "-o", "json"), `"balance": 7`)
}

func TestExportKeepsDataAndRepeatsNoWork(t *testing.T) {
	o := newOperator(t)
	const (
		owned  = "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: u, controller: true}]"
		job    = "{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}}"
		volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: NS-%[1]s, labels: {of: NS}},
  spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /tmp/v}, persistentVolumeReclaimPolicy: %[2]s}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s, annotations: {pv.kubernetes.io/bound-by-controller: "yes"}, ` + owned + `},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: NS-%[1]s}}`
	)
	o.apply(strings.Join([]string{
		"{apiVersion: v1, kind: Secret, metadata: {name: login, " + owned + "}, stringData: {password: hunter2}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: rendered, " + owned + "}, data: {v: a}}",
		fmt.Sprintf(job, "done"), fmt.Sprintf(job, "done-later"), fmt.Sprintf(job, "running"),
		fmt.Sprintf(volume, "retained", "Retain"), fmt.Sprintf(volume, "wiped", "Delete"),
	}, "\n---\n"))
	finish := func(name string) {
		o.kubectl("", "patch", "job", name, "--subresource=status", "--type=merge", "-p", `{"status": {"startTime": "2026-01-01T00:00:00Z",
			"completionTime": "2026-01-01T00:00:01Z", "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]}}`)
	}
	finish("done")
	o.rig.start(`sources: [{resource: secrets, namespaces: [NS], secretData: true}, {resource: cm, namespaces: [NS]},
  {resource: jobs.batch, namespaces: [NS]}, {resource: pvc, namespaces: [NS]}, {resource: pv, labelSelector: of=NS}]`, 5)
	before := now()
	finish("done-later")
	o.kubectl("", "patch", "pv/NS-wiped", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	o.kubectl("", "delete", "job/done", "job/done-later", "pv/NS-wiped")
	o.settle()

	p := o.run(0, "export", "-n", o.ns, "--at", before)
	same(t, o.exported(p), "login", "retained", "wiped", "running")
	has(t, p.Stdout(), "aHVudGVyMg==", "volumeName: "+o.ns+"-retained")
	lacks(t, p.Stdout(), "ownerReferences", "-wiped", "bound-by-controller")
	has(t, p.Stderr(), "left out 1 object that the cluster makes", "left out 2 finished Jobs", "kubectl patch pv "+o.ns+"-retained", "new, empty volumes")
	same(t, o.exported(o.run(0, "export", "cm", "rendered")), "rendered")
	same(t, o.exported(o.run(0, "export", "jobs", "done", "--at", before)), "done")
}

func TestExportRefusesTheMiddleOfANamespacesDeletion(t *testing.T) {
	const withNamespace = "sources: [{resource: cm, namespaces: [NS]}, {resource: sa, namespaces: [NS]}, {resource: ns, fieldSelector: metadata.name=NS}]"
	const without = "sources: [{resource: cm, namespaces: [NS]}, {resource: sa, namespaces: [NS]}]"
	for name, c := range map[string]struct {
		config string
		feeds  int
		// stuck leaves the deletion unfinished, after it has taken the default ServiceAccount.
		stuck bool
	}{
		"the Namespace shows it": {withNamespace, 3, false},
		"all objects go":         {without, 2, false},
		"a fixture goes":         {without, 2, true},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			o.rig.start(c.config, c.feeds)
			o.put("old", "1")
			o.put("a", "1")
			o.remove("old")
			same(t, o.exported(o.run(0, "export", "cm")), "a")
			if c.stuck {
				o.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
				o.settle()
			}
			o.put("b", "1")

			o.kubectl("", "delete", "ns", "NS", "--wait=false")
			o.remove("a")
			middle := now()
			if c.stuck {
				o.kubectl("", "delete", "sa", "default")
				o.settle()
				o.refusedExport("was being deleted")
			} else {
				kube.DeleteNamespace(t, o.ns)
				o.stream.Wait(t, 0, testenv.Is(event.TypeDeleted), testenv.Named("b"))
			}
			for _, args := range [][]string{{"-n", o.ns}, {}, {"cm"}} {
				before := o.refusedExport("namespace "+o.ns+" was being deleted", append(args, "--at", middle)...)
				has(t, o.run(0, append([]string{"export", "--at", before}, args...)...).Stdout(), "name: a\n", "name: b\n")
			}
			same(t, o.exported(o.run(1, "export", "cm", "--at", middle, "--incomplete")), "b")
			same(t, o.exported(o.run(0, "export", "cm", "b", "--at", middle)), "b")
		})
	}
}
