package commands

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubewake/kubewake/internal/testenv"
)

// editable has objects in which every field that the server lets an edit change, it also lets another change back.
var editable = documents(
	deployment("web", "{name: A, value: a}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: C, value: c}"),
	`{apiVersion: v1, kind: ConfigMap, metadata: {name: flags, labels: {tier: web}, annotations: {by: us}}, data: {a: b, c: d}, binaryData: {e: AAE=}}`,
	`{apiVersion: v1, kind: Secret, metadata: {name: login, labels: {tier: db}}, stringData: {user: a, password: b}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: u, port: 53, protocol: UDP}, {name: t, port: 53}]}}`,
	`{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: None, selector: {app: db}, ports: [{port: 5432}]}}`,
	`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: read}, rules: [{apiGroups: [""], resources: [pods, services], verbs: [get, list]}]}`,
	`{apiVersion: batch/v1, kind: CronJob, metadata: {name: report}, spec: {schedule: "0 * * * *", jobTemplate: {spec: {template: {spec: {
  restartPolicy: Never, tolerations: [{key: a, operator: Exists}], containers: [{name: a, image: a, args: [b, c], resources: {limits: {cpu: 1}}}]}}}}}}`,
	`{apiVersion: NS.example.com/v1, kind: Gadget, metadata: {name: g}, spec: {a: [1, {b: c}], d: {e: true, f: {}}}, status: {g: 1}}`,
)

// mutate makes one random change somewhere in a JSON value.
func mutate(random *rand.Rand, value any) any {
	word := fmt.Sprint("w", random.IntN(100))
	switch v := value.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		if len(keys) == 0 || random.IntN(8) == 0 {
			v[word] = word
		} else if key := keys[random.IntN(len(keys))]; random.IntN(6) == 0 {
			delete(v, key)
		} else {
			v[key] = mutate(random, v[key])
		}
	case []any:
		if len(v) == 0 {
			return v
		}
		switch i := random.IntN(len(v)); random.IntN(6) {
		case 0:
			return slices.Delete(v, i, i+1)
		case 1:
			return append(v, v[i])
		case 2:
			slices.Reverse(v)
		default:
			v[i] = mutate(random, v[i])
		}
	case string:
		return word
	case int64:
		return v + 1
	case bool:
		return !v
	}
	return value
}

// editAtRandom deletes an object, or changes it. The server refuses many of the changes.
func (r *rig) editAtRandom(random *rand.Rand, of *unstructured.Unstructured) {
	resource, _ := meta.UnsafeGuessKindToResource(of.GroupVersionKind())
	client := kube.Dynamic.Resource(resource).Namespace(r.ns)
	object, err := client.Get(r.Context(), of.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return
	}
	testenv.Must(r, err)
	switch n := random.IntN(40); {
	case n == 0:
		testenv.Must(r, client.Delete(r.Context(), of.GetName(), metav1.DeleteOptions{}))
		return
	case n < 4:
		object.SetLabels(map[string]string{fmt.Sprint("l", n): "new"})
	case n < 7:
		object.SetAnnotations(map[string]string{fmt.Sprint("a", n): "new"})
	default:
		fields := slices.DeleteFunc(slices.Sorted(maps.Keys(object.Object)), func(key string) bool {
			return slices.Contains([]string{"apiVersion", "kind", "metadata"}, key)
		})
		if len(fields) > 0 {
			key := fields[random.IntN(len(fields))]
			object.Object[key] = mutate(random, object.Object[key])
		}
	}
	if _, err := client.Update(r.Context(), object, metav1.UpdateOptions{}); !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
		testenv.Must(r, err)
	}
}

func TestRestoreUndoesRandomEdits(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			gadgets := kube.CreateCRD(t, r.ns+".example.com", "Gadget", true).GroupResource().String()
			objects := kube.Apply(t, r.ns, strings.ReplaceAll(editable, "NS", r.ns))
			before := r.record("deploy", "cm", "secrets, secretData: true", "svc", "roles", "cronjobs", gadgets)
			for range 4 {
				for range 80 {
					r.editAtRandom(random, objects[random.IntN(len(objects))])
				}
				report := r.restore(0, before, "-o", "json").Stdout()
				if gjson.Get(report, `steps.#(result=="done")#|#`).Int() < 4 {
					t.Errorf("the edits have changed too little:\n%s", report)
				}
				r.isBack(before)
			}
		})
	}
}
