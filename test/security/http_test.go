package security

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/kubewake/kubewake/internal/testenv"
)

func TestHealthAndReadiness(t *testing.T) {
	t.Parallel()
	ns, broker, api := kube.Namespace(t), testenv.StartNATS(t), testenv.StartTCPProxy(t, kube.Addr)
	// The roles leave out the second namespace, so that its feed fails.
	grant(t, printedRoles(t, configMapsIn(ns), ns, ""), ns)
	api.Refuse()
	broker.Stop(t)
	b := testenv.StartBridge(t, testenv.BridgeOptions{
		Kubeconfig: kube.KubeconfigFor(t, api.Addr, kube.ServiceAccountToken(t, ns, "bridge")), NATS: broker.URL(), Config: configMapsIn(ns, "default"),
	})
	waitStatus(t, b, "/healthz", http.StatusOK)
	waitStatus(t, b, "/readyz", http.StatusServiceUnavailable)

	api.Heal()
	broker.Start(t)
	waitMetrics(t, b, `kubewake_feeds{source="configmaps",state="failing"} 1`, `kubewake_feeds{source="configmaps",state="watching"} 1`, "kubewake_ready 1")
	waitStatus(t, b, "/readyz", http.StatusOK)
	waitStatus(t, b, "/debug/pprof/", http.StatusNotFound)

	broker.Kill()
	waitStatus(t, b, "/readyz", http.StatusServiceUnavailable)
	waitStatus(t, b, "/healthz", http.StatusOK)
	waitMetrics(t, b, "kubewake_nats_connected 0")
	broker.Start(t)
	waitStatus(t, b, "/readyz", http.StatusOK)
}

func TestMetricsLogsAndProfiles(t *testing.T) {
	t.Parallel()
	ns, other := kube.Namespace(t), kube.Namespace(t)
	kube.PutConfigMap(t, other, "old", nil)
	// Endpoints bring a deprecation warning, and the embedded server has a log of its own.
	config := fmt.Sprintf("log: {format: json, level: debug}\nhttp: {pprof: true}\n"+
		"sources: [{resource: cm, namespaces: [%[1]s, %[2]s]}, {resource: endpoints, namespaces: [%[1]s]}]\n", ns, other)
	b := testenv.StartBridge(t, testenv.BridgeOptions{Kubeconfig: kube.Kubeconfig(t), Config: config})
	waitMetrics(t, b, `kubewake_feeds{source="configmaps",state="watching"} 2`)
	kube.PutConfigMap(t, ns, "a", nil)
	kube.PutConfigMap(t, ns, "b", nil)
	kube.DeleteConfigMap(t, ns, "a")
	waitMetrics(t, b,
		`kubewake_events_total{source="configmaps",type="object.snapshot"} 1`,
		`kubewake_events_total{source="configmaps",type="object.added"} 2`,
		`kubewake_events_total{source="configmaps",type="object.deleted"} 1`,
		`kubewake_resyncs_total{reason="initial",source="configmaps"} 2`,
		`kubewake_gaps_total{source="configmaps"} 0`,
		`kubewake_objects{source="configmaps"} 2`,
		"kubewake_leader 1", "kubewake_queue_bytes 0", "kubewake_queue_age_seconds 0")
	_, page := testenv.Get(b.HTTP + "/metrics")
	mustLack(t, page, ns, other, "kubewake_commit_duration_seconds_count 0\n", "kubewake_commit_bytes_sum 0\n")

	b.WriteConfig(t, config+"nonsense: true\n")
	waitMetrics(t, b, "kubewake_config_last_reload_successful 0")
	waitStatus(t, b, "/debug/pprof/heap", http.StatusOK)

	b.Stop(t)
	for line := range strings.Lines(b.Log()) {
		if !gjson.Valid(line) || !gjson.Get(line, "msg").Exists() {
			t.Errorf("not a JSON log line: %s", line)
		}
	}
	mustHave(t, b.Log(), `"component":"nats-server"`, `"feed":`)
}
