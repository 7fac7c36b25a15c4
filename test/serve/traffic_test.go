package serve

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
)

const widgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.serve.test}
spec:
  group: serve.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [wd], categories: [all]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {colour: {type: string}}}}}}
      selectableFields: [{jsonPath: .spec.colour}]
      additionalPrinterColumns: [{name: Colour, type: string, jsonPath: .spec.colour}]
`

// kind says how to make and change the objects of one resource.
type kind struct {
	prefix, resource string
	// body is an object without its metadata.
	body string
	// patch has a place for one of values. It goes to the object's subresource, if that is set.
	patch, subresource string
	values             []string
	// fields are selectors of the kind's own fields, which a new object meets.
	fields []string
}

var kinds = []kind{
	{prefix: "/api/v1", resource: "configmaps", body: `"data":{"v":"<a> & é"}`, patch: `{"data":{"v":%q}}`, values: []string{"1", "2", "two\nlines"}},
	{
		prefix: "/api/v1", resource: "pods", body: `"spec":{"nodeName":"n1","containers":[{"name":"app","image":"app"}]}`,
		patch: `{"status":{"phase":%q}}`, subresource: "/status", values: []string{"Pending", "Running", "Failed"},
		fields: []string{"status.phase=Pending", "status.phase!=Failed,spec.nodeName=n1"},
	},
	{
		prefix: "/apis/serve.test/v1", resource: "widgets", body: `"apiVersion":"serve.test/v1","kind":"Widget","spec":{"colour":"red"}`,
		patch: `{"spec":{"colour":%q}}`, values: []string{"red", "green"}, fields: []string{"spec.colour=red"},
	},
	{prefix: "/api/v1", resource: "nodes", body: `"spec":{}`, patch: `{"spec":{"unschedulable":%s}}`, values: []string{"true", "false"}, fields: []string{"spec.unschedulable=false"}},
}

// path is that of the objects in a namespace, or with none in all.
func (k kind) path(namespace string) string {
	if namespace == "" || k.resource == "nodes" {
		return k.prefix + "/" + k.resource
	}
	return k.prefix + "/namespaces/" + namespace + "/" + k.resource
}

// The name of one namespace begins with that of the other, which tells etcd's order from a sort by namespace.
var (
	namespaces     = []string{"shop", "shop-2"}
	labelSelectors = []string{"", "app=web", "app in (web,db),tier!=back", "tier", "!absent,app notin (db)"}
)

// traffic writes to the real server.
type traffic struct {
	*api
	random *rand.Rand
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// create makes an object that every selector of the tests selects, if it is in the first namespace.
func (w traffic) create(k kind, namespace, name string) answer {
	body := fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"app":"web","tier":"front"}},%s}`, name, k.body)
	return w.do(http.MethodPost, k.path(namespace), body, "Content-Type: application/json")
}

// step makes, changes or deletes one of a few objects. It returns the object's new version, if it has one.
func (w traffic) step(t *testing.T, k kind) string {
	const merge = "Content-Type: application/merge-patch+json"
	namespace, name := pick(w.random, namespaces...), fmt.Sprint("o", w.random.IntN(5))
	path := k.path(namespace) + "/" + name
	var done answer
	switch w.random.IntN(7) {
	case 0:
		w.do(http.MethodDelete, path+"?gracePeriodSeconds=0", "")
		return ""
	case 1, 2, 3:
		labels := fmt.Sprintf(`{"app":%s,"tier":%s}`, pick(w.random, `"web"`, `"db"`, "null"), pick(w.random, `"front"`, `"back"`, "null"))
		done = w.do(http.MethodPatch, path, `{"metadata":{"labels":`+labels+`}}`, merge)
	default:
		done = w.do(http.MethodPatch, path+k.subresource, fmt.Sprintf(k.patch, pick(w.random, k.values...)), merge)
	}
	if done.code == http.StatusNotFound {
		done = w.create(k, namespace, name)
	}
	if done.code >= http.StatusMultipleChoices {
		t.Fatalf("writing %s: %s", path, done.body.Raw)
	}
	return done.version()
}
