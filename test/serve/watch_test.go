package serve

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func (r *rig) watchFrom(version string) string {
	return r.path("?watch=1&allowWatchBookmarks=1&resourceVersion=" + version)
}

func TestWatchResumesAfterARestart(t *testing.T) {
	r := newRig(t)
	kube.PutConfigMap(t, r.ns, "old", nil, "app=web")
	r.start(configMaps, 1)
	s := r.serve()
	listed := s.get(r.path("")).version()
	w := s.watch(r.watchFrom(listed))
	r.put("a", "1", "app=web")
	seen := w.expect("ADDED a")

	s.process.Kill()
	r.put("a", "2", "app=db")
	r.put("old", "2", "app=web")
	last := r.put("b", "1", "app=db")
	s = r.serve()
	all, selected, current := s.watch(r.watchFrom(listed)), s.watch(r.watchFrom(seen)+"&labelSelector=app=web"), s.watch(r.watchFrom(last))
	r.put("c", "1", "app=web")
	all.expect("ADDED a", "MODIFIED a", "MODIFIED old", "ADDED b", "ADDED c")
	selected.expect("DELETED a", "MODIFIED old", "ADDED c")
	current.expect("ADDED c")
	s.watch(r.watchFrom("1")).expect("ERROR 410", "END")
}

func TestWaysToBeginAWatch(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	r.put("b", "1")
	version := r.put("a", "1")
	s := r.serve()
	const streaming = "&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
	none, zero := s.watch(r.path("?watch=1")), s.watch(r.path("?watch=1&resourceVersion=0"))
	list, fromNow := s.watch(r.watchFrom("")+streaming, asMetadata), s.watch(r.watchFrom("")+strings.Replace(streaming, "true", "false", 1))
	list.expect("ADDED a", "ADDED b")
	closing := list.next()
	testenv.Must(t, differs(fmt.Sprintf(`["BOOKMARK","PartialObjectMetadata",%q,{"k8s.io/initial-events-end":"true"}]`, version),
		closing.Get("[type,object.kind,object.metadata.resourceVersion,object.metadata.annotations]").Raw))

	version = r.put("c", "1")
	none.expect("ADDED a", "ADDED b", "ADDED c")
	zero.expect("ADDED a", "ADDED b", "ADDED c")
	list.expect("ADDED c")
	fromNow.expect("ADDED c")
	timed := s.watch(r.watchFrom(version) + "&timeoutSeconds=1")
	testenv.Must(t, differs(version, timed.expect("BOOKMARK")))
	timed.expect("END")
}

func TestResyncsAreOnlyWhatChanged(t *testing.T) {
	r := newRig(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS], labelSelector: app}]", 1)
	r.put("kept", "1", "app=web")
	r.put("leaves", "1", "app=web")
	s := r.serve()
	w := s.watch(r.watchFrom(s.get(r.path("")).version()))
	r.resync("--full")
	afterResync := w.expect("BOOKMARK")
	r.put("leaves", "2")
	w.expect("DELETED leaves")

	t.Log("a change of config releases an object, and cuts another")
	r.put("other", "1", "app=db")
	w.expect("ADDED other")
	r.bridge.WriteConfig(t, r.expand("cluster: test\nsources: [{resource: configmaps, namespaces: [NS], labelSelector: app=web, drop: [data]}]"))
	r.bridge.Signal(syscall.SIGHUP)
	s.await(r.path(""), "items.#.[metadata.name,data]", `[["kept"]]`)
	w = r.serve().watch(r.watchFrom(afterResync) + "&fieldSelector=metadata.name!=kept")
	w.expect("DELETED leaves", "ADDED other", "DELETED other", "BOOKMARK")
}

func TestAVersionThatNamesNoOneStateIsGone(t *testing.T) {
	r := newRig(t)
	inList := kube.PutConfigMap(t, r.ns, "older", nil).ResourceVersion
	kube.PutConfigMap(t, r.ns, "newer", nil)
	r.start(configMaps, 1)
	early := r.put("a", "1")
	r.put("a", "2")
	s := r.serve()
	t.Log("an object's version in a list is no place in the log")
	s.watch(r.watchFrom(inList)).expect("ERROR 410", "END")
	s.watch(r.watchFrom("not-a-number")).expect("ERROR 410", "END")
	s.watch(r.watchFrom(early)).expect("MODIFIED a")
	s.get(r.path("?resourceVersionMatch=Exact&resourceVersion="+early)).is(t, http.StatusOK, `"v":"1"`)

	t.Log("retention takes the place")
	r.resync("--full")
	begin := r.stream.Messages(t).Where(testenv.Is(event.TypeResyncBegin))
	r.purgeBefore(begin[len(begin)-1].Seq)
	s = r.serve()
	s.await(r.path(""), "items.#", "3") // The purge took the description too, which the bridge publishes again.
	s.watch(r.watchFrom(early)).expect("ERROR 410", "END")
	s.get(r.path("?resourceVersionMatch=Exact&resourceVersion="+early)).is(t, http.StatusGone, "Expired")
	s.watch(r.watchFrom("")).expect("ADDED a", "ADDED newer", "ADDED older")
}

func TestSiblingFeedsAreOneWatch(t *testing.T) {
	r := newRig(t)
	sibling := *r
	sibling.ns = kube.Namespace(t)
	r.start("sources: [{resource: configmaps, namespaces: [NS, "+sibling.ns+"]}]", 2)
	const everywhere = "/api/v1/configmaps?watch=1&resourceVersion="
	s := r.serve()
	w := s.watch(everywhere + s.get("/api/v1/configmaps").version())
	first := r.put("a", "1")
	sibling.put("b", "1")
	r.resync("--full")
	r.put("c", "1")
	w.expect("ADDED a", "ADDED b", "ADDED c")
	s = r.serve()
	s.watch(everywhere+first).expect("ADDED b", "ADDED c")
	s.watch(r.path("?watch=1&resourceVersion=" + first)).expect("ADDED c")
}

func TestASlowWatcherIsDroppedAndHoldsUpNobody(t *testing.T) {
	r := newRig(t)
	r.start(configMaps, 1)
	s := r.serve()
	stalled, reading := s.open(http.MethodGet, r.path("?watch=1"), ""), s.watch(r.path("?watch=1"), asMetadata)
	// Together these are more than the sockets' buffers hold.
	const changes = 24
	for i := range changes {
		r.put(fmt.Sprint("large-", i), strings.Repeat("x", 700_000))
		reading.expect(fmt.Sprint("ADDED large-", i))
	}
	s.process.WaitLog(t, "dropping a slow watcher")
	got, _ := io.ReadAll(stalled.Body) // It is cut off.
	if events := strings.Count(string(got), "\n"); events >= changes {
		t.Errorf("the slow watcher got all %d events", events)
	}
	r.put("after", "1")
	reading.expect("ADDED after")
}
