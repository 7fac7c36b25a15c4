package serve

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

var seed = flag.Uint64("seed", 1, "the seed of the differential test's traffic and requests")

// twins are a real API server, and `serve` on a stream of all that it has.
type twins struct {
	*testing.T
	cluster traffic
	served  *api
}

// TestServeAnswersAsTheAPIServerDoes leaves out of its comparisons only the differences that docs/serve.md lists.
func TestServeAnswersAsTheAPIServerDoes(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.StartKube(t))
	for _, namespace := range namespaces {
		r.kube.CreateNamespace(t, namespace, nil)
	}
	r.kube.Apply(t, "", widgetCRD)
	var sources []string
	for _, k := range kinds {
		sources = append(sources, "{managedFields: true, resource: "+k.resource+"}")
	}
	cluster := traffic{newAPI(t, r.kube.Config()), rand.New(rand.NewPCG(*seed, 0))}
	cluster.await("/apis/serve.test/v1/widgets", "items", "[]")
	r.start("sources: ["+strings.Join(sources, ", ")+"]", len(kinds))
	both := twins{t, cluster, r.serve().api}

	for _, k := range kinds {
		versions := []string{cluster.create(k, namespaces[0], "first").is(t, http.StatusCreated).version()}
		both.settle(k, "first")
		var live []func()
		for range 6 {
			live = append(live, both.watch(k, versions[0]))
		}
		for round := range 3 {
			for range 20 {
				if version := cluster.step(t, k); version != "" {
					versions = append(versions, version)
				}
			}
			name := []string{"second", "third", "last"}[round]
			cluster.create(k, namespaces[0], name).is(t, http.StatusCreated)
			both.settle(k, name)
			for range 10 {
				both.list(k, "")
				both.get(k.path(pick(cluster.random, namespaces...))+fmt.Sprint("/o", cluster.random.IntN(6)), pick(cluster.random, "", asTable, asMetadata))
			}
		}
		for _, compare := range live {
			compare()
		}
		// A server that has just started must find each version in the stream.
		for _, both.served = range []*api{both.served, r.serve().api} {
			for range 5 {
				both.watch(k, pick(cluster.random, versions...))()
				both.list(k, pick(cluster.random, versions...))
			}
			both.watch(k, "")()
		}
	}
	both.errors()
	both.discovery()
}

// settle waits until both have an object. The API server's cache may be behind too.
func (b twins) settle(k kind, name string) {
	for _, server := range []*api{b.served, b.cluster.api} {
		server.await(k.path(namespaces[0])+"/"+name+"?resourceVersion=0", "metadata.name", `"`+name+`"`)
	}
}

// query returns a random path and selectors, all of which select an object that [traffic.create] has made.
func (b twins) query(k kind) (string, url.Values) {
	random := b.cluster.random
	fields := append([]string{"", "", "metadata.name!=o1"}, k.fields...)
	if k.resource != "nodes" {
		fields = append(fields, "metadata.namespace="+namespaces[0])
	}
	return k.path(pick(random, "", namespaces[0])), url.Values{"labelSelector": {pick(random, labelSelectors...)}, "fieldSelector": {pick(random, fields...)}}
}

// plain decodes an object or a table, without what may differ.
func plain(t *testing.T, body gjson.Result) (decoded map[string]any) {
	testenv.Must(t, json.Unmarshal([]byte(body.Raw), &decoded))
	// The items of a built-in resource's list have neither.
	if kind := decoded["kind"]; kind != "Table" && kind != "PartialObjectMetadata" {
		delete(decoded, "kind")
		delete(decoded, "apiVersion")
	}
	if columns, ok := decoded["columnDefinitions"].([]any); ok {
		for _, column := range columns {
			delete(column.(map[string]any), "description")
		}
	}
	rows, _ := decoded["rows"].([]any)
	for _, row := range append(rows, decoded) {
		conditions, _ := row.(map[string]any)["conditions"].([]any)
		for _, condition := range conditions {
			delete(condition.(map[string]any), "message")
		}
		cells, _ := row.(map[string]any)["cells"].([]any)
		// A second may pass between the two answers. The columns' own tests compare ages.
		for i, cell := range cells {
			if text, ok := cell.(string); ok && i > 0 && text != "" && strings.Trim(text, "0123456789ms") == "" && strings.ContainsAny(text, "ms") {
				cells[i] = "AGE"
			}
		}
	}
	return decoded
}

func (b twins) same(what string, want, got any) {
	b.Helper()
	if err := differs(want, got); err != nil {
		b.Errorf("seed %d: %s: %v", *seed, what, err)
	}
}

func (b twins) get(path, accept string) {
	b.Helper()
	want, got := b.cluster.get(path, accepts(accept)...), b.served.get(path, accepts(accept)...)
	b.same(path+" "+accept, []any{want.code, plain(b.T, want.body), ""}, []any{got.code, plain(b.T, got.body), got.warnings})
}

func accepts(header string) []string {
	return slices.DeleteFunc([]string{header}, func(h string) bool { return h == "" })
}

// list compares a random list, page by page. With a version, that is the list at exactly that one.
func (b twins) list(k kind, version string) {
	b.Helper()
	path, query := b.query(k)
	accept := pick(b.cluster.random, "", asTable, asMetadataList)
	query.Set("limit", pick(b.cluster.random, "0", "1", "3"))
	// Kubernetes 1.37 gives the first page twice if only a selector names the namespace.
	if strings.Contains(query.Get("fieldSelector"), "metadata.namespace") && !strings.Contains(path, "/namespaces/") {
		query.Del("limit")
	}
	selects := query.Get("labelSelector")+query.Get("fieldSelector") != ""
	pages := func(server *api) (found []any) {
		first := ""
		if version != "" {
			first = "&resourceVersionMatch=Exact&resourceVersion=" + version
		}
		for more := first; ; {
			page := server.get(path+"?"+query.Encode()+more, accepts(accept)...).is(b.T, http.StatusOK)
			if more == first {
				found = append(found, page.body.Get("[kind,apiVersion,columnDefinitions.#.[name,type,format,priority]]").Raw)
			}
			for _, item := range append(page.body.Get("items").Array(), page.body.Get("rows").Array()...) {
				found = append(found, plain(b.T, item))
			}
			if version != "" {
				b.same("the version of "+path, version, page.version())
			}
			// With a selector, the API server may end with an empty page.
			if !selects {
				found = append(found, page.body.Get("metadata.remainingItemCount").Raw)
			}
			token := page.body.Get("metadata.continue").Str
			if token == "" {
				return found
			}
			more = "&continue=" + url.QueryEscape(token)
		}
	}
	b.same(fmt.Sprint(path, " ", query, " at ", version, " ", accept), pages(b.cluster.api), pages(b.served))
}

// watch opens a random watch on both, and returns a function that compares them up to the object "last".
// With no version it is a streaming list, and is compared up to its closing bookmark.
func (b twins) watch(k kind, version string) (compare func()) {
	b.Helper()
	path, query := b.query(k)
	accept := pick(b.cluster.random, "", asTable, asMetadata)
	path += "?watch=1&resourceVersion=" + version + "&" + query.Encode()
	if version == "" {
		path, accept = path+"&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true", ""
	}
	events := func(w *watcher) (all []any) {
		for {
			e := w.next()
			if !e.Exists() || e.Get("type").Str == "ERROR" {
				b.Fatalf("seed %d: %s ended with %s", *seed, path, e.Raw)
			}
			if e.Get("type").Str == "BOOKMARK" {
				return append(all, e.Get("object.[kind,apiVersion,metadata.annotations]").Raw)
			}
			object := plain(b.T, e.Get("object"))
			// Only a watch's first table must have the columns. The API server repeats them at times.
			if len(all) > 0 {
				delete(object, "columnDefinitions")
			}
			all = append(all, e.Get("type").Str, object)
			if version != "" && e.Get("object.metadata.name").Str+e.Get("object.rows.0.cells.0").Str == "last" {
				return all
			}
		}
	}
	want, got := b.cluster.watch(path, accepts(accept)...), b.served.watch(path, accepts(accept)...)
	return func() { b.same(path+" "+accept, events(want), events(got)) }
}

func (b twins) errors() {
	const pods = "/api/v1/namespaces/shop/pods"
	for _, request := range []string{
		pods + "/absent", "/api/v1/nodes/absent", "/apis/serve.test/v1/namespaces/shop/widgets/absent", "/api/v1/namespaces/absent/pods/absent",
		"/api/v1/absent", "/api/v1/namespaces/shop/nodes", "/api/v1/pods/first", pods + "/first/absent",
		pods + "?labelSelector=a+in", pods + "?labelSelector=-a", pods + "?fieldSelector=spec.absent=1", pods + "?fieldSelector=metadata.name",
		"/api/v1/configmaps?fieldSelector=data.v=1", "/apis/serve.test/v1/widgets?fieldSelector=spec.absent=1",
		pods + "?limit=many", pods + "?limit=1&continue=nonsense", pods + "?resourceVersionMatch=Exact", pods + "?resourceVersionMatch=Exact&resourceVersion=0",
		pods + "?resourceVersionMatch=Other&resourceVersion=5", pods + "?sendInitialEvents=true", pods + "?watch=1&sendInitialEvents=true",
		pods + "?resourceVersion=999999999", pods + "?includeObject=Other " + asTable,
		pods + " Accept: text/csv", pods + " " + asMetadata, pods + "/first " + asMetadataList, pods + " Authorization: Bearer wrong",
	} {
		path, header, _ := strings.Cut(request, " ")
		const status = "[kind,status,reason,code,details.name,details.group,details.kind,details.causes.#.reason]"
		want, got := b.cluster.get(path, accepts(header)...), b.served.get(path, accepts(header)...)
		if want.code < http.StatusBadRequest {
			b.Errorf("%s is no error on the API server", request)
		}
		b.same(request, []any{want.code, want.body.Get(status).Raw}, []any{got.code, got.body.Get(status).Raw})
	}
}

func (b twins) discovery() {
	const aggregated = "Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	compare := func(path, accept, fields string) {
		b.Helper()
		want := b.cluster.get(path, accepts(accept)...).body.Get(fields)
		if len(want.Array()) == 0 {
			b.Errorf("the API server has no %s in %s", fields, path)
		}
		b.same(path+" "+fields, want.Value(), b.served.get(path, accepts(accept)...).body.Get(fields).Value())
	}
	compare("/version", "", "[major,minor,gitVersion]")
	compare("/api", "", "[kind,versions]")
	compare("/apis", "", `groups.#(name=="serve.test")`)
	compare("/apis/serve.test", "", "@this")
	for _, k := range kinds {
		compare(k.prefix, "", `resources.#(name=="`+k.resource+`").[singularName,namespaced,kind,shortNames,categories]`)
		root, group := "/api", "0"
		if k.resource == "widgets" {
			root, group = "/apis", `#(metadata.name=="serve.test")`
		}
		compare(root, aggregated, "items."+group+`.versions.0.resources.#(resource=="`+k.resource+`").[singularResource,scope,responseKind.kind,shortNames,categories]`)
	}
	b.same("the verbs", `["get","list","watch"]`, b.served.get("/api/v1").body.Get("resources.0.verbs").Raw)
}
