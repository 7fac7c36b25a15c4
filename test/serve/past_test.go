package serve

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func now() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func TestThePast(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("gone", "1")
	var moments, versions []string
	// These are more moments than the server keeps.
	for i := range 6 {
		versions, moments = append(versions, r.put("a", fmt.Sprint(i))), append(moments, now())
	}
	r.remove("gone")
	s, then := r.serve(), r.serve("--at", moments[0])
	for range 2 {
		for i, moment := range moments {
			list := s.get("/at/"+moment+r.path("")).is(t, http.StatusOK)
			want := []string{fmt.Sprintf(`[["a","%d"],["gone","1"]]`, i), versions[i], ""}
			testenv.Must(t, differs(want, []string{list.body.Get("items.#.[metadata.name,data.v]").Raw, list.version(), list.warnings}))
		}
	}

	quiet, live := then.watch(r.watchFrom(versions[0])+"&timeoutSeconds=2"), s.watch(r.watchFrom(s.get(r.path("")).version()))
	r.put("a", "later")
	live.expect("MODIFIED a")
	quiet.expect("END")
	then.watch(r.watchFrom("")+"&sendInitialEvents=true&resourceVersionMatch=NotOlderThan").expect("ADDED a", "ADDED gone", "BOOKMARK")
	then.watch(r.watchFrom(versions[1])).expect("ERROR 410")

	t.Log("ages count from the moment, which is at least two seconds ago by now")
	created := then.get(r.path("/a")).is(t, http.StatusOK, `"v":"0"`).body.Get("metadata.creationTimestamp").Time()
	at, err := time.Parse(time.RFC3339Nano, moments[0])
	testenv.Must(t, err)
	testenv.Must(t, differs(fmt.Sprintf(`["a",1,"%ds"]`, int(at.Sub(created).Seconds())), then.get(r.path("/a"), asTable).body.Get("rows.0.cells").Raw))

	s.get("/at/teatime"+r.path("")).is(t, http.StatusBadRequest, "teatime")
	s.get("/at/3d"+r.path("")).is(t, http.StatusGone, "no messages from")
	contains(t, exits(t, r.command("serve", "--at", "3d", "--", "true").Process, 1).Stderr(), "no messages from")

	t.Log("a moment in an outage says so")
	r.bridge.Stop(t)
	contains(t, s.get("/at/"+now()+r.path("")).is(t, http.StatusOK, `"v":"later"`).warnings, "the bridge was stopped from")
}

func TestAHubHasAContextForEachCluster(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS], labelSelector: '!west'}]", 1)
	testenv.StartBridge(t, testenv.BridgeOptions{
		Config: r.expand("cluster: west\nsources: [{resource: configmaps, namespaces: [NS], labelSelector: west}]"), Kubeconfig: r.kubeconfig, NATS: r.broker.URL(),
	})
	west := *r
	west.stream = testenv.ReadStream(t, r.broker.Connect(t), "KUBEWAKE_west")
	west.stream.Wait(t, 0, testenv.InState(event.StateWatching))
	r.put("of-test", "1")
	first := west.put("of-west", "1", "west=yes")
	before := now()
	west.put("of-west", "2", "west=yes")
	for _, cluster := range []string{"test", "west"} {
		exits(t, r.command("fleet", "add", cluster).Process, 0)
	}

	s := r.serve("--all-clusters")
	written, err := clientcmd.LoadFromFile(s.kubeconfig)
	testenv.Must(t, err)
	testenv.Must(t, differs([]any{2, "test"}, []any{len(written.Contexts), written.CurrentContext}))
	config, err := clientcmd.NewNonInteractiveClientConfig(*written, "west", nil, nil).ClientConfig()
	testenv.Must(t, err)
	there := newAPI(t, config)
	const content = "items.#.[metadata.name,data.v]"
	s.await(r.path(""), content, `[["of-test","1"]]`)
	there.await(r.path(""), content, `[["of-west","2"]]`)
	there.await("/at/"+before+r.path(""), content, `[["of-west","1"]]`)
	w := there.watch(r.watchFrom(first))
	r.put("of-test", "2")
	west.remove("of-west")
	w.expect("MODIFIED of-west", "DELETED of-west")

	config.Host = strings.Replace(config.Host, "west", "east", 1)
	newAPI(t, config).get(r.path("")).is(t, http.StatusNotFound, "it has test, west")
	exits(t, r.command("fleet", "remove", "west", "--yes").Process, 0)
	config.Host = strings.Replace(config.Host, "east", "west", 1)
	newAPI(t, config).await(r.path(""), "code", "404")
}
