package plan

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kubewake/kubewake/internal/config"
)

// run is Follow on synctest's clock.
type run struct {
	t       *testing.T
	configs chan *config.Config

	mu       sync.Mutex
	plans    []Plan
	verdicts []error
}

func startFollowing(t *testing.T, s *server, sources ...source) *run {
	r := &run{t: t, configs: make(chan *config.Config)}
	var done sync.WaitGroup
	done.Go(func() {
		err := Follow(t.Context(), s.config(), configOf(sources...), r.configs,
			func(p Plan) { r.locked(func() { r.plans = append(r.plans, p) }) },
			func(err error) { r.locked(func() { r.verdicts = append(r.verdicts, err) }) },
			slog.New(slog.DiscardHandler))
		if err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(done.Wait)
	synctest.Wait()
	return r
}

func (r *run) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// during lets time pass, and returns the plans that were announced since the last call.
func (r *run) during(d time.Duration) (plans []Plan) {
	time.Sleep(d)
	synctest.Wait()
	r.locked(func() { plans, r.plans = r.plans, nil })
	return plans
}

// expect wants a plan within d, and these feeds in every plan until then. It returns the last.
func (r *run) expect(d time.Duration, feeds string) Plan {
	r.t.Helper()
	plans := r.during(d)
	if len(plans) == 0 {
		r.t.Fatalf("no plan within %v; want %q", d, feeds)
	}
	for _, p := range plans {
		if names(p) != feeds {
			r.t.Fatalf("got %q, want %q", names(p), feeds)
		}
	}
	return plans[len(plans)-1]
}

func (r *run) expectNothing(d time.Duration) {
	r.t.Helper()
	if plans := r.during(d); len(plans) > 0 {
		r.t.Fatalf("got the plan %q, want none", names(plans[0]))
	}
}

func wantText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

// withEachDiscovery runs a test with aggregated discovery and without.
func withEachDiscovery(t *testing.T, resources []string, test func(*testing.T, *server)) {
	for name, legacy := range map[string]bool{"aggregated": false, "legacy": true} {
		t.Run(name, func(t *testing.T) {
			s := newServer(resources...)
			s.legacy = legacy
			synctest.Test(t, func(t *testing.T) { test(t, s) })
		})
	}
}

func TestACRDComesChangesVersionAndGoes(t *testing.T) {
	withEachDiscovery(t, nil, func(t *testing.T, s *server) {
		r := startFollowing(t, s, source{Resource: "widgets"})
		wantText(t, r.expect(time.Minute, "").Waiting, "no such resource")

		s.add("x.io/v2/Widget")
		s.add("x.io/v1/Widget")
		first := r.expect(2*time.Second, "widgets_x_io").Feeds[0]

		s.remove("x.io/v2")
		plan := r.expect(5*time.Second, "widgets_x_io")
		if f := plan.Feeds[0]; f.Resource.GVR.Version != "v1" || f.Fingerprint == first.Fingerprint || plan.Vanished(first) {
			t.Errorf("after v2 went: %+v, vanished %v", f, plan.Vanished(first))
		}

		s.remove("x.io")
		plan = r.expect(5*time.Second, "")
		if err := plan.Undecided(first.Source, first.Scope); err != nil || !plan.Vanished(first) {
			t.Errorf("after the CRD went: undecided %v, vanished %v", err, plan.Vanished(first))
		}
	})
}

func TestFailedOrIncompleteDiscoveryIsNoRemoval(t *testing.T) {
	withEachDiscovery(t, []string{"x.io/v2/Widget", "x.io/v1/Widget"}, func(t *testing.T, s *server) {
		r := startFollowing(t, s, source{Resource: "widgets"})
		r.expect(time.Minute, "widgets_x_io")
		for _, fault := range []func(){
			func() { s.stale = "x.io" },
			func() { s.down = true },
			func() { s.down, s.stale, s.starting, s.resources = false, "", true, newServer().resources },
			func() { s.resources = append(s.resources, "x.io/v1/Widget") },
		} {
			s.change(fault)
			r.expectNothing(10 * time.Minute)
		}
		s.change(func() { s.starting = false })
		r.expectNothing(2 * time.Second) // discovery can lag behind /readyz
		s.change(func() { s.resources = slices.Insert(s.resources, 0, "x.io/v2/Widget") })
		r.expectNothing(time.Minute)
	})
}

func TestStoredFeedsAreUndecidedUntilDiscoveryIsWhole(t *testing.T) {
	for token, entry := range map[string]source{
		"widgets_x_io": {Resource: "widgets"},
		"gadgets_x_io": {Resource: "*.x.io"},
		"mine":         {Resource: "widgets.v1.x.io", Name: "mine"},
	} {
		withEachDiscovery(t, []string{"x.io/v1/Widget"}, func(t *testing.T, s *server) {
			s.stale = "x.io"
			r := startFollowing(t, s, entry)
			plan := r.expect(time.Minute, "")
			wantText(t, plan.Undecided(token, "_all"), "discovery of x.io/v1 fails")
			wantText(t, plan.Waiting, "discovery of x.io/v1 fails")
			wantText(t, plan.Undecided("deployments_apps", "_all"), "<nil>")

			s.change(func() { s.starting, s.resources = true, newServer().resources })
			r.expectNothing(time.Minute)
			s.change(func() { s.starting = false })
			wantText(t, r.expect(5*time.Second, "").Undecided(token, "_all"), "<nil>")
		})
		withEachDiscovery(t, nil, func(t *testing.T, s *server) {
			s.starting = true
			r := startFollowing(t, s, entry)
			plan := r.expect(time.Minute, "")
			wantText(t, plan.Undecided(token, "_all"), "may be starting")
			wantText(t, plan.Undecided("pods", "_all"), "<nil>")
			s.change(func() { s.starting = false })
			wantText(t, r.expect(5*time.Second, "").Undecided(token, "_all"), "<nil>")
		})
	}
}

func TestIdlePollingIsCheap(t *testing.T) {
	for resource, limit := range map[string]int{"deployments": 2 * 10, "*": 2 * 400} {
		synctest.Test(t, func(t *testing.T) {
			s := newServer()
			r := startFollowing(t, s, source{Resource: resource})
			r.during(10 * time.Second)
			s.change(func() { s.requests, s.bodies = 0, 0 })
			r.expectNothing(10 * time.Minute)
			s.change(func() {
				if s.requests == 0 || s.requests > limit || s.bodies > 0 {
					t.Errorf("%s: %d requests and %d bodies in 10 minutes", resource, s.requests, s.bodies)
				}
			})
		})
	}
}

func TestWatchedDefinitionsSparePolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.definitions = true
		r := startFollowing(t, s, source{Resource: "*.x.io"})
		r.during(time.Minute)
		s.change(func() { s.requests = 0 })
		r.expectNothing(10 * time.Minute)
		s.change(func() {
			if s.requests > 30 {
				t.Errorf("%d requests in 10 minutes", s.requests)
			}
		})
		s.add("x.io/v1/Widget")
		s.namespace("ADDED", "any", "") // Every open watch gets that as an event.
		r.expect(2*time.Second, "widgets_x_io")
	})
}

func TestANameStaysWithItsResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer("x.io/v1/Widget")
		r := startFollowing(t, s, source{Resource: "widgets"}, source{Resource: "gadgets"})
		r.expect(time.Minute, "widgets_x_io")
		s.change(func() { s.resources = append(s.resources, "a.io/v1/Widget", "a.io/v1/Gadget", "x.io/v1/Gadget") })
		plan := r.expect(2*time.Second, "widgets_x_io")
		wantText(t, plan.Waiting, "gadgets.a.io, gadgets.x.io")
		wantText(t, plan.Undecided("gadgets_x_io", "_all"), "ambiguous")
	})
}

func TestNamespacesAreFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.namespaces, s.forbidding = map[string]string{"a": "red", "b": "blue"}, true
		r := startFollowing(t, s, source{Resource: "pods", NamespaceSelector: new("team=red")})
		plan := r.expect(time.Minute, "")
		wantText(t, plan.Undecided("pods", "a"), "needs to list namespaces")
		wantText(t, plan.Undecided("pods", "_all"), "<nil>")

		s.forbidNamespaces(false)
		a := r.expect(10*time.Second, "pods/a").Feeds[0]
		s.namespace("MODIFIED", "b", "red")
		b := r.expect(0, "pods/a pods/b").Feeds[1]
		if a.Shaper != b.Shaper {
			t.Error("two feeds of one source have two shapers")
		}

		s.namespace("ADDED", "c", "blue")
		s.forbidNamespaces(true)
		r.expectNothing(time.Minute)
		s.forbidNamespaces(false)
		r.expectNothing(time.Minute)

		s.namespace("MODIFIED", "a", "blue")
		if r.expect(0, "pods/b").Vanished(a) {
			t.Error("a namespace with another label has vanished")
		}
		s.namespace("DELETED", "b", "red")
		if !r.expect(0, "").Vanished(b) {
			t.Error("a deleted namespace has not vanished")
		}
	})
}

func TestGrowthPastMaxFeedsKeepsWhatRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.namespaces = map[string]string{"b": "", "c": "", "d": "", "e": "", "f": "", "g": ""}
		r := startFollowing(t, s, source{Resource: "pods", NamespaceSelector: new("")})
		running := "pods/b pods/c pods/d pods/e pods/f"
		r.expect(0, running+" pods/g")
		s.namespace("ADDED", "a", "")
		plan := r.expect(0, running+" pods/g")
		wantText(t, plan.Waiting, "maxFeeds (6)")
		wantText(t, plan.Undecided("pods", "a"), "maxFeeds (6)")
		wantText(t, plan.Undecided("pods", "gone"), "<nil>")
		s.namespace("DELETED", "g", "")
		wantText(t, r.expect(0, "pods/a "+running).Waiting, "[]")
	})
}

func TestReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.namespaces["a"], s.down = "", true
		r := startFollowing(t, s, source{Resource: "pods"})
		r.configs <- configOf(source{Resource: "bindings"})
		r.expectNothing(time.Minute)
		s.change(func() { s.down = false })
		r.expect(2*time.Second, "pods")
		r.locked(func() { wantText(t, r.verdicts, "cannot be watched") })

		r.configs <- configOf(source{Resource: "pods"})
		r.expectNothing(time.Minute)
		r.configs <- configOf(source{Resource: "pods", Previous: true})
		r.expect(0, "pods")
		s.add("x.io/v1/Widget")
		r.configs <- configOf(source{Resource: "widgets", NamespaceSelector: new("")})
		r.expect(0, "widgets_x_io/a")
		r.configs <- configOf(source{Resource: "nodes"})
		r.expect(0, "nodes")
		r.locked(func() { wantText(t, r.verdicts[1:], "[<nil> <nil> <nil> <nil>]") })
	})
}
