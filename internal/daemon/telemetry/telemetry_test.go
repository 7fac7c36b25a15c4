package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/klog/v2"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/testenv"
)

func showing(status Status) *Metrics { return NewMetrics(func() Status { return status }) }

func get(m *Metrics, route string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	routes(config.HTTP{}, m).ServeHTTP(response, httptest.NewRequest(http.MethodGet, route, nil))
	return response
}

func hasLines(t *testing.T, m *Metrics, lines ...string) {
	t.Helper()
	page := get(m, "/metrics").Body.String()
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
}

func TestDocsListEveryMetric(t *testing.T) {
	m := showing(Status{Feeds: []FeedStatus{{Source: "pods", State: event.StateWatching}}})
	m.Event("pods", event.TypeCheckpoint)
	m.Resync("pods", event.ReasonInitial, true)
	m.Check("pods", "agreed")
	families, err := m.registry.Gather()
	testenv.Must(t, err)
	var inCode, inDocs []string
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, "`"+label.GetName()+"`")
		}
		if name := family.GetName(); !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			inCode = append(inCode, name+" "+strings.ToLower(family.GetType().String())+" "+strings.Join(labels, ", "))
		}
	}
	page, err := os.ReadFile("../../../docs/metrics.md")
	testenv.Must(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| `(kubewake_\\w+)` \\| (\\w+) \\|(.*?)\\|").FindAllStringSubmatch(string(page), -1) {
		inDocs = append(inDocs, row[1]+" "+row[2]+" "+strings.TrimSpace(row[3]))
	}
	slices.Sort(inDocs)
	if diff := cmp.Diff(inCode, inDocs); diff != "" || len(inCode) == 0 {
		t.Errorf("(-code +docs):\n%s", diff)
	}
	if problems, err := testutil.GatherAndLint(m.registry); len(problems) > 0 || err != nil {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestFeedsAreSummedBySource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		status := Status{QueuedSince: time.Now().Add(-3 * time.Second), StreamMaxBytes: -1, Feeds: []FeedStatus{
			{"pods", event.StateFailing, 1, time.Now().Add(-time.Minute), time.Now().Add(-time.Hour)},
			{"pods", event.StateListing, 0, time.Time{}, time.Time{}}, {"gone", event.StateClosed, 0, time.Now(), time.Now()},
		}}
		few := testutil.CollectAndCount(statusCollector(func() Status { return status }))
		for range 5000 {
			status.Feeds = append(status.Feeds, FeedStatus{"pods", event.StateWatching, 2, time.Now(), time.Now()})
		}
		if many := testutil.CollectAndCount(statusCollector(func() Status { return status })); many != few {
			t.Errorf("%d series for a few feeds, %d for many", few, many)
		}
		hasLines(t, showing(status), `kubewake_feeds{source="pods",state="watching"} 5000`, `kubewake_feeds{source="pods",state="failing"} 1`,
			`kubewake_feeds{source="pods",state="resuming"} 0`, `kubewake_objects{source="pods"} 10001`,
			`kubewake_progress_age_seconds{source="pods"} 60`, `kubewake_check_age_seconds{source="pods"} 3600`, "kubewake_queue_age_seconds 3", "kubewake_stream_max_bytes 0")
	})
}

func TestGapsLeaveOutWhatTheOperatorCaused(t *testing.T) {
	m := showing(Status{})
	for _, reason := range []event.Reason{event.ReasonInitial, event.ReasonConfig, event.ReasonClosed} {
		m.Resync("calm", reason, true)
	}
	m.Resync("calm", event.ReasonInterval, false)
	for _, reason := range []event.Reason{event.ReasonExpired, event.ReasonRewound, event.ReasonStreamLoss, event.ReasonInterval} {
		m.Resync("rough", reason, true)
	}
	m.Event("resumed", event.TypeCheckpoint)
	hasLines(t, m, `kubewake_gaps_total{source="calm"} 0`, `kubewake_gaps_total{source="rough"} 4`, `kubewake_gaps_total{source="resumed"} 0`)
}

func BenchmarkEvent(b *testing.B) {
	m := showing(Status{})
	b.ReportAllocs()
	for b.Loop() {
		m.Event("pods", event.TypeModified)
	}
}

func TestHealthAsksNothing(t *testing.T) {
	m := NewMetrics(func() Status { panic("/healthz asked for the status") })
	if code := get(m, "/healthz").Code; code != http.StatusOK {
		t.Errorf("/healthz: %d", code)
	}
	response := get(showing(Status{NotReady: errors.New("the reason")}), "/readyz")
	if response.Code != http.StatusServiceUnavailable || response.Body.String() != "the reason\n" {
		t.Errorf("/readyz: %d %s", response.Code, response.Body)
	}
}

func TestListen(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, listen := range []string{testenv.FreeAddr(t), ""} {
		s, err := Listen(config.HTTP{Listen: listen}, showing(Status{}))
		testenv.Must(t, err)
		if _, err := Listen(config.HTTP{Listen: listen}, showing(Status{})); listen != "" && !strings.Contains(fmt.Sprint(err), "change http.listen") {
			t.Errorf("a port in use gave %v", err)
		}
		testenv.Must(t, s.Serve(ctx))
	}
}

func TestLoggerTakesOverOtherLogs(t *testing.T) {
	var out strings.Builder
	NewLogger(config.Log{Level: "debug", Format: "json"}, &out)
	klog.Warning("from\nklog")
	log.Print("from log")
	klog.Background().V(8).Info("a response's body")
	NewLogger(config.Log{Level: "warn", Format: "text"}, &out).Info("too low")
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], `"msg":"from\nklog","component":"client-go"`) || !strings.Contains(lines[1], `"msg":"from log"`) {
		t.Errorf("got:\n%s", &out)
	}
}
