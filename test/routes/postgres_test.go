package routes

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

type database struct {
	*rig
	*testenv.Postgres
}

func newDatabase(t *testing.T) database {
	r := newRig(t)
	return database{r, testenv.NeedPostgres(t)}
}

func (d database) exec(sql string) {
	d.Helper()
	d.Exec(d, sql)
}

func (d database) gives(sql string, want ...string) {
	d.Helper()
	d.WaitRows(d, sql, want...)
}

// equalsCluster waits until the table has just the namespace's ConfigMaps.
func (d database) equalsCluster() {
	d.Helper()
	list, err := kube.Client.CoreV1().ConfigMaps(d.ns).List(d.Context(), metav1.ListOptions{})
	testenv.Must(d, err)
	var want []string
	for _, c := range list.Items {
		want = append(want, fmt.Sprint("prod configmaps ", d.ns, " ", c.Name, " ", c.UID, " ", c.ResourceVersion, " ", c.Data["v"]))
	}
	d.gives(`SELECT concat_ws(' ', cluster, source, namespace, name, uid, resource_version, object #>> '{data,v}') FROM kubernetes_objects ORDER BY name`, want...)
}

func TestTableThroughKillsAndRetention(t *testing.T) {
	d := newDatabase(t)
	round := 0
	churn := func() {
		if round > 0 {
			kube.DeleteConfigMap(t, d.ns, fmt.Sprint("only-", round))
		}
		round++
		d.put("kept", fmt.Sprint(round))
		d.published(d.put(fmt.Sprint("only-", round), "x"))
	}
	d.put("from-before", "x")
	d.run("nats: {stream: {maxAge: 6s}}\n"+configMaps, 1)
	routes := "routes: [{name: inventory, postgres: {urlFile: " + testenv.WriteFile(t, "url", d.URL()+"\n") + "}}]"
	first, others := d.active("inventory", d.deliver(routes), d.deliver(routes))
	churn()
	d.equalsCluster()
	equal(t, 0, metric(others[0], "sent_total", "inventory"))

	first.Kill()
	churn()
	d.equalsCluster()

	d.Kill()
	churn()
	d.shows(others[0], "routes.0.state", "failing")
	d.Start(t)
	d.equalsCluster()
	d.shows(others[0], "routes.0.state", "running")

	// The delete has left the stream by the time that the route is back.
	others[0].Kill()
	churn()
	missed := d.stream.Last(t)
	events, err := d.jetStream().Stream(t.Context(), streamName)
	testenv.Must(t, err)
	testenv.Eventually(t, "retention to take the changes", func() error {
		if info, err := events.Info(t.Context()); err != nil || info.State.FirstSeq <= missed {
			return errors.Join(err, errors.New("they are still there"))
		}
		return nil
	})
	others[0].Again(t)
	d.equalsCluster()
	lacks(t, first.Log()+others[0].Log(), testenv.PostgresPassword, "inventory-user")
}

func TestTableStoresAnyObjectAndFollowsItsSelection(t *testing.T) {
	d := newDatabase(t)
	crd := kube.CreateCRD(t, d.ns+".example.com", "Thing", true)
	sources := "sources: [{resource: configmaps, namespaces: [$NS]}, {resource: roles, namespaces: [$NS]}, {resource: things." + crd.Group + "}]\n"
	d.run(sources+"routes: [{name: inventory, postgres: {url: '"+d.URL()+"', table: Order}}]", 3)
	d.put("nul", "a\x00b \\u0000 \\\x00 😀 '; DROP TABLE x; --")
	var long strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&long, "%x", i*i*7919)
	}
	for _, name := range []string{"a\x00'b", long.String()} {
		_, err := kube.Client.RbacV1().Roles(d.ns).Create(t.Context(), &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	// The least stack that the server allows refuses a depth that the API server takes.
	d.exec(`ALTER SYSTEM SET max_stack_depth = '100kB'`)
	d.exec(`SELECT pg_reload_conf()::text`)
	deep := strings.Repeat("[", 3000) + strings.Repeat("]", 3000)
	for name, spec := range map[string]string{"deep": deep, "numbers": "[1e308, 5e-324, 9223372036854775807]"} {
		body := `{"apiVersion":"` + crd.Group + `/v1","kind":"Thing","metadata":{"name":"` + name + `"},"spec":` + spec + `}`
		testenv.Must(t, kube.Client.CoreV1().RESTClient().Post().AbsPath("/apis", crd.Group, "v1/namespaces", d.ns, "things").
			SetHeader("Content-Type", "application/json").Body([]byte(body)).Do(t.Context()).Error())
	}
	const names = `SELECT left(name, 7) || ' ' || jsonb_typeof(object) FROM "order" ORDER BY 1`
	d.gives(names, long.String()[:7]+" object", "a\ufffd'b object", "deep string", "nul object", "numbers object")
	d.gives(`SELECT object #>> '{data,v}' FROM "order" WHERE name = 'nul'`, "a\ufffdb \\u0000 \\\ufffd 😀 '; DROP TABLE x; --")
	d.gives(`SELECT object #>> '{spec,2}' FROM "order" WHERE name = 'numbers'`, "9223372036854775807")

	// A restart finds every row as it should be, and writes none.
	d.bridge.Stop(t)
	d.bridge = d.bridge.Again(t)
	d.counts(d.bridge, "active", "inventory", 1)
	d.put("marker", "x")
	d.gives(`SELECT name FROM "order" WHERE name = 'marker'`, "marker")
	d.counts(d.bridge, "sent_total", "inventory", 1)

	d.bridge.WriteConfig(t, d.config(sources+"routes: [{name: inventory, sources: [cm], postgres: {url: '"+d.URL()+"', table: public.order}}]"))
	d.gives(names, "marker object", "nul object")
}

func TestTableOfAnotherIsRefused(t *testing.T) {
	d := newDatabase(t)
	d.exec(`CREATE TABLE customers AS SELECT 'kept' AS name`)
	d.put("a", "1")
	d.run(configMaps+"routes: [{name: first, postgres: {url: '"+d.URL()+"'}}]", 1)
	d.equalsCluster()
	deliver := d.deliver(strings.NewReplacer("$DB", d.URL(), "$WRONG", strings.Replace(d.URL(), "@", "x@", 1)).Replace(`routes:
- {name: foreign, postgres: {url: '$DB', table: customers}}
- {name: second, postgres: {url: '$DB'}}
- {name: wrong, postgres: {url: '$WRONG'}}`))
	d.shows(deliver, "routes.#.state", `["failing","failing","failing","running"]`)
	shown := d.command(deliver, 0, "routes")
	has(t, shown, `"customers" exists, and kubewake did not make it`, "belongs to route first of stream KUBEWAKE_prod", "the login was refused")
	lacks(t, shown+deliver.Log(), testenv.PostgresPassword, "inventory-user")
	d.gives(`SELECT name FROM customers`, "kept")
}

func TestTableBehindPgBouncer(t *testing.T) {
	d := newDatabase(t)
	url := d.StartPgBouncer(t) + "?keepalives=1&keepalives_idle=30&gssencmode=disable&fallback_application_name=inventory"
	d.put("kept", "1")
	d.put("doomed", "1")
	d.run(configMaps, 1)
	routes := "routes: [{name: inventory, postgres: {url: '" + url + "'}}]"
	first, others := d.active("inventory", d.deliver(routes), d.deliver(routes))
	d.put("kept", "2")
	d.equalsCluster()
	equal(t, 0, metric(others[0], "sent_total", "inventory"))

	// The frozen replica's socket holds changes that are stale by the time that it wakes.
	first.Freeze()
	kube.DeleteConfigMap(t, d.ns, "doomed")
	d.put("kept", "3")
	d.put("doomed", "2")
	d.put("kept", "4")
	d.equalsCluster()
	const rowVersions = `SELECT xmin::text FROM kubernetes_objects ORDER BY name`
	before, err := d.Query(t, rowVersions)
	testenv.Must(t, err)
	first.Thaw()
	first.WaitLog(t, "another has taken over the table")
	d.gives(rowVersions, before...)
	d.counts(first, "active", "inventory", 0)

	others[0].Stop(t)
	d.put("kept", "5")
	d.equalsCluster()
	lacks(t, first.Log()+others[0].Log(), "ERROR")
}

func TestURLThatCanBeMisreadIsRefusedEverywhere(t *testing.T) {
	r := newRig(t)
	r.run(configMaps, 1)
	// Were a part of a password taken for the host, it would be this one.
	const part = "127.0.0.9"
	routes := "routes:\n"
	for kind, scheme := range map[string]string{"postgres": "postgres", "webhook": "http", "slack": "http"} {
		file := testenv.WriteFile(t, "url", scheme+"://user:Head@"+part+":1?x=@"+strings.TrimPrefix(r.receiver.URL, "http://")+"/path\n")
		routes += fmt.Sprintf("- {name: %s, %[1]s: {urlFile: %s}}\n", kind, file)
	}
	deliver := r.deliver(routes)
	r.shows(deliver, "routes.#.state", `["failing","failing","failing"]`)
	for _, shown := range []string{deliver.Log(), r.command(deliver, 0, "routes"), r.command(deliver, 0, "routes", "-o", "json"), r.command(deliver, 2, "validate", "--print")} {
		has(t, shown, "is no Postgres URL", "is no HTTP URL", "%40")
		lacks(t, shown, "Head", part)
	}

	nats := "nats://user:Head@" + part + ":1,x@" + r.broker.Addr
	context := testenv.WriteFile(t, "context.json", `{"url": "`+nats+`"}`)
	for _, args := range [][]string{{"status", "--nats-url", nats}, {"fleet", "status", "--nats-url", nats}, {"status", "--nats-context", context}} {
		shown := r.command(r.bridge, 2, args...)
		has(t, shown, "two ways", "%2C")
		lacks(t, shown, "Head", part)
	}
}
