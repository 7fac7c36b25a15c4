package columns

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"text/template"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/kube/catalog"
	"github.com/kubewake/kubewake/internal/testenv"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the random objects")
	scale = flag.Int("scale", 1, "multiplies their number")

	kube *testenv.Kube
	// resources has all that the server serves by itself, and the CRDs of testdata.
	resources []event.Description
)

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.TB) {
		// Without the cache a list has every write before it.
		kube = testenv.StartKube(t, "--watch-cache=false")
		for _, e := range catalog.BuiltIn().Entries {
			resources = append(resources, event.Description{Group: e.GVR.Group, Version: e.GVR.Version, Resource: e.GVR.Resource, Kind: e.Kind, Namespaced: e.Namespaced})
		}
		crds, err := os.ReadFile("testdata/crds.yaml")
		testenv.Must(t, err)
		for _, crd := range kube.Apply(t, "", string(crds)) {
			d := describeCRD(t, crd)
			resources = append(resources, d)
			testenv.Eventually(t, d.Resource+" to be served", func() error {
				_, err := kube.Dynamic.Resource(gvr(d)).List(t.Context(), metav1.ListOptions{})
				return err
			})
		}
	})
}

func describeCRD(t testenv.TB, crd *unstructured.Unstructured) event.Description {
	body, err := crd.MarshalJSON()
	testenv.Must(t, err)
	o := parse(body, time.Time{})
	d := event.Description{
		Group: o.str("spec.group"), Version: "v1", Resource: o.str("spec.names.plural"), Kind: o.str("spec.names.kind"),
		Namespaced: o.str("spec.scope") == "Namespaced", SelectableFields: o.texts("spec.versions.0.selectableFields.#.jsonPath"),
	}
	if defined := o.get("spec.versions.0.additionalPrinterColumns"); defined.Exists() {
		testenv.Must(t, json.Unmarshal([]byte(defined.Raw), &d.Columns))
	}
	return d
}

func gvr(d event.Description) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: d.Group, Version: d.Version, Resource: d.Resource}
}

// sample is a resource's random objects on the real server.
type sample struct {
	event.Description
	namespace string
	// objects are as the server lists them.
	objects [][]byte
}

const sampleLabel = "columns.test/sample"

// newSample creates objects from the resource's template, and begins to delete some of them.
func newSample(t *testing.T, d event.Description, count int) sample {
	s := sample{Description: d}
	if d.Namespaced {
		s.namespace = kube.Namespace(t)
	}
	if d.Group == "events.k8s.io" {
		d.Group = "" // these are written as the core group's, which allows more forms
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	templates, client := objectTemplates(t, random), kube.Dynamic.Resource(gvr(d)).Namespace(s.namespace)
	refused := 0
	for i := 0; i-refused < count**scale; i++ {
		var text bytes.Buffer
		testenv.Must(t, templates.ExecuteTemplate(&text, d.Resource, s.namespace))
		var want unstructured.Unstructured
		if err := yaml.Unmarshal(text.Bytes(), &want.Object); err != nil {
			t.Fatalf("%v in:\n%s", err, &text)
		}
		want.SetGroupVersionKind(gvr(d).GroupVersion().WithKind(d.Kind))
		want.SetName(fmt.Sprint("sample-", i))
		want.SetFinalizers([]string{"columns.test/hold"})
		testenv.Must(t, unstructured.SetNestedField(want.Object, "", "metadata", "labels", sampleLabel))
		stored, err := client.Create(t.Context(), &want, metav1.CreateOptions{FieldValidation: "Strict"})
		if status, has := want.Object["status"]; has && err == nil {
			stored.Object["status"] = status
			_, err = client.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{FieldValidation: "Strict"})
		}
		// Not every mix of choices is valid, but most must be.
		if apierrors.IsInvalid(err) && refused < count**scale {
			refused++
			continue
		}
		testenv.Must(t, err)
		if random.IntN(6) == 0 {
			testenv.Must(t, client.Delete(t.Context(), want.GetName(), metav1.DeleteOptions{}))
		}
	}
	list, err := s.list(t, "application/json", "")
	testenv.Must(t, err)
	for _, item := range gjson.GetBytes(list, "items").Array() {
		s.objects = append(s.objects, []byte(item.Raw))
	}
	if len(s.objects) < count {
		t.Fatalf("the server lists %d objects of %d", len(s.objects), count)
	}
	return s
}

func (s sample) list(t *testing.T, accept, fieldSelector string) ([]byte, error) {
	root := "/apis/" + s.Group
	if s.Group == "" {
		root = "/api"
	}
	result := kube.Client.CoreV1().RESTClient().Get().AbsPath(root, s.Version).NamespaceIfScoped(s.namespace, s.namespace != "").Resource(s.Resource).
		Param("labelSelector", sampleLabel).Param("fieldSelector", fieldSelector).Param("includeObject", "None").SetHeader("Accept", accept).Do(t.Context())
	body, _ := result.Raw()
	return body, result.Error()
}

func objectTemplates(t *testing.T, random *rand.Rand) *template.Template {
	// From a minute ahead to years back, so that every unit of an age occurs.
	ago := func(layout string) string {
		back := time.Duration(random.Int64N(1<<(6+random.IntN(22)))-60) * time.Second
		return `"` + time.Now().Add(-back).UTC().Format(layout) + `"`
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"pick":     func(choices ...any) any { return choices[random.IntN(len(choices))] },
		"maybe":    func() bool { return random.IntN(2) == 0 },
		"likely":   func() bool { return random.IntN(6) > 0 },
		"some":     func(most int) int { return random.IntN(most + 1) },
		"list":     func(items ...any) []any { return items },
		"append":   func(items []any, item any) []any { return append(items, item) },
		"ago":      func() string { return ago(time.RFC3339) },
		"agoMicro": func() string { return ago(metav1.RFC3339Micro) },
	}).ParseFiles("testdata/objects.tmpl")
	testenv.Must(t, err)
	return templates
}
