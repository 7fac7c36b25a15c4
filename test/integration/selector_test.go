package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func (r *rig) relabel(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.kube.PutConfigMap(r.t, r.ns, name, nil, "tier=db")
	}
}

// isLookup matches a question about an object that dropped out of the selector.
func isLookup(u *url.URL) bool {
	return strings.HasPrefix(u.Query().Get("fieldSelector"), "metadata.name=")
}

func TestDeletedIsAUIDsLastEvent(t *testing.T) {
	t.Parallel()
	type past struct {
		objects int
		// forgotten says that etcd no longer has the versions, while the watch cache does.
		forgotten bool
	}
	each(t, map[string]past{"a few": {objects: 2}, "many": {objects: 70}, "compacted": {objects: 2, forgotten: true}}, func(t *testing.T, c past) {
		r := newRig(t, calm)
		r.source = "labelSelector: tier=web"
		names := numbered(c.objects)
		r.sync(names...)
		r.stop()
		r.relabel(names...)
		r.put(names...)
		r.delete(names...)
		var want []string
		for _, name := range names {
			want = append(want, "released "+name+" selector")
		}
		if c.forgotten {
			r.api.inject(4, isLookup, refuse(http.StatusGone, metav1.StatusReasonExpired))
		}
		r.start()
		r.expect(slices.Concat(want, prefixed("added ", names), prefixed("deleted ", names))...)
	})
}

func TestAnObjectThatReturnsAfterAListIsNotDeletedByIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.source = "labelSelector: tier=web"
	r.sync("a")
	returned := make(chan struct{})
	asking := r.api.inject(1, isLookup, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		select {
		case <-returned:
			next.ServeHTTP(w, request)
		case <-request.Context().Done():
		}
	})
	r.api.unseen(func() {
		r.relabel("a")
		r.api.expire()
	})
	await(t, "the question", func() bool { return asking.Load() == 1 })
	r.put("a")
	r.delete("a")
	close(returned)
	r.expect(append(resync("expired diff", "released a selector inferred"), "added a", "deleted a")...)
}

func TestObjectsThatGoWithTheRightToAskAreReleased(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.source = "labelSelector: tier=web"
	r.kube.Apply(t, r.ns, `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bridge}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bridge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bridge}
subjects: [{kind: ServiceAccount, name: bridge, namespace: `+r.ns+`}]`)
	token := r.kube.ServiceAccountToken(t, r.ns, "bridge")
	r.kubeconfig = r.kube.KubeconfigFor(t, r.api.Addr, token)
	r.sync("a", "b")

	testenv.Must(t, r.kube.Client.RbacV1().RoleBindings(r.ns).Delete(t.Context(), "bridge", metav1.DeleteOptions{}))
	await(t, "the right to go", func() bool {
		return r.kube.Client.CoreV1().RESTClient().Get().Namespace(r.ns).Resource("configmaps").
			SetHeader("Authorization", "Bearer "+token).Do(t.Context()).Error() != nil
	})
	r.delete("a", "b")
	r.wait(testenv.Named("b"))
	equal(t, "events", r.unjudged(r.stream.Messages(t)).Strings(), []string{"released a selector", "released b selector"})
}

func TestNamespacesAreExcludedWhereTheServerWillNot(t *testing.T) {
	t.Parallel()
	refusal := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		testenv.WriteStatus(w, http.StatusBadRequest, metav1.StatusReasonBadRequest, "field label not supported: metadata.namespace")
	}
	ignoring := func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		testenv.SetQuery(request, "fieldSelector", "")
		next.ServeHTTP(w, request)
	}
	each(t, map[string]testenv.Hook{"refused": refusal, "ignored": ignoring}, func(t *testing.T, server testenv.Hook) {
		r, excluded := newRig(t, calm), calm.Namespace(t)
		r.api.inject(always, func(u *url.URL) bool { return strings.Contains(u.RawQuery, "metadata.namespace") }, server)
		putInBoth := func(name string) {
			calm.PutConfigMap(t, excluded, name, nil, "test="+r.ns)
			calm.PutConfigMap(t, r.ns, name, nil, "test="+r.ns)
		}
		putInBoth("listed")
		r.startWith(fmt.Sprintf("{resource: configmaps, labelSelector: test=%s, excludeNamespaces: [%s]}", r.ns, excluded))
		r.wait(testenv.InState(event.StateWatching))
		r.stop()
		putInBoth("watched")
		r.bridge = r.bridge.Again(t)
		r.wait(testenv.Named("watched"))
		all := r.stream.Messages(t)
		equal(t, "events", all.Where(testenv.Sequenced).Strings(), append(resync("initial full", "snapshot listed"), "added watched"))
		equal(t, "failures", len(all.Where(testenv.InState(event.StateFailing))), 0)
	})
}

func TestPodCertificateRequestsWithExcludedNamespaces(t *testing.T) {
	t.Parallel()
	served, err := calm.Client.Discovery().ServerResourcesForGroupVersion("certificates.k8s.io/v1")
	testenv.Must(t, err)
	if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "podcertificaterequests" }) {
		t.Skip("this Kubernetes has no PodCertificateRequests")
	}
	r := newRig(t, calm)
	r.startWith("{resource: podcertificaterequests, excludeNamespaces: [kube-system]}")
	state := r.wait(testenv.Is(event.TypeCheckpoint), func(m testenv.Message) bool { return m.Checkpoint.State != event.StateListing })
	equal(t, "state", state.Checkpoint, event.Checkpoint{State: event.StateWatching, Checked: state.Checkpoint.Checked})
}
