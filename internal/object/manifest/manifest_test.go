package manifest

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/wire"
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
			`kind: PersistentVolumeClaim, metadata: {name: a}, spec: {volumeName: v, x: 1}`},
		{`kind: PersistentVolumeClaim, spec: {volumeName: chosen}`, `kind: PersistentVolumeClaim, spec: {volumeName: chosen}`},
		{`kind: PersistentVolume, spec: {claimRef: {name: a, uid: u}}`, `kind: PersistentVolume, spec: {claimRef: {name: a}}`},
		{`kind: Secret, type: kubernetes.io/service-account-token, data: {token: YQ==}`, `kind: Secret, type: kubernetes.io/service-account-token`},
	} {
		ref, body := parse(t, c[0])
		got, err := (&Object{Ref: ref, Body: body}).Manifest()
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
		`kind: Secret, metadata: {ownerReferences: [{controller: true}]}`:                                                        {true, false},
		`kind: PersistentVolumeClaim, metadata: {ownerReferences: [{controller: true, apiVersion: apps/v1, kind: StatefulSet}]}`: {true, false},
		`kind: PersistentVolumeClaim, metadata: {ownerReferences: [{controller: true, apiVersion: v1, kind: Pod}]}`:              {true, true},
		`kind: Service, metadata: {namespace: default, name: kubernetes}`:                                                        {false, true},
	} {
		if got := [2]bool{Controlled(parse(t, text)), Remade(parse(t, text))}; got != want {
			t.Errorf("%s: controlled and remade are %v, want %v", text, got, want)
		}
	}
}

func TestOnlyAnEmptySecretIsKnownToBeCutWithNoDescription(t *testing.T) {
	for text, want := range map[string]bool{
		`kind: Secret, type: Opaque, data: {a: ""}`:          true,
		`kind: Secret, type: Opaque, data: {a: "", b: YQ==}`: false,
		`kind: ConfigMap, metadata: {name: a}`:               false,
	} {
		e := new(wire.Event)
		e.Ref, e.Object = parse(t, text)
		if cut, certain := CutOf(nil, e); (cut != "") != want || certain {
			t.Errorf("%s: %q, certain is %v", text, cut, certain)
		}
	}
}

func TestFinished(t *testing.T) {
	for text, want := range map[string]bool{
		`apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Suspended, status: "True"}, {type: Complete, status: "False"}]}`: false,
		`apiVersion: batch/v1, kind: Job, status: {conditions: [{type: Failed, status: "True"}]}`:                                       true,
		`kind: Pod, spec: {restartPolicy: Never}, status: {phase: Succeeded}`:                                                           true,
		`kind: Pod, spec: {restartPolicy: Always}, status: {phase: Failed}`:                                                             false,
		`kind: Pod, metadata: {deletionTimestamp: t}, spec: {restartPolicy: Never}, status: {phase: Failed}`:                            false,
	} {
		if got := Finished(parse(t, text)); got != want {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func TestGuardedKeepsTheRest(t *testing.T) {
	for body, annotations := range map[string]int64{
		`{"metadata":{"name":"a"},"spec":{"metadata":{}}}`:            1,
		`{"metadata":{"annotations":null,"name":"a"}}`:                1,
		`{"metadata":{"annotations":{ },"name":"a"}}`:                 1,
		`{"spec":{},"metadata":{"annotations":{"a":"}"},"name":"a"}}`: 2,
	} {
		e := new(wire.Event)
		e.Object = []byte(body)
		got := Guarded(nil, e)
		if !json.Valid(got) || gjson.GetBytes(got, "metadata.annotations.@keys.#").Int() != annotations || gjson.GetBytes(got, "metadata.name").Str != "a" {
			t.Errorf("%s became %s", body, got)
		}
	}
}

func TestStatusIsDataUnlessKnownOtherwise(t *testing.T) {
	described := func(says ...*bool) wire.Descriptions {
		var list []wire.Described
		for i, said := range says {
			list = append(list, wire.Described{Description: event.Description{StatusSubresource: said}, Stored: second(10 * i)})
		}
		return wire.Descriptions{{}: list}
	}
	widget, pod := eventOf(t, "1 added Widget a 1"), eventOf(t, "1 added Pod a 1")
	pod.Ref.APIVersion = "v1"
	got := []bool{
		StatusIsData(nil, widget, second(5)), StatusIsData(described(nil), widget, second(5)), StatusIsData(described(new(false), new(true)), widget, second(5)),
		StatusIsData(nil, pod, second(5)), StatusIsData(described(nil, new(true)), widget, second(5)), StatusIsData(described(new(false), new(true)), widget, second(15)),
	}
	if want := []bool{true, true, true, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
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
