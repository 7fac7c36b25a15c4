package integration

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewake/kubewake/internal/testenv"
)

// api is the proxy between a rig's bridge and its API server. It touches only requests
// for ConfigMaps, and fails the test on any that a correct client never sends.
type api struct {
	*testenv.APIProxy
	t *testing.T
	// opaque turns resourceVersions into unordered words. brief ends every watch after that many seconds.
	opaque atomic.Bool
	brief  atomic.Int32
	// lists counts those of whole objects. A self-check lists metadata, at a random time after each reconnect.
	lists atomic.Int32

	mu    sync.Mutex
	fault testenv.Hook
	gate  chan struct{} // requests wait until it is closed
}

var versionStyles = map[string]bool{"numeric": false, "opaque": true}

func newAPI(t *testing.T, kube *testenv.Kube) *api {
	a := &api{t: t, gate: make(chan struct{})}
	close(a.gate)
	a.APIProxy = kube.StartProxy(t, a.serve)
	return a
}

func (a *api) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if !isConfigMaps(r.URL) {
		next.ServeHTTP(w, r)
		return
	}
	if isList(r.URL) && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
		a.lists.Add(1)
	}
	a.mu.Lock()
	gate := a.gate
	a.mu.Unlock()
	select {
	case <-gate:
	case <-r.Context().Done():
		return
	}

	version := r.URL.Query().Get("resourceVersion")
	if version == "0" || version == "" && isWatch(r.URL) {
		a.t.Errorf("%s may be answered from any point in time", r.URL)
	}
	if seconds := a.brief.Load(); seconds > 0 && isWatch(r.URL) {
		testenv.SetQuery(r, "timeoutSeconds", fmt.Sprint(seconds))
	}
	if a.opaque.Load() {
		if version != "" {
			if a.shown(revealed(version)) != version {
				a.t.Errorf("%s has a resourceVersion that the server never sent", r.URL)
			}
			testenv.SetQuery(r, "resourceVersion", revealed(version))
		}
		w = testenv.EditLines(w, func(line []byte) []byte {
			return versionField.ReplaceAllFunc(line, func(field []byte) []byte {
				return fmt.Appendf(nil, `"resourceVersion":%q`, a.shown(string(versionField.FindSubmatch(field)[1])))
			})
		})
	}

	a.mu.Lock()
	fault := a.fault
	a.mu.Unlock()
	if fault == nil {
		next.ServeHTTP(w, r)
		return
	}
	fault(w, r, next)
}

var versionField = regexp.MustCompile(`"resourceVersion":"(\d+)"`)

// shown returns a resourceVersion as the bridge sees it. A hash of uneven length
// comes first, so that neither text nor length gives an order.
func (a *api) shown(version string) string {
	if !a.opaque.Load() {
		return version
	}
	sum := sha256.Sum256([]byte(version))
	return fmt.Sprintf("v%x-%s", sum[:2+sum[31]%6], strings.Map(func(digit rune) rune { return digit - '0' + 'g' }, version))
}

func revealed(shown string) string {
	_, letters, _ := strings.Cut(shown, "-")
	return strings.Map(func(letter rune) rune { return letter - 'g' + '0' }, letters)
}

// inject applies a hook to the next requests that match, up to a number of times, and returns their count.
func (a *api) inject(times int32, match func(*url.URL) bool, hook testenv.Hook) *atomic.Int32 {
	var hits atomic.Int32
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier := a.fault
	a.fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case match(r.URL) && hits.Load() < times:
			hits.Add(1)
			hook(w, r, next)
		case earlier != nil:
			earlier(w, r, next)
		default:
			next.ServeHTTP(w, r)
		}
	}
	return &hits
}

const always = 1 << 30

// unseen runs change while the bridge is cut off and its requests wait.
func (a *api) unseen(change func()) {
	gate := make(chan struct{})
	defer close(gate)
	a.mu.Lock()
	a.gate = gate
	a.mu.Unlock()
	a.Cut()
	change()
}

// expire answers the next watch with 410.
func (a *api) expire() { a.inject(1, isWatch, refuse(http.StatusGone, metav1.StatusReasonExpired)) }

func refuse(code int, reason metav1.StatusReason) testenv.Hook {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		testenv.WriteStatus(w, code, reason, "injected fault")
	}
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

func (a *api) count(match func(*url.URL) bool) (n int) {
	for _, u := range a.Requests() {
		if isConfigMaps(u) && match(u) {
			n++
		}
	}
	return n
}

// awaitWatches waits until n more watches have been opened.
func (a *api) awaitWatches(n int) {
	a.t.Helper()
	want := a.count(isWatch) + n
	await(a.t, "the watch to reopen", func() bool { return a.count(isWatch) >= want })
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	testenv.Eventually(t, what, func() error {
		if !done() {
			return fmt.Errorf("still waiting after %s", testenv.Patience)
		}
		return nil
	})
}

func isConfigMaps(u *url.URL) bool { return strings.HasSuffix(u.Path, "/configmaps") }

func isWatch(u *url.URL) bool { return testenv.IsWatch(u) && !isStreamingList(u) }

func isStreamingList(u *url.URL) bool { return u.Query().Get("sendInitialEvents") == "true" }

func isLaterPage(u *url.URL) bool { return u.Query().Has("continue") }

// isList matches a list's first page, but not the probe for a restore or a look-up by name.
func isList(u *url.URL) bool {
	return !testenv.IsWatch(u) && !isLaterPage(u) && u.Query().Get("limit") != "1" && !u.Query().Has("fieldSelector")
}
