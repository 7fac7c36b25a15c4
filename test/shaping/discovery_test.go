package shaping

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

// waitingFor matches a heartbeat that has a waiting source with this in its reason.
func waitingFor(reason string) testenv.Match {
	return func(m testenv.Message) bool {
		return slices.ContainsFunc(m.Heartbeat.Waiting, func(w event.Waiting) bool { return strings.Contains(w.Reason, reason) })
	}
}

// It runs alone, since it has a deadline and sees every other test's objects.
func TestWildcardFollowsALateCRD(t *testing.T) {
	r := newRig(t)
	r.start(40, `resource: "*", excludeResources: [endpoints, "*.rbac.authorization.k8s.io"]`)

	widgets, source := r.widgets()
	served := time.Now()
	listed := r.stream.Wait(t, 0, testenv.From(source), testenv.Is(event.TypeResyncEnd))
	delay := listed.Time.Sub(served)
	if t.Logf("the CRD was published %v after it was served", delay); delay > 5*time.Second {
		t.Error("that is over 5 s")
	}
	r.putWidget("w", "")
	r.expect(listed.Seq, source, "added w")

	kube.DeleteCRD(t, widgets)
	r.stream.Wait(t, 0, testenv.From(source), testenv.InState(event.StateClosed))
	r.expect(listed.Seq, source, "added w, deleted w, begin closed full, end closed full gap")

	all := r.stream.Messages(t)
	for source, want := range map[string]bool{
		"pods": true, "nodes": true, "deployments_apps": true,
		"secrets": false, "events": false, "events_events_k8s_io": false, "leases_coordination_k8s_io": false,
		"componentstatuses": false, "bindings": false, "endpoints": false, "roles_rbac_authorization_k8s_io": false,
	} {
		if got := len(all.Where(testenv.From(source))) > 0; got != want {
			t.Errorf("%s has messages: %v, want %v", source, got, want)
		}
	}
}

func TestANamedCRDIsAwaitedAndFollowedAcrossVersions(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(0, `resource: widgets.$NS.example.com`, `resource: deploymnets`)
	r.stream.Wait(t, 0, waitingFor("did you mean deployments.apps?"))
	widgets, source := r.widgets()
	r.watching(0, 1)
	r.putWidget("w", "")
	mark := r.stream.Wait(t, 0, testenv.Named("w")).Seq

	const schema = `"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}`
	r.patch(testenv.CRDs, "", widgets.GroupResource().String(), `{"spec":{"versions":[
		{"name":"v1","served":false,"storage":true,`+schema+`},{"name":"v1beta1","served":true,"storage":false,`+schema+`}]}}`)
	got := r.expect(mark, source, "begin config full, snapshot w, end config full gap")
	version := `"` + widgets.Group + `/v1beta1"`
	wantJSON(t, got[1], map[string]string{"ref.apiVersion": version, "object.apiVersion": version})

	// A CRD that is no longer served still has its objects.
	r.patch(testenv.CRDs, "", widgets.GroupResource().String(), `{"spec":{"versions":[{"name":"v1","served":false,"storage":true,`+schema+`}]}}`)
	// The API server starts a changed CRD's watch cache on first use, so the list above may expire at once, and an empty resync come between.
	want := "begin closed full, released w closed, end closed full gap"
	if r.stream.Wait(t, got[2].Seq, testenv.From(source), testenv.Sequenced).String() == "begin expired diff" {
		want = "begin expired diff, end expired diff gap, " + want
	}
	r.expect(got[2].Seq, source, want)
}

func TestFailedDiscoveryOfAGroupIsNoRemoval(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	widgets, source := r.widgets()
	r.putWidget("w", "")
	mark := r.start(2, `resource: "*.$NS.example.com"`, `resource: configmaps, namespaces: $NS`)

	// Handing the group to a Service that does not exist is what a dead aggregated server looks like.
	services := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	r.patch(services, "", "v1."+widgets.Group, `{"metadata":{"labels":null},"spec":{"service":{"namespace":"`+r.ns+`","name":"absent"}}}`)
	r.bridge.WaitLog(t, "discovery of a group fails")

	r.bridge = r.bridge.Again(t)
	r.stream.Wait(t, mark, waitingFor("discovery of "+widgets.Group+"/v1 fails"))
	r.stream.Wait(t, mark, testenv.From(source), testenv.InState(event.StateFailing))
	r.put("a", "")
	r.expect(mark, "configmaps", "added a")

	mended := r.stream.Last(t)
	testenv.Must(t, kube.Dynamic.Resource(services).Delete(t.Context(), "v1."+widgets.Group, metav1.DeleteOptions{}))
	r.stream.Wait(t, mended, testenv.From(source), testenv.InState(event.StateWatching))
	r.patch(widgets, r.ns, "w", `{"spec":1}`)
	r.expect(mark, source, "modified w")
}

func TestDiscoveryIsPolledWithETags(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var unchanged atomic.Bool
	r.options.Kubeconfig = kube.StartProxy(t, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.URL.Path != "/apis" {
			next.ServeHTTP(w, request)
			return
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, request)
		unchanged.CompareAndSwap(false, answer.Code == http.StatusNotModified)
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}).Kubeconfig(t)
	r.start(0, `resource: "*.$NS.example.com"`)
	r.bridge.Eventually(t, "discovery to answer 304", func() error {
		if !unchanged.Load() {
			return errors.New("it has always sent the whole document")
		}
		return nil
	})
}

func TestDiscoveryWithoutTheAggregatedDocument(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.Kubeconfig = kube.StartProxy(t, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if strings.Contains(request.Header.Get("Accept"), "APIGroupDiscoveryList") {
			request.Header.Set("Accept", "application/json")
		}
		next.ServeHTTP(w, request)
	}).Kubeconfig(t)
	r.start(2, `resource: cm, namespaces: $NS`, `resource: hpa, namespaces: $NS`, `resource: Widget.$NS.example.com`)
	_, source := r.widgets()
	r.expect(0, source, "begin initial full, end initial full gap")
}

func TestSourcesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, group := range []string{"a.example.com", "b.example.com"} {
		resource := kube.CreateCRD(t, group, "Twin", true)
		defer kube.DeleteCRD(t, resource)
	}
	r.options.Config = "maxFeeds: 2\n" + r.config(`resource: componentstatuses`, `resource: twin`, `resource: nodes, namespaces: a`,
		`resource: deploy`, `resource: apps/v1/deployments`, `resource: events, namespaces: [a, b]`)
	bridge, status := testenv.RunBridge(t, r.options)
	for _, want := range []string{
		"componentstatuses cannot be watched", "twins.a.example.com, twins.b.example.com", "nodes is cluster-scoped",
		`also called "deployments.apps"`, "they need 3",
	} {
		if status != 2 || !strings.Contains(bridge.Stderr(), want) {
			t.Errorf("status %d, want 2 and %q", status, want)
		}
	}
}
