package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func TestRefusedWatchIsRetriedWithNoRelist(t *testing.T) {
	t.Parallel()
	type fault struct {
		times int32
		hook  testenv.Hook
		// atLeast is a lower bound on the waits, which a slow machine cannot break.
		atLeast time.Duration
	}
	each(t, map[string]fault{
		"401": {times: 3, hook: refuse(http.StatusUnauthorized, metav1.StatusReasonUnauthorized)},
		"500": {times: 3, hook: refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError)},
		"429 with Retry-After": {times: 1, atLeast: 3 * time.Second, hook: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "3")
			http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
		}},
		"closed at once": {times: 5, atLeast: time.Second, hook: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/json")
		}},
		"cut inside an object": {times: 2, hook: func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
				if !bytes.Contains(line, []byte(`"MODIFIED"`)) {
					return line
				}
				_, _ = w.Write(line[:len(line)/2])
				_ = http.NewResponseController(w).Flush()
				panic(http.ErrAbortHandler)
			}), request)
		}},
	}, func(t *testing.T, f fault) {
		r := newRig(t, calm)
		r.sync("a")
		var began time.Time
		r.api.unseen(func() {
			r.put("a", "b")
			r.api.inject(f.times, isWatch, f.hook)
			began = time.Now()
		})
		got := r.expect("modified a", "added b")
		if waited := got[0].Time.Sub(began); waited < f.atLeast {
			t.Errorf("it got through after %s, want it to wait %s or more", waited, f.atLeast)
		}
		if watches := r.api.count(isWatch); watches < int(f.times)+2 {
			t.Errorf("%d watches cannot have met %d faults", watches, f.times)
		}
		equal(t, "lists", r.api.lists.Load(), 1)
	})
}

func TestHalfOpenConnectionIsGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	link := testenv.StartTCPProxy(t, r.api.Addr)
	r.kubeconfig = r.kube.KubeconfigFor(t, link.Addr, r.kube.AdminToken)
	r.sync()
	link.BlackHole()
	link.Heal()
	r.put("late")
	r.expect("added late")
}

func TestForbiddenFeedWaitsWhileOthersGoOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	grant := func(resources string) {
		r.kube.Apply(t, r.ns, `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bridge}
rules: [{apiGroups: [""], resources: [`+resources+`], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bridge}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bridge}
subjects: [{kind: ServiceAccount, name: bridge, namespace: `+r.ns+`}]`)
	}
	grant("configmaps, secrets")
	r.kubeconfig = r.kube.KubeconfigFor(t, r.api.Addr, r.kube.ServiceAccountToken(t, r.ns, "bridge"))
	r.config = fmt.Sprintf("  - {resource: secrets, namespaces: [%s]}", r.ns)
	r.sync()
	secrets := testenv.From("secrets")
	synced := r.stream.Wait(t, 0, secrets, testenv.InState(event.StateWatching))

	grant("configmaps")
	var forbidden testenv.Messages
	await(t, "RBAC to take effect", func() bool {
		r.api.Cut()
		requests := len(r.api.Requests())
		await(t, "new requests", func() bool { return len(r.api.Requests()) >= requests+4 })
		forbidden = r.stream.Messages(t).After(synced.Seq).Where(secrets, func(m testenv.Message) bool {
			return strings.Contains(m.Checkpoint.Error, "forbidden")
		})
		return len(forbidden) > 0
	})
	mentions(t, forbidden[0].Checkpoint.Error, "secrets", r.ns, "cannot ")
	r.kube.Apply(t, r.ns, "apiVersion: v1\nkind: Secret\nmetadata: {name: meanwhile}")
	r.put("a")
	r.expect("added a")

	grant("configmaps, secrets")
	r.wait(testenv.Named("meanwhile"))
	equal(t, "events of the feed", r.stream.Messages(t).After(synced.Seq).Where(secrets, testenv.Sequenced).Strings(), []string{"added meanwhile"})
}

func TestStreamingList(t *testing.T) {
	t.Parallel()
	each(t, map[string]testenv.Hook{
		"as the server has it": nil,
		"refused":              refuse(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid),
		"never closed": func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			next.ServeHTTP(testenv.EditLines(w, func(line []byte) []byte {
				if bytes.Contains(line, []byte(`"BOOKMARK"`)) {
					return nil
				}
				return line
			}), request)
		},
	}, func(t *testing.T, fault testenv.Hook) {
		r := newRig(t, calm)
		r.config = "kubernetes: {list: streaming}"
		wantPaged := int32(1)
		if fault != nil {
			r.api.inject(always, isStreamingList, fault)
		} else if streams(t, r) {
			wantPaged = 0
		}
		r.put("a", "b")
		r.start()
		end := r.wait(testenv.Is(event.TypeResyncEnd))
		got := r.fence().Where(testenv.Is(event.TypeSnapshot), func(m testenv.Message) bool { return m.Sequence > end.Marker.Resync })
		equal(t, "snapshots", len(got), 2)
		equal(t, "streaming lists", r.api.count(isStreamingList), 1)
		equal(t, "paged lists", r.api.lists.Load(), wantPaged)

		r.api.unseen(func() {
			r.delete("a")
			r.api.expire()
		})
		r.expect(resync("expired diff", "deleted a inferred")...)
	})
}

// streams asks the API server whether it has streaming lists, as 1.33 and those before 1.32 do not.
func streams(t *testing.T, r *rig) bool {
	w, err := r.kube.Client.CoreV1().ConfigMaps(r.ns).Watch(t.Context(), metav1.ListOptions{
		SendInitialEvents: new(true), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan, AllowWatchBookmarks: true,
	})
	if err == nil {
		w.Stop()
	}
	return err == nil
}

func TestAnotherClusterIsRefusedUntilAccepted(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("old")
	r.stop()
	last := r.stream.Last(t)

	r.kube = compactable(t)
	r.kube.CreateNamespace(t, r.ns, nil)
	r.put("new")
	r.kubeconfig = r.kube.Kubeconfig(t)
	if status := r.start().Wait(t); status == 0 {
		t.Error("exit status 0")
	}
	mentions(t, r.bridge.Log(), calm.ClusterID(t), "--accept-cluster "+r.kube.ClusterID(t))
	equal(t, "the last message", r.stream.Last(t), last)

	r.start("run", "--accept-cluster", r.kube.ClusterID(t))
	r.expect(resync("config full", "snapshot new", "released old config inferred")...)
}

// The words are those of Kubernetes 1.30 and 1.33, where TestAPIServerRestartAndEtcdRestore meets them for real.
func TestRestoreIsSeenInEtcdsOwnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	isProbe := func(u *url.URL) bool { return u.Query().Get("resourceVersionMatch") == "Exact" }
	r.api.unseen(func() {
		r.api.inject(always, isProbe, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			testenv.WriteStatus(w, http.StatusInternalServerError, "", "etcdserver: mvcc: required revision is a future revision")
		})
	})
	r.expect(resync("rewound full", "snapshot a")...)
}
