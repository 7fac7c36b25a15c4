package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func (r *rig) configWith(sources ...string) string {
	return fmt.Sprintf("cluster: %s\nsources: [%s]", r.ns, strings.Join(sources, ", "))
}

// startWith starts a bridge that has these sources in place of the rig's own.
func (r *rig) startWith(sources ...string) {
	r.t.Helper()
	r.startNATS(testenv.NATSOptions{})
	r.bridge = testenv.StartBridge(r.t, testenv.BridgeOptions{Config: r.configWith(sources...), Kubeconfig: r.kubeconfig, NATS: r.natsURL})
}

// firstList waits for a feed's first finished resync, and returns the feed's events so far.
func (r *rig) firstList(feed string) []string {
	r.t.Helper()
	ofFeed := func(m testenv.Message) bool { return m.Source == "/"+r.ns+"/"+feed }
	r.wait(ofFeed, testenv.Is(event.TypeResyncEnd))
	return r.stream.Messages(r.t).Where(ofFeed, testenv.Sequenced).Strings()
}

func inferredAdds(names ...string) (lines []string) {
	for _, name := range names {
		lines = append(lines, "added "+name+" inferred")
	}
	return lines
}

func TestANewNamespacesFirstListIsAdded(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	labels := map[string]string{"test": r.ns}
	selected := "{resource: configmaps, namespaceSelector: test=" + r.ns + "}"
	r.put("old")
	r.startWith(selected)
	r.bridge.WaitReady(t)

	fresh, names := r.ns+"-new", numbered(20)
	held := r.api.inject(1, isLaterPage, hang)
	r.api.unseen(func() {
		calm.CreateNamespace(t, fresh, labels)
		for _, name := range names {
			calm.PutConfigMap(t, fresh, name, nil)
		}
	})
	await(t, "the second page", func() bool { return held.Load() == 1 })
	r.wait(testenv.Named(names[15]))
	r.bridge = r.bridge.Again(t)
	equal(t, "the new namespace, with a crash", r.firstList("configmaps/"+fresh), slices.Concat(
		[]string{"begin initial full"}, inferredAdds(names[:16]...),
		resync("initial full", append(snapshots(names[:16]...), inferredAdds(names[16:]...)...)...)))

	_, err := calm.Client.CoreV1().Namespaces().Patch(t.Context(), r.ns, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"test":"`+r.ns+`"}}}`), metav1.PatchOptions{})
	testenv.Must(t, err)
	equal(t, "a namespace that is only relabelled", r.firstList("configmaps/"+r.ns), resync("initial full", "snapshot old"))

	later := r.ns + "-later"
	calm.CreateNamespace(t, later, labels)
	calm.Apply(t, later, "apiVersion: v1\nkind: Secret\nmetadata: {name: s}")
	r.firstList("configmaps/" + later)
	r.bridge.WriteConfig(t, r.configWith(selected, strings.Replace(selected, "configmaps", "secrets", 1)))
	equal(t, "a feed that a reload adds", r.firstList("secrets/"+later), resync("initial full", "snapshot s"))
}

func TestANewCRDsFirstListIsAddedAndANewDefaultIsPublished(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	group, created := r.ns+".example.com", make(chan struct{})
	r.api.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.HasSuffix(request.URL.Path, "/widgets") {
			select {
			case <-created:
			case <-request.Context().Done():
			}
		}
		next.ServeHTTP(w, request)
	})
	r.startWith("{resource: widgets." + group + ", name: widgets}")
	r.bridge.WaitReady(t)
	widgets := calm.CreateCRD(t, group, "Widget", true)
	calm.Apply(t, r.ns, "apiVersion: "+group+"/v1\nkind: Widget\nmetadata: {name: w}")
	close(created)
	equal(t, "the first list", r.firstList("widgets/_all"), resync("initial full", "added w inferred"))

	first := r.wait(testenv.Named("w"))
	_, err := calm.Dynamic.Resource(testenv.CRDs).Patch(t.Context(), widgets.GroupResource().String(), types.JSONPatchType,
		[]byte(`[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties","value":{"size":{"type":"integer","default":3}}}]`), metav1.PatchOptions{})
	testenv.Must(t, err)
	begin := r.wait(func(m testenv.Message) bool { return m.String() == "begin requested full" })
	again := r.stream.Wait(t, begin.Seq, testenv.Named("w"))
	equal(t, "the event", again.String(), "snapshot w")
	equal(t, "its ref", again.Object.Ref, first.Object.Ref)
	equal(t, "its default", gjson.GetBytes(again.Object.Object, "size").Int(), 3)
}

func TestOnlyALastingSchemaHashResyncs(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	hash := regexp.MustCompile(`(/openapi/v3/api/v1\?hash=)\w+`)
	var readings atomic.Int32
	// show has the index give these hashes in turn.
	show := func(hashes ...string) {
		r.api.SetHook(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if request.URL.Path != "/openapi/v3" {
				r.api.serve(w, request, next)
				return
			}
			index, err := calm.Client.Discovery().RESTClient().Get().AbsPath("/openapi/v3").DoRaw(request.Context())
			if err == nil {
				_, _ = w.Write(hash.ReplaceAll(index, []byte("${1}"+hashes[int(readings.Add(1))%len(hashes)])))
			}
		})
	}
	show("A")
	r.sync("a")
	show("B", "A", "B", "")
	// Readings are a second apart or more, so these outlast the time in which a hash settles.
	await(t, "servers to alternate", func() bool { return readings.Load() > 20 })
	r.expect()

	r.stop()
	show("B")
	r.start()
	r.expect("begin requested full", "snapshot a", "end requested full")
}

func TestAGapAfterAnUncleanStopSweepsWhatTheStreamLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	r.bridge.Kill()
	r.api.expire()
	r.start()
	got := r.expect(resync("expired full", "snapshot a")...)
	// Whatever a subscriber had from the old epoch lies below this, whether the stream still has it or not.
	equal(t, "floor", got[2].Marker.Floor, got[0].Sequence)

	r.stop()
	r.api.expire()
	r.start()
	r.expect(resync("expired diff")...)
}
