package integration

import (
	"bytes"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/testenv"
)

func editing(edit func(line []byte) []byte) testenv.Hook {
	return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(testenv.EditLines(w, edit), request)
	}
}

func anyRequest(*url.URL) bool { return true }

func isExact(u *url.URL) bool { return u.Query().Get("resourceVersionMatch") == "Exact" }

func TestAnExpiredWatchThatAProxyEmptiesRelists(t *testing.T) {
	t.Parallel()
	r := newRig(t, compactable(t))
	r.api.inject(always, isWatch, editing(func(line []byte) []byte {
		if bytes.Contains(line, []byte(`"ERROR"`)) {
			return nil
		}
		return line
	}))
	r.sync("a")
	r.api.unseen(func() {
		r.put("a")
		r.kube.Etcd.Compact(t)
	})
	r.expect(resync("expired diff", "modified a inferred")...)
}

func TestARevisionThatCannotBeDecodedIsPassedWithAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, compactable(t))
	r.sync("a")
	r.api.unseen(func() {
		// In a namespace's own keys, so that only a watch of this test comes to it.
		key := "/registry/configmaps/" + r.ns + "/broken"
		_, err := r.kube.Etcd.Client.Put(t.Context(), key, "not an object")
		testenv.Must(t, err)
		_, err = r.kube.Etcd.Client.Delete(t.Context(), key)
		testenv.Must(t, err)
		r.put("a")
	})
	// Kubernetes 1.30 can send the events after such a revision all the same. Then nothing is missing, and no resync is owed.
	version, err := r.kube.Client.Discovery().ServerVersion()
	testenv.Must(t, err)
	if strings.HasPrefix(version.GitVersion, "v1.30.") && !r.stream.Wait(t, 0, testenv.Is(event.TypeModified)).Object.Inferred {
		r.expect("modified a")
		return
	}
	r.expect(resync("expired diff", "modified a inferred")...)
}

// Once an encryption key is retired, the present can be read and the past cannot.
func TestAnUnreadablePastStopsNeitherAResumeNorAResync(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.sync("a")
	r.api.unseen(func() {
		r.put("a")
		r.api.inject(always, isExact, refuse(http.StatusInternalServerError, metav1.StatusReasonInternalError))
	})
	r.expect("modified a")
	equal(t, "exit status", r.bridge.Command(t, "resync", "configmaps").Wait(t), 0)
	r.expect(resync("requested diff")...)
}

func TestAThrottledPageIsAskedForAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	var pages, refusals atomic.Int32
	var refused atomic.Int64
	r.api.inject(always, func(u *url.URL) bool { return isList(u) || isLaterPage(u) }, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if waited := time.Since(time.UnixMilli(refused.Load())); waited < time.Second {
			t.Errorf("asked again after %s", waited)
		}
		if pages.Add(1)%3 == 0 {
			refusals.Add(1)
			refused.Store(time.Now().UnixMilli())
			w.Header().Set("Retry-After", "1")
			testenv.WriteStatus(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests, "slow down")
			return
		}
		testenv.SetQuery(request, "limit", "2")
		next.ServeHTTP(w, request)
	})
	r.sync(numbered(10)...)
	equal(t, "refusals", refusals.Load(), 2)
	equal(t, "failures", len(r.stream.Messages(t).Where(testenv.InState(event.StateFailing))), 0)
}

func TestALaggingServerIsNoRestore(t *testing.T) {
	t.Parallel()
	each(t, versionStyles, func(t *testing.T, opaque bool) {
		r := newRig(t, calm)
		r.api.opaque.Store(opaque)
		r.sync("a")
		r.api.unseen(func() {
			r.put("a")
			r.api.inject(3, isExact, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusGatewayTimeout)
				_, _ = w.Write([]byte(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":504,"reason":"Timeout",` +
					`"details":{"causes":[{"reason":"ResourceVersionTooLarge","message":"Too large resource version"}],"retryAfterSeconds":1}}` + "\n"))
			})
		})
		r.expect("modified a")
	})
}

func TestAResourceWithNoVersionsFailsQuietly(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{
		"lists": `("metadata":\{)"resourceVersion":"\d+"`,
		"items": `("uid":"[^"]+",)"resourceVersion":"\d+",`,
	}, func(t *testing.T, field string) {
		r, pattern := newRig(t, calm), regexp.MustCompile(field)
		r.api.inject(always, anyRequest, editing(func(line []byte) []byte { return pattern.ReplaceAll(line, []byte("$1")) }))
		r.put("a")
		r.start()
		mentions(t, r.wait(testenv.InState(event.StateFailing)).Checkpoint.Error, "no resourceVersion", "leave it out")
		await(t, "more tries", func() bool { return r.api.lists.Load() >= 4 })
		ofTheFeed := func(m testenv.Message) bool { return m.Type != event.TypeDescription }
		equal(t, "messages", r.stream.Messages(t).Where(testenv.From("configmaps"), ofTheFeed).Strings(), []string{"checkpoint listing", "checkpoint failing"})
	})
}

func TestAServerThatReusesVersionsIsFollowedByContent(t *testing.T) {
	t.Parallel()
	each(t, map[string]string{"with UIDs": "$1", "without": ""}, func(t *testing.T, uid string) {
		r, identity := newRig(t, calm), regexp.MustCompile(`("uid":"[^"]+",)"resourceVersion":"\d+"`)
		first := r.put("a").ResourceVersion
		r.api.inject(always, anyRequest, editing(func(line []byte) []byte {
			return identity.ReplaceAll(line, []byte(uid+`"resourceVersion":"`+first+`"`))
		}))
		content := func(write string) testenv.Match {
			return func(m testenv.Message) bool { return strings.Contains(string(m.Object.Object), `"write":"`+write+`"`) }
		}
		r.start()
		r.wait(testenv.InState(event.StateWatching))
		r.put("a", "a")
		r.wait(content("3"))
		r.stop()
		r.put("a")
		r.start()
		r.stream.Wait(t, r.wait(content("4")).Seq, testenv.Is(event.TypeResyncEnd))
		equal(t, "events", r.unjudged(r.stream.Messages(t)).Strings()[3:],
			append([]string{"modified a", "modified a"}, resync("expired diff", "modified a inferred")...))
	})
}

// This takes one watch's real time, about a minute. The proxy answers pings, as one that ends HTTP/2 does, so HTTP/1.1 is no worse.
func TestASilentProxyIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, calm)
	r.api.inject(1, isWatch, func(w http.ResponseWriter, request *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).Flush()
		<-request.Context().Done()
	})
	r.start()
	r.wait(testenv.InState(event.StateWatching))
	r.put("a")
	mentions(t, r.wait(testenv.InState(event.StateFailing)).Checkpoint.Error, "silent")
	r.expect(append(resync("initial full"), "added a")...)
}
