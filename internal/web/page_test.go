package web

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubewake/kubewake/internal/access"
	"github.com/kubewake/kubewake/internal/log"
	"github.com/kubewake/kubewake/internal/state"
	"github.com/kubewake/kubewake/internal/testenv/logtest"
)

func TestAPageThatFollowsEqualsOneThatIsReadAnew(t *testing.T) {
	start := time.Now().Add(-2 * time.Hour).Truncate(time.Second)
	stream, script := new(logtest.Memory), logtest.Script{Cluster: "test", Now: start}
	options := Options{
		Gate: access.NewGate(func() string { return "shared" }, nil, "", nil), Clusters: func() []string { return []string{"test"} },
		Find:      func(string) (access.Cluster, error) { return access.Cluster{Name: "test"}, nil },
		ParseTime: func(text string) (time.Time, error) { return time.Parse(time.RFC3339Nano, text) },
		Open: func(context.Context, string, state.Window) (log.Reader, error) {
			return log.Reader{Log: stream, Selection: log.Selection{Prefix: "k8s", Cluster: "test"}, Logger: slog.New(slog.DiscardHandler)}, nil
		},
	}
	entries := func(site *Site, more string) string {
		request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, Path+"?since="+stamp(start)+more, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer shared")
		site.ServeHTTP(answer, request)
		_, list, _ := strings.Cut(answer.Body.String(), `<ol class="entries">`)
		return list
	}
	following := New(options)
	play := func(lines ...string) {
		for _, line := range lines {
			script.Now = script.Now.Add(time.Second)
			if msg := script.Play(t, line); msg != nil {
				stream.Append(script.Now, msg)
			}
		}
		if diff := cmp.Diff(entries(New(options), ""), entries(following, "")); diff != "" {
			t.Fatalf("after %q (-anew +following):\n%s", lines, diff)
		}
	}
	play("beat", "feed configmaps", "begin initial", "end", "checkpoint watching", "added a/x data: {v: first}", "added a/y", "feed secrets", "begin initial", "end", "checkpoint watching")
	for minute := range 20 {
		script.Now = script.Now.Add(time.Minute)
		play("beat", "feed secrets", "checkpoint failing forbidden", "feed configmaps", fmt.Sprintf("modified a/x data: {v: v%d}", minute))
	}
	play("feed secrets", "checkpoint watching")
	play("stop")
	play("restart", "feed configmaps", "checkpoint watching", "deleted a/x")
	for _, want := range []string{"secrets was failing", "(20m", "the bridge was stopped", "v18&#34; → &#34;v19", "deleted", "a/y"} {
		if got := entries(following, ""); strings.Count(got, want) != 1 {
			t.Errorf("%q is not once in %s", want, got)
		}
	}
	if got := entries(following, "&name=y"); !strings.Contains(got, "a/y") || strings.Contains(got, "a/x") {
		t.Errorf("one name gives %s", got)
	}
}
