package commands

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/kubewake/kubewake/internal/testenv"
)

const tabled = `
apiVersion: v1
kind: Pod
metadata: {name: web}
spec: {nodeName: n1, containers: [{name: c, image: i}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: "web:1"}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {user: a, password: b}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {a: b}
---
apiVersion: v1
kind: Event
metadata: {name: web}
involvedObject: {kind: Pod, namespace: NS, name: web}
reason: Pulled
message: "a\e[2J\nforged"
`

func TestGetPrintsTheColumnsOfKubectl(t *testing.T) {
	o := newOperator(t)
	kube.Apply(t, o.ns, strings.ReplaceAll(tabled, "NS", o.ns))
	o.rig.start(`sources:
  - {resource: pods, namespaces: [NS]}
  - {resource: deployments, namespaces: [NS]}
  - {resource: secrets, namespaces: [NS]}
  - {resource: events, namespaces: [NS]}
  - {resource: configmaps, namespaces: [NS], metadataOnly: true}
  - {name: thin, resource: pods, namespaces: [NS], drop: [spec.nodeName]}`, 6)

	ages := regexp.MustCompile(`\b(\d+[ms])+\b`)
	plain := func(table string) string { return squeeze(ages.ReplaceAllString(table, "AGE")) }
	for _, resource := range []string{"pods", "deployments", "secrets"} {
		for ours, theirs := range map[string]string{"text": "", "wide": "wide"} {
			want := o.kubectl("", "get", resource, "-A", "--field-selector=metadata.namespace=NS", "--output="+theirs)
			got := o.run(0, "get", resource, "-o", ours)
			if plain(got.Stdout()) != plain(want) || got.Stderr() != "" {
				t.Errorf("get %s -o %s:\n%s\nkubectl:\n%s", resource, ours, got.Log(), want)
			}
		}
	}
	has(t, o.run(0, "get", "events").Stdout(), `Pulled pod/web a\x1b[2J\nforged`)
	has(t, o.run(0, "get", "cm").Stdout(), "NAMESPACE NAME AGE")
	has(t, o.run(0, "get", "thin", "-o", "wide").Stderr(), "objects are cut (by drop)")
	has(t, o.run(0, "get", "pods", "-n", "nowhere", "-o", "wide").Stderr(), "has no objects")
}

func TestGetCountsAgesUpToTheTimeAskedFor(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("a", "1")
	then := now()
	r.remove("a")
	first := r.run(0, "get", "cm", "--at", then).Stdout()
	has(t, first, "NAME DATA AGE", " a 1 ")
	deleted := r.run(0, "get", "cm", "--deleted").Stdout()
	has(t, deleted, "NAME DATA AGE DELETED")
	testenv.Eventually(t, "the present age to move on", func() error {
		if r.run(0, "get", "cm", "--deleted").Stdout() == deleted {
			return errors.New("it is the same")
		}
		return nil
	})
	if again := r.run(0, "get", "cm", "--at", then).Stdout(); again != first {
		t.Errorf("the past has changed from\n%sto\n%s", first, again)
	}
}
