package manifest

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/event"
)

func parse(t *testing.T, text string) (event.Ref, json.RawMessage) {
	t.Helper()
	body, err := yaml.YAMLToJSON([]byte("{" + text + "}"))
	if err != nil {
		t.Fatal(err)
	}
	get := func(path string) string { return gjson.GetBytes(body, path).Str }
	return event.Ref{APIVersion: get("apiVersion"), Kind: get("kind"), Namespace: get("metadata.namespace"), Name: get("metadata.name")}, body
}

func TestExport(t *testing.T) {
	for _, c := range [][2]string{
		{`kind: Widget, metadata: {name: a, uid: u, resourceVersion: "1", generation: 2, creationTimestamp: t, deletionTimestamp: t, ownerReferences: [{uid: o}],
			finalizers: [orphan, example.com/mine], annotations: {deployment.kubernetes.io/revision: "3"}}, spec: {status: 9007199254740993}, status: {a: b}`,
			`kind: Widget, metadata: {name: a, finalizers: [example.com/mine]}, spec: {status: 9007199254740993}`},
		{`kind: Service, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ports: [{nodePort: 30001}]}`, `kind: Service, spec: {ports: [{nodePort: 30001}]}`},
		{`kind: Service, spec: {clusterIP: None, clusterIPs: [None]}`, `kind: Service, spec: {clusterIP: None, clusterIPs: [None]}`},
		{`apiVersion: example.com/v1, kind: Service, spec: {clusterIP: a}`, `apiVersion: example.com/v1, kind: Service, spec: {clusterIP: a}`},
		{`apiVersion: batch/v1, kind: Job, spec: {selector: {a: b}, template: {metadata: {labels: {controller-uid: u, app: a}}}}`,
			`apiVersion: batch/v1, kind: Job, spec: {template: {metadata: {labels: {app: a}}}}`},
		{`apiVersion: batch/v1, kind: Job, spec: {manualSelector: true, selector: {a: b}}`, `apiVersion: batch/v1, kind: Job, spec: {manualSelector: true, selector: {a: b}}`},
		{`kind: PersistentVolumeClaim, metadata: {name: a, annotations: {pv.kubernetes.io/bind-completed: "yes", pv.kubernetes.io/bound-by-controller: "yes"}}, spec: {volumeName: v, x: 1}`,
			`kind: PersistentVolumeClaim, metadata: {name: a}, spec: {x: 1}`},
		{`kind: PersistentVolumeClaim, spec: {volumeName: chosen}`, `kind: PersistentVolumeClaim, spec: {volumeName: chosen}`},
		{`kind: PersistentVolume, spec: {claimRef: {name: a, uid: u}}`, `kind: PersistentVolume, spec: {claimRef: {name: a}}`},
		{`kind: Secret, type: kubernetes.io/service-account-token, data: {token: YQ==}`, `kind: Secret, type: kubernetes.io/service-account-token`},
	} {
		got, err := Export(parse(t, c[0]))
		if _, want := parse(t, c[1]); err != nil || string(got) != string(want) {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestWhoWritesIt(t *testing.T) {
	for text, want := range map[string][2]bool{
		`kind: Pod, metadata: {ownerReferences: [{uid: a}, {controller: true}]}`:      {true, true},
		`kind: Pod, metadata: {ownerReferences: [{controller: false}]}`:               {false, false},
		`kind: ConfigMap, metadata: {name: kube-root-ca.crt}`:                         {true, true},
		`kind: ServiceAccount, metadata: {name: default}`:                             {true, true},
		`kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{}]`:     {false, false},
		`kind: Endpoints, subsets: [{notReadyAddresses: [{targetRef: {kind: Pod}}]}]`: {true, true},
		`kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.1}]}]`:                  {false, false},
		`kind: Node`: {false, true},
		`kind: Service, metadata: {namespace: default, name: kubernetes}`: {false, true},
	} {
		if got := [2]bool{Controlled(parse(t, text)), Remade(parse(t, text))}; got != want {
			t.Errorf("%s: controlled and remade are %v, want %v", text, got, want)
		}
	}
}

func TestLooksCut(t *testing.T) {
	for text, want := range map[string]bool{
		`kind: Secret, metadata: {creationTimestamp: t}, type: Opaque, data: {a: ""}`:          true,
		`kind: Secret, metadata: {creationTimestamp: t}, type: Opaque, data: {a: "", b: YQ==}`: false,
		`kind: ConfigMap, metadata: {creationTimestamp: t}`:                                    true,
		`kind: ServiceAccount, metadata: {creationTimestamp: t}`:                               false,
		`kind: Pod, metadata: {name: a}, spec: {}`:                                             true,
	} {
		if got := LooksCut(parse(t, text)); (got != "") != want {
			t.Errorf("%s: %q", text, got)
		}
	}
}

func TestRank(t *testing.T) {
	var ranks []int
	for _, text := range []string{
		`kind: Namespace`, `apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition`, `kind: ServiceAccount`, `kind: Pod`,
		`apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration`,
	} {
		ref, _ := parse(t, text)
		ranks = append(ranks, Rank(ref))
	}
	if !slices.IsSorted(ranks) || len(slices.Compact(slices.Clone(ranks))) != len(ranks) {
		t.Errorf("ranks %v", ranks)
	}
}

func TestMasked(t *testing.T) {
	_, before := parse(t, `data: {same: a, other: b}`)
	_, after := parse(t, `metadata: {labels: {l: v}, annotations: {copy: c}}, data: {same: a, other: c}`)
	_, want := parse(t, `metadata: {labels: {l: v}, annotations: {copy: (hidden)}}, data: {same: (hidden), other: "(hidden, changed)"}`)
	if got, err := Masked(after, before); err != nil || string(got) != string(want) {
		t.Errorf("got %s, %v", got, err)
	}
}
