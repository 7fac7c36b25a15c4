package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// without takes the lines that have any of the words out of a response.
func without(words ...string) testenv.Hook {
	return editing(func(line []byte) []byte {
		for _, word := range words {
			if bytes.Contains(line, []byte(word)) {
				return nil
			}
		}
		return line
	})
}

func (r *rig) metrics() string {
	_, page := testenv.Get(r.bridge.HTTP + "/metrics")
	return page
}

func (r *rig) awaitCheck(result string) {
	r.t.Helper()
	await(r.t, "a check that "+result, func() bool {
		return strings.Contains(r.metrics(), `kubewake_checks_total{result="`+result+`",source="configmaps"}`)
	})
}

func stamp(t time.Time) string { return t.Format(time.RFC3339Nano) }

// This takes one watch's real time, about a minute.
func TestAChangeThatAWatchHeldUntilItsEndIsNotPassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.api.inject(1, isWatch, without(`"type"`))
	r.start()
	r.wait(testenv.InState(event.StateWatching))
	r.put("a")
	r.api.awaitWatches(1)
	r.expect(append(resync("initial full"), "added a")...)
}

func TestARestoreThatNewWritesOvertookIsFound(t *testing.T) {
	t.Parallel()
	kube := testenv.StartKube(t)
	plain, filtered, hot, untouched := newRig(t, kube), newRig(t, kube), newRig(t, kube), newRig(t, kube)
	filtered.source = `filter: 'object.metadata.name != "hidden"', skipUnchanged: true`
	filtered.api.opaque.Store(true)
	rigs := []*rig{plain, filtered, hot, untouched}
	for _, r := range rigs {
		r.sync("a", "b")
	}
	snapshot := kube.Etcd.Snapshot(t)
	plain.put("a", "undead")
	plain.delete("b")
	plain.expect("modified a", "added undead", "deleted b")
	filtered.put("undead")
	filtered.expect("added undead")
	hot.put("a")
	hot.expect("modified a")
	fill := func(until int64) {
		for kube.Etcd.Revision(t) <= until {
			_, err := kube.Etcd.Client.Put(t.Context(), "/filler", "")
			testenv.Must(t, err)
		}
	}
	// The API server's start must not overtake the positions, or its cache would expire them.
	fill(kube.Etcd.Revision(t) + 200)
	for _, r := range rigs {
		r.expect()
		r.stop()
	}
	reached := kube.Etcd.Revision(t)
	kube.Restore(t, snapshot)
	fill(reached)
	filtered.put("hidden")
	hot.put("a")
	for _, r := range rigs {
		r.start()
	}

	plain.expect(resync("rewound full", "modified a inferred", "added b inferred", "deleted undead inferred")...)
	hot.expect(append([]string{"modified a"}, resync("rewound full", "snapshot a", "snapshot b")...)...)
	filtered.wait(testenv.Is(event.TypeResyncEnd))
	filtered.delete("hidden")
	filtered.expect(resync("rewound full", "snapshot a", "snapshot b", "deleted undead inferred")...)
	untouched.awaitCheck("agreed")
	untouched.expect()
}

func TestTheRestOfARevisionThatAWatchMissedIsFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	names := numbered(3)
	r.api.inject(always, isWatch, without(names[1], names[2]))
	r.sync(names...)
	before := time.Now()
	_, err := r.kube.Etcd.Client.Delete(t.Context(), "/registry/configmaps/"+r.ns+"/", clientv3.WithPrefix())
	testenv.Must(t, err)
	r.put("kept")
	during := r.wait(testenv.Named("kept")).Time.Add(time.Second)
	r.api.Cut()
	r.awaitCheck("differed")
	r.expect(append([]string{"deleted o000", "added kept"}, resync("rewound full", "snapshot kept", "deleted o001 inferred", "deleted o002 inferred")...)...)
	mentions(t, r.bridge.Log(), "self-check", r.ns+"/o001")
	mentions(t, r.metrics(), `kubewake_gaps_total{source="configmaps"} 1`)

	// The hole reaches back to the last list that agreed, although no reader of that time meets the marker.
	const hole = "may have missed changes"
	mentions(t, r.command(1, "get", "cm", "--at", stamp(during)), "incomplete", hole)
	mentions(t, r.command(1, "export", "--at", stamp(before)), hole)
	mentions(t, r.command(1, "diff", "--from", stamp(during)), hole)
	mentions(t, r.command(0, "history", "--since", stamp(before), "--until", stamp(during)), hole)
	served := r.command(0, "serve", "--at", stamp(during), "--", testenv.Client(t, "kubectl"), "get", "cm", "-n", r.ns)
	mentions(t, served, "may have missed changes")
	equal(t, "lines on the hole", strings.Count(r.command(0, "history"), "listed again"), 1)
	r.command(0, "get", "cm", "--at", stamp(time.Now()))
}

func TestAWatchThatStaysStalledIsFound(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	r.api.unseen(func() {
		r.api.inject(1, isWatch, without(`"type"`))
		r.put("b")
	})
	r.expect(resync("rewound full", "snapshot a", "added b inferred")...)
}

func TestACheckOfABusyFeedIsQuietAndCheap(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, calm)
		r.api.opaque.Store(opaque)
		r.source = "changes: true"
		r.sync(numbered(40)...)
		r.stop()
		stopped := time.Now()
		var refusals atomic.Int32
		r.api.inject(always, func(u *url.URL) bool { return isList(u) || isLaterPage(u) }, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if !strings.Contains(request.Header.Get("Accept"), "PartialObjectMetadata") {
				t.Errorf("%s asks for whole objects", request.URL)
			}
			if refusals.Add(1) == 1 {
				testenv.WriteStatus(w, http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, "injected fault")
				return
			}
			next.ServeHTTP(w, request)
		})
		// The watch falls ever further behind.
		var hurry atomic.Bool
		r.api.inject(always, isWatch, editing(func(line []byte) []byte {
			if !hurry.Load() {
				time.Sleep(60 * time.Millisecond)
			}
			return line
		}))
		r.start()
		var traffic sync.WaitGroup
		traffic.Go(func() {
			for i := 0; !hurry.Load(); i++ {
				name := fmt.Sprint("busy", i)
				r.put(name, numbered(40)[i%40])
				r.delete(name)
				time.Sleep(100 * time.Millisecond)
			}
		})
		r.awaitCheck("error")
		r.awaitCheck("agreed")
		hurry.Store(true)
		traffic.Wait()
		equal(t, "markers", len(r.fence().Where(testenv.Is(event.TypeResyncBegin))), 0)

		var checked time.Time
		testenv.Must(t, json.Unmarshal([]byte(gjson.Get(r.command(0, "status", "-o", "json"), "feeds.0.lastCheck").Raw), &checked))
		if !checked.After(stopped) {
			t.Errorf("the last check was at %s, before the restart", checked)
		}
		mentions(t, r.command(0, "status"), "LAST CHECK")
	})
}

func TestAGapInWhichNothingChangedIsNoAlarm(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	began := time.Now()
	var within time.Time
	for range 3 {
		r.api.unseen(r.api.expire)
		got := r.expect(resync("expired diff")...)
		equal(t, "unchanged", got[1].Marker.Unchanged, true)
		within = got[0].Time
	}
	mentions(t, r.metrics(), `kubewake_gaps_total{source="configmaps"} 0`)
	equal(t, "remarks of history", strings.Count(r.command(0, "history", "--since", stamp(began)), "listed again"), 1)
	tail := r.command(0, "tail", "--since", stamp(began), "--no-follow")
	equal(t, "remarks and markers of tail", [2]int{strings.Count(tail, "listed again"), strings.Count(tail, "resync.")}, [2]int{1, 0})
	mentions(t, r.command(0, "export", "--at", stamp(within)), "name: a")
}
