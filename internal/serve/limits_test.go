package serve

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv"
	"github.com/kubewake/kubewake/internal/wire"
)

// The slots are taken by hand, since thousands of real connections would cost more than they show.
func TestAFullServerRefusesAtOnce(t *testing.T) {
	credentials, err := NewCredentials("", "", "", false)
	testenv.Must(t, err)
	s := New(Options{Credentials: credentials, Gate: access.NewGate(credentials.token, nil, "", nil)})
	outline := state.Outline{Feeds: []*state.Feed{{Key: wire.Key{Cluster: "test", Source: "events"}}}}
	outline.Descriptions = wire.Descriptions{outline.Feeds[0].Key: {{Description: noEvents}}}
	s.directory.Store(&directory{clusters: map[string]*cluster{
		"test": newCluster("test", outline, time.Time{}),
	}})
	close(s.opened)
	expect := func(path string, code int, says string) {
		t.Helper()
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+credentials.token())
		s.ServeHTTP(answer, request)
		if retry := answer.Header().Get("Retry-After") != ""; answer.Code != code || !strings.Contains(answer.Body.String(), says) || retry != (code == http.StatusTooManyRequests) {
			t.Errorf("%s: %d %v %s", path, answer.Code, answer.Header(), answer.Body)
		}
	}
	s.watches.TryAcquire(maxWatches)
	s.requests.TryAcquire(maxRequests - 1)
	expect("/api/v1/events?watch=1", http.StatusTooManyRequests, "at most 2000 watches")
	expect("/api", http.StatusOK, "APIVersions")
	s.requests.TryAcquire(1)
	expect("/api", http.StatusTooManyRequests, "at most 128 requests")
	expect("/readyz", http.StatusOK, "ok")
}

func TestOnlyTheLastMomentsAreKept(t *testing.T) {
	var all moments
	use := func(text string) *moment { return all.use("test", text, time.Now()) }
	first, second := use("1h"), use("2h")
	for _, text := range []string{"3h", "1h", "4h", "5h"} {
		use(text)
	}
	if len(all.recent) != maxMoments || use("1h") != first || use("2h") == second {
		t.Errorf("%d moments are kept, and not those that were used last", len(all.recent))
	}
}
