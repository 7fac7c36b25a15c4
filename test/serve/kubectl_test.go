package serve

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	shop = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {beta: "on"}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web-1, labels: {app: web}}, spec: {nodeName: n1, containers: [{name: app, image: "web:1.4"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {app: db}}, spec: {containers: [{name: app, image: db}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1.4"}]}}}}
---
{apiVersion: v1, kind: Event, metadata: {name: pulled}, type: Warning, reason: BackOff, message: cannot pull the image,
  involvedObject: {apiVersion: v1, kind: Pod, name: web-1, namespace: NS}}
`
	shopSources = `sources:
  - {resource: configmaps, namespaces: [NS]}
  - {resource: pods, namespaces: [NS]}
  - {resource: services, namespaces: [NS]}
  - {resource: deployments.apps, namespaces: [NS]}
  - {resource: replicasets.apps, namespaces: [NS]}
  - {resource: events, namespaces: [NS]}`
)

// ages are masked, since a second may pass between two answers. So are the widths of their columns.
var ages = regexp.MustCompile(` +(\d+[ms])+\b *| +`)

func TestKubectl(t *testing.T) {
	path := testenv.Client(t, "kubectl")
	r := newRig(t)
	kube.Apply(t, r.ns, r.expand(shop))
	r.start(shopSources, 6)
	s, home := r.serve(), t.TempDir()
	kubectl := func(kubeconfig, line string) *testenv.Process {
		cmd := exec.Command(path, append([]string{"-n", r.ns}, strings.Fields(line)...)...)
		cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}
		return testenv.StartProcess(t, cmd)
	}
	for _, line := range []string{
		"get pods", "get all -o wide", "get deploy web -o yaml", "get po,cm,svc -o name", "get pods -o jsonpath={.items[*].spec.containers[0].image}",
		"get pods -l app=web --show-labels", "get pods --field-selector spec.nodeName=n1 --chunk-size 1", "get pods --sort-by .spec.containers[0].image",
		"describe pod web-1", "describe deploy web", "describe cm flags", "events", "events --for pod/web-1", "get events", "auth can-i list pods",
	} {
		want, got := kubectl(r.kubeconfig, line), kubectl(s.kubeconfig, line)
		if err := differs(ages.ReplaceAllString(exits(t, want, 0).Stdout(), " "), ages.ReplaceAllString(exits(t, got, 0).Log(), " ")); err != nil || want.Stdout() == "" {
			t.Errorf("kubectl %s: %v", line, err)
		}
	}
	contains(t, ages.ReplaceAllString(exits(t, kubectl(s.kubeconfig, "api-resources -o wide"), 0).Log(), " "), "deployments deploy apps/v1 true Deployment get,list,watch all\n")
	for line, says := range map[string]string{
		"get pod absent":         `pods "absent" not found`,
		"get pods -n default":    `no source of the bridge covers it`,
		"get secrets":            `doesn't have a resource type "secrets"`,
		"delete pod web-1":       "read-only record",
		"label pod web-1 a=b":    "read-only record",
		"logs web-1":             "for pods/log, use the cluster's own API server",
		"exec web-1 -- true":     "for pods/exec, use the cluster's own API server",
		"auth can-i delete pods": "no - kubewake serves only get, list and watch",
	} {
		contains(t, exits(t, kubectl(s.kubeconfig, line), 1).Log(), says)
	}

	watching, waiting := kubectl(s.kubeconfig, "get pods -w"), kubectl(s.kubeconfig, "wait pod/web-1 --for jsonpath={.status.phase}=Running --timeout 2m")
	watching.WaitLog(t, "web-1")
	newAPI(t, kube.Config()).do(http.MethodPatch, r.expand("/api/v1/namespaces/NS/pods/web-1/status"), `{"status":{"phase":"Running"}}`, "Content-Type: application/merge-patch+json")
	watching.WaitLog(t, "Running")
	contains(t, exits(t, waiting, 0).Log(), "pod/web-1 condition met")

	t.Log("as the command after --")
	contains(t, exits(t, r.command("serve", "--", path, "get", "pods", "-n", r.ns, "-o", "wide").Process, 0).Stdout(), "NOMINATED NODE", "Running")
	exits(t, r.command("serve", "--", "sh", "-c", `test -s "$KUBECONFIG" && exit 7`).Process, 7)
}
