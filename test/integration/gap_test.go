package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestRealGapYieldsTheNetChanges(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, compactable(t))
		r.api.opaque.Store(opaque)
		r.sync("changed", "gone", "reborn", "same")
		before := r.stream.Messages(t)
		r.api.unseen(func() {
			r.put("changed", "changed", "gone", "new", "passing")
			r.delete("gone", "passing", "reborn")
			r.put("reborn")
			r.kube.Etcd.Compact(t)
		})
		got := r.expect(resync("expired diff",
			"modified changed inferred", "added new inferred", "deleted reborn inferred", "added reborn inferred", "deleted gone inferred")...)

		for _, deleted := range got.Where(testenv.Is(event.TypeDeleted)) {
			published := before.Where(testenv.Named(deleted.Object.Ref.Name))[0]
			equal(t, "ref of an inferred delete", deleted.Object.Ref, published.Object.Ref)
			equal(t, "object of an inferred delete", string(deleted.Object.Object), string(published.Object.Object))
		}
		end := got[len(got)-1]
		r.checkAgainstCluster(end)
		equal(t, "floor", end.Marker.Floor, before.Where(testenv.Is(event.TypeResyncBegin))[0].Sequence)

		// Again with the bridge stopped, and in full mode, which is no change of content.
		r.stop()
		r.put("changed")
		r.delete("new")
		r.kube.Etcd.Compact(t)
		r.source = "resync: {mode: full}"
		r.start()
		got = r.expect(resync("expired full", "modified changed inferred", "snapshot reborn", "snapshot same", "deleted new inferred")...)
		equal(t, "floor", got[len(got)-1].Marker.Floor, got[0].Sequence)
	})
}

func TestEveryFormOf410Relists(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	for _, reason := range []metav1.StatusReason{metav1.StatusReasonExpired, metav1.StatusReasonGone} {
		asEvent := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"type":"ERROR","object":%s}`+"\n", testenv.Status(http.StatusGone, reason, "too old"))
		}
		for _, form := range []testenv.Hook{refuse(http.StatusGone, reason), asEvent} {
			r.api.unseen(func() {
				r.put("a")
				r.api.inject(1, isWatch, form)
			})
			r.expect(resync("expired diff", "modified a inferred")...)
		}
	}
}

// This is what a server with no watch cache answers if etcd was compacted exactly at the next change.
func TestAChangeWhosePreviousValueWasCompactedRelists(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	status := testenv.Status(http.StatusInternalServerError, metav1.StatusReasonInternalError,
		"Internal error occurred: etcd event received with PrevKv=nil (modRevision=2999, type=PUT)")
	r.api.unseen(func() {
		r.put("a")
		r.api.inject(1, isWatch, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"type":"ERROR","object":%s}`+"\n", status)
		})
	})
	r.expect(resync("expired diff", "modified a inferred")...)
}

func TestFailingRelistIsRetriedWithNoMarker(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a", "b")
	r.api.unseen(func() {
		r.delete("a")
		r.api.expire()
		r.api.inject(3, isList, refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError))
	})
	mentions(t, r.wait(testenv.InState(event.StateFailing), func(m testenv.Message) bool {
		return strings.Contains(m.Checkpoint.Error, "injected fault")
	}).Checkpoint.Error, "list configmaps")
	r.expect(resync("expired diff", "deleted a inferred")...)
	equal(t, "lists", r.api.lists.Load(), 5)
}

func TestExpiredContinueTokenStartsANewResync(t *testing.T) {
	t.Parallel()
	r := newRig(t, compactable(t))
	names := numbered(40)
	r.put(names...)
	compactedNow := make(chan struct{})
	held := r.api.inject(1, isLaterPage, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		select {
		case <-compactedNow:
			next.ServeHTTP(w, request)
		case <-request.Context().Done():
		}
	})
	r.start()
	await(t, "the second page", func() bool { return held.Load() == 1 })
	r.delete(names[0])
	r.kube.Etcd.Compact(t)
	close(compactedNow)

	r.wait(testenv.Is(event.TypeResyncEnd))
	got := r.fence().Strings()
	// With the token that the 410 offers there would be one begin, and the first object would live on.
	want := resync("initial full", append(snapshots(names[1:]...), "deleted "+names[0]+" inferred")...)
	cut := len(got) - len(want)
	if cut < 2 {
		t.Fatalf("no resync was interrupted: %q", got)
	}
	equal(t, "the interrupted resync", got[:cut], append([]string{"begin initial full"}, snapshots(names[:cut-1]...)...))
	equal(t, "its replacement", got[cut:], want)
}

func TestEmptyPageIsNotTheEnd(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	var version atomic.Value
	r.api.inject(1, isList, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
			version.Store(gjson.GetBytes(line, "metadata.resourceVersion").Str)
			return line
		}), request)
	})
	empty := r.api.inject(2, isLaterPage, func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind":"ConfigMapList","apiVersion":"v1","metadata":{"resourceVersion":%q,"continue":%q},"items":[]}`,
			version.Load(), request.URL.Query().Get("continue"))
	})
	r.sync(numbered(40)...)
	equal(t, "empty pages", empty.Load(), 2)
}

func TestInterruptedResyncKeepsItsReason(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	names := numbered(40)
	r.sync(append(names, "unlisted")...)
	r.stop()
	r.delete("unlisted")
	r.source = "drop: [data]"
	held := r.api.inject(1, isLaterPage, hang)
	r.start()
	r.wait(testenv.Is(event.TypeSnapshot))
	await(t, "the second page", func() bool { return held.Load() == 1 })
	r.bridge = r.bridge.Again(t)

	end := r.wait(testenv.Is(event.TypeResyncEnd))
	got := r.fence()
	begins := got.Where(testenv.Is(event.TypeResyncBegin))
	equal(t, "begins", begins.Strings(), []string{"begin config full", "begin config full"})
	equal(t, "the replacement", got.Where(func(m testenv.Message) bool { return m.Sequence >= end.Marker.Resync }).Strings(),
		resync("config full", append(snapshots(names...), "released unlisted config inferred")...))
}

func TestGapIsComparedWithQueuedEventsToo(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	link := r.proxyNATS()
	r.sync()
	link.Refuse()
	first, second := r.put("brief"), r.put("later")
	// A watch that reopens at one of these shows that the bridge has taken in the first.
	r.api.brief.Store(1)
	r.api.Cut()
	await(t, "the events to be queued", func() bool {
		return r.api.count(func(u *url.URL) bool {
			return slices.Contains([]string{first.ResourceVersion, second.ResourceVersion}, u.Query().Get("resourceVersion")) && isWatch(u)
		}) > 0
	})
	r.api.unseen(func() {
		r.delete("brief")
		r.api.expire()
	})
	await(t, "the relist", func() bool { return r.api.lists.Load() == 2 })
	link.Heal()
	got := r.expect(append([]string{"added brief", "added later"}, resync("expired diff", "deleted brief inferred")...)...)
	equal(t, "the deleted object", string(got[3].Object.Object), string(got[0].Object.Object))
}

// etcd deletes a range, like the keys of an expired lease, in one revision.
func TestCutAmongEventsThatShareAVersion(t *testing.T) {
	t.Parallel()
	each(t, map[string]bool{"connection cut": false, "bridge killed": true}, func(t *testing.T, kill bool) {
		r := newRig(t, calm)
		names := numbered(5)
		r.sync(names...)
		var passed atomic.Int32
		r.api.unseen(func() {
			r.api.inject(1, isWatch, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
				next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
					if passed.Load() == 2 {
						return nil
					}
					if gjson.GetBytes(line, "type").Str == "DELETED" && gjson.GetBytes(line, "object.metadata.name").Str != "fence" {
						passed.Add(1)
					}
					return line
				}), request)
			})
			_, err := r.kube.Etcd.Client.Delete(t.Context(), "/registry/configmaps/"+r.ns+"/", clientv3.WithPrefix())
			testenv.Must(t, err)
		})
		r.wait(testenv.Named(names[1]))
		if kill {
			r.bridge = r.bridge.Again(t)
		} else {
			r.api.Cut()
		}
		got := r.expect(prefixed("deleted ", names)...)
		equal(t, "the last version", got[4].Object.Ref.ResourceVersion, got[0].Object.Ref.ResourceVersion)
	})
}

func TestAPIServerRestartAndEtcdRestore(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.StartKube(t))
	r.sync("changed", "gone", "same")

	r.api.unseen(func() {
		r.put("changed")
		r.kube.Restart(t)
	})
	r.expect(resync("expired diff", "modified changed inferred")...)

	snapshot := r.kube.Etcd.Snapshot(t)
	// The restored cluster must not catch up with the position by its own writes.
	for range 500 {
		_, err := r.kube.Etcd.Client.Put(t.Context(), "/filler", "")
		testenv.Must(t, err)
	}
	r.put("changed", "new")
	r.delete("gone")
	r.expect("modified changed", "added new", "deleted gone")
	r.api.unseen(func() { r.kube.Restore(t, snapshot) })
	r.expect(resync("rewound full", "modified changed inferred", "added gone inferred", "snapshot same", "deleted new inferred")...)
}
