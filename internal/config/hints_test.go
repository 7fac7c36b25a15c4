package config

import (
	"strings"
	"testing"
)

func sourceText(resource, rest string) string {
	return "sources:\n  - resource: " + resource + "\n    " + rest + "\n"
}

func TestPathsAreReadAsMeant(t *testing.T) {
	for want, written := range map[string][]string{
		"spec.replicas": {
			"object.spec.replicas", ".object.spec.replicas", "self.spec.replicas", "request.object.spec.replicas", "data.object.spec.replicas",
			"'{.spec.replicas}'", "{.spec.replicas}", "'{{ .spec.replicas }}'", "'jsonpath={.spec.replicas}'", "'{$.spec.replicas}'", "'{.items[*].spec.replicas}'",
			"/spec/replicas", "spec/replicas", "del(.spec.replicas)", "'.items[] | .spec.replicas'", ".spec.replicas?", "object.?spec.?replicas",
			"deployment.spec.replicas", "deploy.spec.replicas", "spec[replicas]",
		},
		"spec.containers[*].env": {".spec.containers[].env", "spec/containers[]/env", "/spec/containers/*/env", ".spec.containers[]?.env"},
		`metadata.labels["app.kubernetes.io/name"]`: {
			`metadata.labels.app\.kubernetes\.io/name`, "metadata.labels.app.kubernetes.io/name", "/metadata/labels/app.kubernetes.io~1name",
			"/metadata/labels/app.kubernetes.io/name", `.metadata.labels."app.kubernetes.io/name"`, "metadata.labels.[app.kubernetes.io/name]",
			`object.metadata.labels["app.kubernetes.io/name"]`,
		},
		`spec.template.metadata.annotations["a.b"]`: {"spec.template.metadata.annotations.a.b"},
	} {
		for _, path := range written {
			if c, err := load(t, sourceText("deployments.apps", "drop: "+path)); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if got := c.Sources[0].Drop; len(got) != 1 || got[0] != want {
				t.Errorf("%s: got %q, want %s", path, got, want)
			}
		}
	}
	equal(t, []string{`data["tls.key"]`}, mustLoad(t, sourceText("secrets", "drop: data.tls.key")).Sources[0].Drop)
}

// A path's text is in its feed's fingerprint, so respelling one that worked would resync the feed.
func TestPathsThatWorkStayAsWritten(t *testing.T) {
	for resource, paths := range map[string][]string{
		"pods":                {".spec.nodeName", "$.status", "spec.containers.env", "spec.containers.*.env", "metadata['labels']", "metadata.labels.1", "metadata.annotations[*]"},
		"configmaps":          {"data.9000", "data.object", `data["a.b"]`, "data.*"},
		"serviceaccounts":     {"secrets.name"},
		"widgets.example.com": {"spec.pages.404", "spec.shards.0", "object.size", "items.price", "labels", "data.a.b", `spec.hosts["*.example.com"]`},
	} {
		for _, path := range paths {
			equal(t, []string{path}, mustLoad(t, sourceText(resource, "drop: "+path)).Sources[0].Drop)
		}
	}
}

func TestHabitsAreRefusedWithTheFix(t *testing.T) {
	cases := map[string]string{}
	for rest, fix := range map[string]string{
		"drop: spec.containers.0.env":                                         "write spec.containers[*].env",
		"keep: spec.volumes.1.name":                                           "write spec.volumes[*].name",
		"drop: /spec/containers/0/env/2":                                      "write spec.containers[*].env[*]",
		"drop: spec.containers[-1].env":                                       "write spec.containers[*].env",
		"drop: spec.containers[name=a].env":                                   "write spec.containers[*].env",
		`drop: '{.spec.containers[?(@.name=="a")].env}'`:                      "write spec.containers[*].env",
		`drop: metadata.annotations["example.com/*"]`:                         "no patterns",
		"drop: annotations":                                                   "write metadata.annotations",
		"drop: ..env":                                                         "a key is missing",
		"drop: spec.nodeSelector.kubernetes.io/os":                            "must be quoted",
		"keep: -status":                                                       "under drop",
		"keep: metadata.managedFields":                                        "managedFields: true",
		"keep: spec\n    metadataOnly: true":                                  "never there with metadataOnly",
		"filter: object.spec.a > 1\n    metadataOnly: true":                   "never there with metadataOnly",
		"filter: object.metadata.labels.canary == true":                       "in quotes",
		"filter: object.metadata.deletionTimestamp == null":                   "!has(",
		`filter: object.metadata.name == "web-*"`:                             "startsWith",
		`filter: object.metadata.labels.app.io == "a"`:                        `metadata.labels["app.io"]`,
		`filter: object.metadata.name =~ "a"`:                                 ".matches(",
		`filter: select(.status.phase == "a")`:                                "not jq",
		`filter: has(object.a) and has(object.b)`:                             "&&",
		`filter: object.a = 1`:                                                "compare with ==",
		"namespaces: '!kube-system'":                                          "excludeNamespaces",
		"namespaceSelector: {any: true}":                                      "write {} for all namespaces, or put it under matchLabels",
		"namespaceSelector: {names: [a, b]}":                                  "under `namespaces`",
		"namespaceSelector: {own_namespace: true}":                            "under `namespaces`",
		"labelSelector: {any: true}":                                          "remove the key",
		"labelSelector: {key: app, values: [a, b]}":                           "write app in (",
		"labelSelector: label_app_kubernetes_io_name=a":                       "such as app.kubernetes.io/name",
		"labelSelector: {source_labels: [a], regex: b}":                       "Prometheus",
		"drop: [[spec, nodeName]]":                                            "join them with dots",
		"namespaceSelector: all":                                              "write {}",
		"namespaceSelector: '*'":                                              "write {}",
		"namespaceSelector: {matchNames: [a, b]}":                             "under `namespaces`",
		"namespaceSelector: {matchNames: a}":                                  "under `namespaces`",
		"namespaceSelector: metadata.name=a":                                  "under `namespaces`",
		"labelSelector: [{key: app, value: web}]":                             "write app=web",
		"labelSelector: {name: app, value: web}":                              "write app=web",
		"labelSelector: {key: app, op: NotEqual, value: w}":                   "write app!=w",
		"labelSelector: {metadata.labels.app: web}":                           "write app",
		"labelSelector: status.phase=Running":                                 "under fieldSelector",
		"labelSelector: app=web,app=api":                                      "app in (api,web)",
		"labelSelector: [{app: web}, {app: api}]":                             "app in (api,web)",
		"labelSelector: app=web,app!=web":                                     "can never match",
		"labelSelector: app,!app":                                             "can never match",
		`labelSelector: '{app="web",env=~"a|b"}'`:                             "write `app=web,env in (a,b)`",
		`labelSelector: {app="web"}`:                                          "write `app=web`",
		"labelSelector: -l app=web":                                           "write `app=web`",
		"labelSelector: app=web and env=a":                                    "write `app=web,env=a`",
		"labelSelector: {app: '*'}":                                           "write `app`",
		"labelSelector: {app: '!web'}":                                        "write `app!=web`",
		"labelSelector: {app: 'a,b'}":                                         "write `app in (a,b)`",
		"labelSelector: {app: [a, b]}":                                        "app in (",
		"labelSelector: {app: null}":                                          "!name",
		"labelSelector: app=web-*":                                            "no patterns",
		"fieldSelector: status.phase=A,status.phase=B":                        `object.status.phase in ["A", "B"]`,
		"fieldSelector: status.phase=A|B":                                     "write a filter",
		"fieldSelector: metadata.name=web-*":                                  "write a filter",
		"fieldSelector: {status.phase: '!Running'}":                           "status.phase!=",
		"fieldSelector: metadata.labels.app=web":                              "under labelSelector",
		"fieldSelector: [{field: status.phase, value: A}]":                    "write status.phase=A",
		"fieldSelector: metadata.namespace=a\n    namespaces: b":              "can never match",
		"secretAnnotations: example.com/*":                                    "name each key",
		"secretAnnotations: kubectl.kubernetes.io/last-applied-configuration": "holds the Secret's values",
	} {
		cases[sourceText("pods", rest)] = fix
	}
	for resource, fix := range map[string]string{
		"all": `write "*"`,
		"{group: apps, version: v1, resource: deployments}": "write apps/v1/deployments",
		"{apiVersion: apps/v1, kind: Deployment}":           "write apps/v1/Deployment",
		"{group: '', version: v1, resource: pods}":          "write v1/pods",
		"{apiGroups: [apps], resources: ['*']}":             `write "*.apps"`,
		"[pods, services]":                                  "entry of its own",
		"apps/*":                                            `write "*.apps"`,
		"apps/v1":                                           `"*.apps"`,
		"/apis/apps/v1/deployments":                         "write apps/v1/deployments",
		"apps/v1, Kind=Deployment":                          "write apps/v1/Deployment",
		"deployment/web":                                    "metadata.name=web",
		"pods/log":                                          "subresource",
		"deployments.apps/v1":                               "write apps/v1/deployments",
		"deployments.apps.v1":                               "write deployments.v1.apps",
		"v1.Pod":                                            "write pods",
		"io.k8s.api.apps.v1.Deployment":                     "write deployments.apps",
	} {
		cases[sourceText(resource, "")] = fix
	}
	cases[sourceText("widgets.example.com", "drop: status.conditions.0")] = "write status.conditions[*]"
	cases[sourceText("'*'", "secretAnnotations: a")] = "resource: secrets"
	cases[sourceText("'*'", "excludeResources: [{group: apps, kind: ReplicaSet}]")] = "write ReplicaSet.apps"

	for text, fix := range cases {
		if _, err := load(t, text); err == nil {
			t.Errorf("accepted:\n%s", text)
		} else if got := problemsOf(t, err); len(got) != 1 || !strings.Contains(got[0].Message, fix) {
			t.Errorf("%sgot  %v\nwant %s", text, err, fix)
		}
	}
}

func TestLookalikesOfHabitsAreTaken(t *testing.T) {
	for written, want := range map[string]string{
		"{matchLabels: {any: true}}":               "any=true",
		"{matchLabels: {key: app, value: web}}":    "key=app,value=web",
		"{name: shop, operator: acme}":             "name=shop,operator=acme",
		"{key: a}":                                 "key=a",
		"[{key: app, operator: Exists}]":           "app",
		"{key: app, operator: In, values: [a, b]}": "app in (a,b)",
		"app in (a,b),app!=a,app":                  "app,app in (a,b),app!=a",
		"'!app,app!=a'":                            "!app,app!=a",
		"n>1,n<5":                                  "n<5,n>1",
	} {
		equal(t, want, *mustLoad(t, sourceText("pods", "namespaceSelector: "+written)).Sources[0].NamespaceSelector)
	}
	equal(t, "spec.host=*.a.io,status.phase!=A,status.phase!=B",
		mustLoad(t, sourceText("pods", "fieldSelector: .status.phase!=A,object.status.phase!=B,spec.host=*.a.io")).Sources[0].FieldSelector)
	for _, resource := range []string{"apps", "apps/deployments", "example.com/v1/pods", "pods.v1beta1.metrics.k8s.io", "services.serving.knative.dev", "v1/pods"} {
		mustLoad(t, sourceText(resource, ""))
	}
	// A source of which only a part is futile has run, and runs on with a warning.
	mustLoad(t, sourceText("pods", "metadataOnly: true\n    keep: [metadata.labels, status]"))
	for _, filter := range []string{
		`object.metadata.name == "a" || object.spec.a == 1`,
		"!has(object.metadata.deletionTimestamp) || object.metadata.deletionTimestamp == null", "object.metadata.deletionTimestamp != null",
		`object.metadata.labels.exists(k, k == "a")`, `object.metadata.ownerReferences.exists(object, object.name == "a")`, `object.kind == "Pod"`,
	} {
		mustLoad(t, sourceText("pods", "metadataOnly: true\n    drop: status\n    filter: '"+filter+"'"))
	}
}
