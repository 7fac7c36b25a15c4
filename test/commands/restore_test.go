package commands

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

// record starts the bridge on some sources in the rig's namespace, and returns a time at which it has them.
func (r *rig) record(sources ...string) string {
	r.Helper()
	config := "sources:\n"
	for _, source := range sources {
		config += "- {namespaces: [NS], resource: " + source + "}\n"
	}
	r.start(config, len(sources))
	return now()
}

// restore waits for the bridge, and restores the namespace.
func (r *rig) restore(status int, at string, flags ...string) *testenv.Process {
	r.Helper()
	r.settle()
	return r.run(status, append([]string{"restore", "-n", r.ns, "--yes", "--at", at}, flags...)...)
}

// restoreVia starts a restore whose requests go through a hook.
func (r *rig) restoreVia(hook testenv.Hook, at string, flags ...string) *testenv.Process {
	kubeconfig := kube.StartProxy(r, hook).Kubeconfig(r)
	return r.bridge.Command(r, append([]string{"restore", "-n", r.ns, "--yes", "--at", at, "--kubeconfig", kubeconfig}, flags...)...)
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

// writesNothing runs a restore that must succeed without one write.
func (r *rig) writesNothing(at string, flags ...string) *testenv.Process {
	r.Helper()
	return exits(r.T, r.restoreVia(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if isWrite(request) {
			r.Errorf("it writes: %s %s", request.Method, request.URL)
		}
		next.ServeHTTP(w, request)
	}, at, flags...), 0)
}

// isBack checks that diff shows nothing, and that another restore has nothing to do.
func (r *rig) isBack(at string) {
	r.Helper()
	r.settle()
	r.run(0, "diff", "-n", r.ns, "--from", at)
	has(r.T, r.writesNothing(at).Stdout(), "Nothing to write.")
}

func (o *operator) field(object, path string) string {
	o.Helper()
	return gjson.Get(o.kubectl("", "get", object, "-o", "json"), path).String()
}

func (o *operator) patch(object, operations string) {
	o.Helper()
	o.kubectl("", "patch", object, "--type=json", "-p", "["+operations+"]")
}

func deployment(name, env string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: app, env: [%[2]s]}]}}}}`, name, env)
}

func documents(texts ...string) string { return "---\n" + strings.Join(texts, "\n---\n") }

const firstEnv = "/spec/template/spec/containers/0/env"

func TestRestoreUndoesEditsThatApplyCannot(t *testing.T) {
	o := newOperator(t)
	o.kubectl(documents(
		"{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {ports: [{name: grpc, port: 50051}]}}",
		"{apiVersion: v1, kind: Service, metadata: {name: dns}, spec: {ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]}}",
		deployment("source", "{name: LEVEL, value: info}"), deployment("twice", "{name: HEAP, value: 1g}, {name: TZ, value: UTC}, {name: HEAP, value: 4g}"),
	), "apply", "-f", "-")
	before := o.record("svc", "deploy")
	o.patch("svc/api", `{"op": "replace", "path": "/spec/ports/0/port", "value": 50052}`)
	o.patch("svc/dns", `{"op": "remove", "path": "/spec/ports/1"}`)
	o.patch("deploy/source", `{"op": "replace", "path": "`+firstEnv+`/0", "value": {"name": "LEVEL", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}}`)
	o.patch("deploy/twice", `{"op": "replace", "path": "`+firstEnv+`/2/value", "value": "2g"}`)

	has(t, o.writesNothing(before, "--dry-run").Stdout(), "- port: 50052", "+ port: 50051", "Dry run: 4 accepted by the API server.")
	unasked := o.run(2, "restore", "-n", o.ns, "--at", before)
	has(t, unasked.Log(), "update services "+o.ns+"/api spec.ports[grpc].port: 50052 → 50051", "4 to update", "pass --yes")
	has(t, o.restore(0, before).Stdout(), "Restored 4 objects.")
	o.isBack(before)
}

func TestKubectlAppliesAfterARestore(t *testing.T) {
	o := newOperator(t)
	apply := func(level string) {
		t.Helper()
		env := "{name: LEVEL, value: " + level + "}"
		o.kubectl(deployment("client", env), "apply", "-f", "-")
		o.kubectl(documents(deployment("edited", env), deployment("deleted", env)), "apply", "--server-side", "-f", "-")
	}
	apply("info")
	before := o.record("deploy")
	o.kubectl("", "set", "env", "deploy/client", "deploy/edited", "LEVEL=oops")
	o.kubectl("", "delete", "deploy/deleted")
	o.restore(0, before)
	o.isBack(before)
	apply("warn")
	if got := o.field("deploy", "items.#.spec.template.spec.containers.0.env.0.value"); got != `["warn","warn","warn"]` {
		t.Errorf("after the apply: %s", got)
	}
}

func TestRestoreNeverDeletes(t *testing.T) {
	o := newOperator(t)
	const frozen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {v: %s}}"
	const service = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: '%s', ports: [{port: 1}]}}"
	o.apply(documents(fmt.Sprintf(frozen, "old"), fmt.Sprintf(service, ""), "{apiVersion: v1, kind: ConfigMap, metadata: {name: ending, finalizers: [example.com/hold]}}"))
	kube.PutConfigMap(t, o.ns, "remade", map[string]string{"v": "old"})
	before := o.record("cm", "svc", "roles")
	o.kubectl("", "delete", "cm/frozen", "cm/remade", "cm/ending", "svc/db", "--wait=false")
	o.apply(documents(fmt.Sprintf(frozen, "new"), fmt.Sprintf(service, "None")))
	o.put("remade", "new")
	for _, name := range []string{"-a $(b); c", "it's\x1b\n"} {
		o.apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %q}}", name))
	}

	p := o.restore(1, before, "-o", "json")
	field(t, p, "[ok,steps.#.action]", `[false,["blocked","blocked","update","blocked","newer","newer"]]`)
	field(t, p, "steps.1.[reason,delete]", `["only a delete could change it: data is immutable","kubectl delete configmaps/frozen -n `+o.ns+`"]`)
	has(t, p.Stdout(), "it is being deleted", "it was created anew")
	if got := o.field("cm", "items.#.data.v"); got != `["new","old"]` {
		t.Errorf("the ConfigMaps have %s", got)
	}
	// The commands work as they are printed.
	for line := range strings.Lines(o.restore(1, before).Stdout()) {
		if _, args, found := strings.Cut(line, "kubectl "); found {
			shell := exec.Command("bash", "-c", o.path+" "+args)
			shell.Env = []string{"HOME=" + o.home, "KUBECONFIG=" + o.kubeconfig}
			exits(t, testenv.StartProcess(t, shell), 0)
		}
	}
	o.patch("cm/ending", `{"op": "remove", "path": "/metadata/finalizers"}`)
	has(t, o.restore(0, before).Stdout(), "Restored 3 objects.")
	o.isBack(before)
}

func TestRestoreRefuses(t *testing.T) {
	o := newOperator(t)
	o.rig.start("sources: [{resource: cm, namespaces: [NS]}, {resource: ns, fieldSelector: metadata.name=NS}]", 2)
	o.put("a", "1")
	o.put("b", "1")
	before := now()
	o.remove("a")
	for why, answer := range map[string]func(http.ResponseWriter){
		"leads to cluster other": func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": "other"}}`)
		},
		"cannot be identified": func(w http.ResponseWriter) { testenv.WriteStatus(w, http.StatusForbidden, "Forbidden", "no") },
	} {
		elsewhere := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/kube-system") {
				answer(w)
			} else {
				next.ServeHTTP(w, r)
			}
		}
		has(t, exits(t, o.restoreVia(elsewhere, before), 1).Stderr(), why, "--any-cluster")
		has(t, exits(t, o.restoreVia(elsewhere, before, "--any-cluster", "--dry-run"), 0).Stdout(), "1 to create")
	}
	has(t, o.run(2, "restore", "-n", o.ns, "--yes").Stderr(), `"at" not set`)

	o.kubectl("", "delete", "ns", "NS", "--wait=false")
	o.settle()
	has(t, o.restore(1, before).Stdout(), "its namespace is being deleted")
	middle := now()
	kube.DeleteNamespace(t, o.ns)
	has(t, o.restore(1, middle).Stderr(), "was being deleted", "nothing is written", "--incomplete")
	o.bridge.Stop(t)
	has(t, o.run(1, "restore", "--yes", "--at", now()).Stderr(), "the bridge was stopped", "--incomplete")
	has(t, o.run(0, "restore", "-n", o.ns, "--yes", "--at", middle, "--incomplete").Stdout(), "Warning: namespace", "Restored 2 objects.")
}

func TestRestoreWritesOnlyOverWhatThePlanShowed(t *testing.T) {
	o := newOperator(t)
	o.apply(documents(deployment("web", ""), "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}"))
	for _, name := range []string{"edited", "made", "quiet"} {
		kube.PutConfigMap(t, o.ns, name, map[string]string{"v": "old"})
	}
	before := o.record("cm", "deploy", "sa")
	o.kubectl("", "delete", "cm/made", "cm/quiet", "sa/default")
	o.kubectl("", "scale", "deploy/web", "--replicas=5")
	o.put("edited", "bad")

	var once sync.Once
	writing, resume := make(chan struct{}), make(chan struct{})
	p := o.restoreVia(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) {
			once.Do(func() { close(writing); <-resume })
		}
		next.ServeHTTP(w, r)
	}, before, "-o", "json")
	select {
	case <-writing:
	case <-p.Done():
		t.Fatalf("it wrote nothing:\n%s", p.Log())
	}
	o.put("edited", "theirs")
	o.put("made", "theirs")
	o.kubectl("", "create", "sa", "default")
	o.kubectl("", "patch", "deploy/web", "--subresource=status", "--type=merge", "-p", `{"status": {"replicas": 5}}`)
	close(resume)

	field(t, exits(t, p, 1), "steps.#.[ref.name,result]", `[["default","done"],["edited","failed"],["made","failed"],["quiet","done"],["web","done"]]`)
	has(t, p.Stdout(), "it has changed since the plan was made")
	same(t, []string{o.field("cm", "items.#.data.v"), o.field("deploy/web", "spec.replicas"), o.field("sa/default", "imagePullSecrets.0.name")},
		`["theirs","theirs","old"]`, "1", "registry")
}

func TestAnInterruptedRestoreSaysWhatIsBack(t *testing.T) {
	o := newOperator(t)
	const many = 100
	for i := range many {
		kube.PutConfigMap(t, o.ns, fmt.Sprint("c", i), nil)
	}
	before := o.record("cm")
	kube.DeleteNamespace(t, o.ns)
	var process atomic.Pointer[testenv.Process]
	var once sync.Once
	process.Store(o.restoreVia(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/configmaps") {
			once.Do(func() { process.Load().Signal(os.Interrupt) })
		}
		next.ServeHTTP(w, r)
	}, before))
	out := exits(t, process.Load(), 1).Stdout()
	back := len(strings.Fields(o.kubectl("", "get", "cm", "-o", "name")))
	has(t, out, "with no labels", "not tried configmaps "+o.ns+"/c99", fmt.Sprintf("Restored %d objects. Not back: %d not tried", back+1, many-back))
	o.restore(0, before)
	o.isBack(before)
}

func TestRestoreShowsNoSecretValueAndWritesNoCutObject(t *testing.T) {
	o := newOperator(t)
	secret := func(name, labels, value string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {%s}, annotations: {copy: %[3]s}}, stringData: {password: %[3]s}}", name, labels, value)
	}
	write := func(value string) {
		o.apply(documents(secret("whole", "whole: a", value), secret("refused", "whole: a", value), secret("redacted", "", value),
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: cut}, data: {v: "+value[6:]+"x, w: a}}"))
	}
	write("hunter2")
	o.apply(documents(secret("sh.helm.release.v1.shop.v1", "", "hunter2"), secret("still", "", "hunter2")))
	before := o.record("secrets, name: whole, labelSelector: whole, secretData: true", "secrets, labelSelector: '!whole'", "cm, drop: [data.w]")
	write("hunter3")
	o.kubectl("", "delete", "secret/sh.helm.release.v1.shop.v1")

	quoting := func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Header().Add("Warning", `299 - "hunter2 is weak"`)
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/refused") {
			testenv.WriteStatus(w, http.StatusBadRequest, "BadRequest", "a webhook denies hunter2 (aHVudGVyMg==)")
		} else {
			next.ServeHTTP(w, r)
		}
	}
	for _, flags := range [][]string{{"--dry-run"}, {"--dry-run", "-o", "json"}, nil} {
		log := exits(t, o.restoreVia(quoting, before, flags...), 1).Log()
		has(t, log, "data.password", "400 BadRequest", "the stream lacks its values", "does not have it whole (by drop)", "Helm has lost revisions of "+o.ns+"/shop", "have not changed: "+o.ns+"/still")
		lacks(t, log, "hunter", "aHVudGVy")
	}
	has(t, o.restore(0, before, "whole", "secrets").Stdout(), "Restored 1 object. Not back: 2 skipped.")
	same(t, []string{o.field("secret/whole", "data.password"), o.field("secret/redacted", "data.password"), o.field("cm/cut", "data.v")}, "aHVudGVyMg==", "aHVudGVyMw==", "3x")
}

func TestRestoreWaitsForACRDAndGivesOwnersTheirObjects(t *testing.T) {
	o := newOperator(t)
	resource := kube.CreateCRD(t, o.ns+".example.com", "Database", true)
	name := resource.GroupResource().String()
	owned := func(name string, owners ...string) string {
		var refs []string
		for _, owner := range owners {
			refs = append(refs, o.field(owner, "{apiVersion,kind,metadata.name,metadata.uid}"))
		}
		return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, ownerReferences: [%s]}}", name, strings.Join(refs, ","))
	}
	o.apply(documents("{apiVersion: NS.example.com/v1, kind: Database, metadata: {name: db}, status: {balance: 7}}", deployment("stays", ""), deployment("goes", "")))
	o.patch(name+"/db", `{"op": "add", "path": "/size", "value": 9007199254740993}`)
	o.apply(documents(owned("login", name+"/db", "deploy/stays"), owned("orphan", "deploy/goes")))
	o.rig.start(fmt.Sprintf("sources: [{resource: %[1]s}, {resource: crd, fieldSelector: metadata.name=%[1]s}, {resource: secrets, namespaces: [NS], secretData: true}]", name), 3)
	before := now()
	o.kubectl("", "delete", "secret/login", "secret/orphan", "deploy/goes")
	kube.DeleteCRD(t, resource)

	has(t, o.run(1, "restore", name, "--at", before, "--yes").Stdout(), "restore its CRD first")
	has(t, o.run(0, "restore", "--at", before, "--dry-run").Stdout(), "3 accepted by the API server, 1 not checked")
	has(t, o.run(0, "restore", "--at", before, "--yes").Stdout(), "without its owner Deployment goes, which is gone", "Restored 4 objects.")
	same(t, []string{o.field("secret/login", "metadata.ownerReferences.#.uid"), o.field("secret/orphan", "metadata.ownerReferences"), o.field(name+"/db", "[size,status.balance]")},
		fmt.Sprintf("[%q,%q]", o.field(name+"/db", "metadata.uid"), o.field("deploy/stays", "metadata.uid")), "", "[9007199254740993,7]")
	o.writesNothing(before)
}

func TestRestoreFreesOnlyTheClaimsOwnVolume(t *testing.T) {
	o := newOperator(t)
	for name, policy := range map[string]string{"kept": "Retain", "taken": "Retain", "wiped": "Delete", "grown": "Retain"} {
		o.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %[1]s},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: NS-%[1]s}}`, name))
		o.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: NS-%[1]s}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi},
  hostPath: {path: /tmp/v}, persistentVolumeReclaimPolicy: %[2]s, claimRef: {namespace: NS, name: %[1]s, uid: %[3]s}}}`, name, policy, o.field("pvc/"+name, "metadata.uid")))
	}
	before := o.record("pvc")
	o.kubectl("", "delete", "pvc", "--all", "--wait=false")
	for _, name := range []string{"kept", "taken", "wiped", "grown"} {
		o.patch("pvc/"+name, `{"op": "remove", "path": "/metadata/finalizers"}`)
	}
	o.patch("pv/NS-taken", `{"op": "replace", "path": "/spec/claimRef/name", "value": "other"}`)
	o.apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: grown}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}, volumeName: NS-grown}}")

	has(t, o.restore(1, before).Stdout(), "now belongs to the claim "+o.ns+"/other", "is about to be wiped", "its size stays 2Gi", "Restored 3 objects. Not back: 2 blocked.")
	for name, want := range map[string]string{"kept": `["kept"]`, "taken": `["other","uid"]`, "wiped": `["wiped","uid"]`} {
		if got := o.field("pv/NS-"+name, `[spec.claimRef.name,spec.claimRef.@keys.#(=="uid")]`); got != want {
			t.Errorf("the volume %s has the claim %s, want %s", name, got, want)
		}
	}
}

func TestRestoreGivesWayToWhatTheClusterAllocates(t *testing.T) {
	o := newOperator(t)
	const class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: NS}, value: %d}"
	const service = "{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: NodePort, clusterIP: '%s', ports: [{port: 80, nodePort: %s}]}}"
	o.apply(documents(fmt.Sprintf(class, 1), fmt.Sprintf(service, "web", "", "0"),
		"{apiVersion: v1, kind: Pod, metadata: {name: tool}, spec: {priorityClassName: NS, containers: [{name: c, image: c}]}}"))
	taker := fmt.Sprintf(service, "taker", o.field("svc/web", "spec.clusterIP"), o.field("svc/web", "spec.ports.0.nodePort"))
	before := o.record("svc", "pods")
	o.kubectl("", "delete", "svc/web", "pod/tool", "priorityclass/NS")
	o.apply(documents(fmt.Sprintf(class, 2), taker))

	has(t, o.restore(0, before).Stdout(), "its old cluster IP", "its old node port", "Restored 2 objects.")
	same(t, []string{o.field("pod/tool", "spec.priority")}, "2")
	has(t, o.writesNothing(before).Stdout(), "Nothing to write.")
}

func TestRestoreWarnsOfWhatWillUndoIt(t *testing.T) {
	o := newOperator(t)
	o.apply(documents(deployment("argo", ""), deployment("flux", ""), deployment("scaled", ""),
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: load}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}"))
	o.kubectl("", "annotate", "deploy/argo", "argocd.argoproj.io/tracking-id=shop")
	o.kubectl("", "label", "deploy/flux", "kustomize.toolkit.fluxcd.io/name=shop")
	before := o.record("deploy")
	lacks(t, o.restore(0, before).Stdout(), "undo")
	o.kubectl("", "scale", "deploy", "--all", "--replicas=4")
	has(t, o.restore(0, before).Stdout(), "Argo CD will undo the restore of deployments.apps "+o.ns+"/argo;", "Flux will undo the restore of deployments.apps "+o.ns+"/flux;",
		"/scaled spec.replicas: 4 → 1\n the autoscaler load will undo")
}
