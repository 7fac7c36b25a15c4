package deploy

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/config"
	"github.com/kubewake/kubewake/internal/daemon/telemetry"
	"github.com/kubewake/kubewake/internal/testenv"
)

const (
	alertsFile    = chart + "/files/alerts.yaml"
	alertTests    = "test/deploy/testdata/alerts_test.yaml"
	dashboardFile = "deploy/grafana/kubewake.json"
)

// promtool is the one program here that cannot be built from a Go module at a fair cost.
func promtool(t *testing.T, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is not installed; it comes with Prometheus")
	}
	testenv.Must(t, err)
	output(t, exec.CommandContext(t.Context(), path, args...))
}

func texts(list gjson.Result) []string {
	var all []string
	for _, item := range list.Array() {
		all = append(all, item.String())
	}
	return all
}

func alertField(t *testing.T, field string) []string {
	t.Helper()
	return texts(parseYAML(t, read(t, alertsFile)).Get("groups.#.rules.#." + field + "|@flatten"))
}

func panelQueries(t *testing.T) []string {
	t.Helper()
	return texts(gjson.Get(read(t, dashboardFile), "panels.#.targets.#.expr|@flatten"))
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	promtool(t, "test", "rules", inCheckout(t, alertTests))
}

func TestEachAlertHasATestAndInstructions(t *testing.T) {
	t.Parallel()
	fired := texts(parseYAML(t, read(t, alertTests)).Get("tests.#.alert_rule_test.#(exp_alerts)#.alertname|@flatten"))
	var documented []string
	for _, heading := range regexp.MustCompile(`(?m)^### (Kubewake\w+)$`).FindAllStringSubmatch(read(t, "docs/operations.md"), -1) {
		documented = append(documented, heading[1])
	}
	alerts := alertField(t, "alert")
	if diff := cmp.Diff(alerts, slices.Compact(fired)); diff != "" {
		t.Errorf("alerts that %s sees fire (-rules +tests):\n%s", alertTests, diff)
	}
	if diff := cmp.Diff(alerts, documented); diff != "" || len(alerts) == 0 {
		t.Errorf("alerts in docs/operations.md (-rules +docs):\n%s", diff)
	}
}

func TestTheChartsRulesAreTheFilesForOneRelease(t *testing.T) {
	t.Parallel()
	objects := render(t, external, "{prometheusRule: {enabled: true}, fullnameOverride: events}")
	job := objects.only(t, "Service").Get("metadata.name").Str
	want := strings.ReplaceAll(read(t, alertsFile), `job=~"kubewake.*"`, fmt.Sprintf(`job=%q, namespace="kubewake"`, job))
	spec := objects.only(t, "PrometheusRule").Get("spec")
	if diff := cmp.Diff(parseYAML(t, want).Value(), spec.Value()); diff != "" {
		t.Errorf("(-file +chart):\n%s", diff)
	}
	for _, query := range texts(spec.Get("groups.#.rules.#.expr|@flatten")) {
		for _, use := range metricUse.FindAllString(query, -1) {
			if !strings.Contains(use, `job="events", namespace="kubewake"`) {
				t.Errorf("%s would also match other releases", use)
			}
		}
	}
	promtool(t, "check", "rules", testenv.WriteFile(t, "rules.yaml", spec.Raw))
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	t.Parallel()
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range panelQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(query))
	}
	promtool(t, "check", "rules", testenv.WriteFile(t, "rules.yaml", rules))
}

var (
	metricUse = regexp.MustCompile(`\b((?:kubewake|process|go)_\w+|up)\b(\{[^}]*\})?`)
	matcher   = regexp.MustCompile(`(\w+)=(~?)"([^"]*)"`)
)

func TestEveryMetricInUseExists(t *testing.T) {
	t.Parallel()
	page := scrapeEveryMetric(t) + scrapeRoutes(t) + "\nup 1"
	queries := slices.Concat(alertField(t, "expr"), panelQueries(t), texts(gjson.Get(read(t, dashboardFile), `templating.list.#(type=="query")#.query`)))
	for _, query := range queries {
		uses := metricUse.FindAllStringSubmatch(query, -1)
		if len(uses) == 0 {
			t.Errorf("no metric in %s", query)
		}
		for _, use := range uses {
			series := strings.Join(regexp.MustCompile(`(?m)^`+use[1]+`[{ ].*`).FindAllString(page, -1), "\n")
			if series == "" {
				t.Errorf("%s is not a metric: %s", use[1], query)
			}
			for _, m := range matcher.FindAllStringSubmatch(use[2], -1) {
				label, want := m[1], m[0]
				if m[2] == "~" {
					want = label + "="
				}
				// Prometheus adds these two.
				if label != "job" && label != "namespace" && !strings.Contains(series, want) {
					t.Errorf("no series of %s has %s: %s", use[1], want, query)
				}
			}
		}
	}
}

// scrapeEveryMetric returns /metrics after one of everything has happened.
func scrapeEveryMetric(t *testing.T) string {
	t.Helper()
	metrics := telemetry.NewMetrics(func() telemetry.Status {
		return telemetry.Status{Feeds: []telemetry.FeedStatus{{Source: "pods", State: event.StateWatching}}}
	})
	metrics.Event("pods", event.TypeAdded)
	metrics.Resync("pods", event.ReasonExpired, true)
	metrics.Check("pods", "differed")
	metrics.Commit(1, 1, time.Millisecond)
	metrics.FilterError("pods")
	metrics.Reload(true)
	metrics.Claim()
	server, err := telemetry.Listen(config.HTTP{Listen: "127.0.0.1:0"}, metrics)
	testenv.Must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- server.Serve(ctx) }()
	_, page := testenv.Get("http://" + server.Addr() + "/metrics")
	stop()
	testenv.Must(t, <-served)
	return page
}
