package telemetry

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kubewake/kubewake/event"
	"github.com/kubewake/kubewake/internal/daemon/version"
)

// Metrics counts what the bridge does. Its methods are safe for concurrent use.
// Labels name sources, never namespaces, so the number of feeds does not change the number of series.
type Metrics struct {
	status   func() Status
	registry *prometheus.Registry

	events, resyncs, gaps, checks, filterErrors, reloads *prometheus.CounterVec
	commitSeconds, commitMessages, commitBytes           prometheus.Histogram
	reloadOK, build                                      prometheus.Gauge
	claims                                               prometheus.Counter
}

// NewMetrics returns metrics that call status for each scrape and each readiness check.
func NewMetrics(status func() Status) *Metrics {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return with.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	m := &Metrics{
		status:       status,
		registry:     registry,
		events:       counter("kubewake_events_total", "Messages published.", "source", "type"),
		resyncs:      counter("kubewake_resyncs_total", "Resyncs finished.", "source", "reason"),
		gaps:         counter("kubewake_gaps_total", "Resyncs after which single changes may be missing.", "source"),
		checks:       counter("kubewake_checks_total", "Self-checks of feeds against a list of the cluster.", "source", "result"),
		filterErrors: counter("kubewake_filter_errors_total", "Objects kept because their filter failed to evaluate.", "source"),
		reloads:      counter("kubewake_config_reloads_total", "Config reloads.", "result"),
		claims:       counter("kubewake_claims_total", "Times this replica claimed the stream.").WithLabelValues(),
		commitSeconds: histogram("kubewake_commit_duration_seconds", "Time from sending a commit to its acknowledgement.",
			[]float64{.00025, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30}),
		commitMessages: histogram("kubewake_commit_messages", "Messages in a commit.", prometheus.ExponentialBuckets(1, 4, 6)),
		commitBytes:    histogram("kubewake_commit_bytes", "Bytes in a commit.", prometheus.ExponentialBuckets(1024, 4, 8)),
		reloadOK: with.NewGauge(prometheus.GaugeOpts{
			Name: "kubewake_config_last_reload_successful", Help: "0 if the last reload was rejected and an older config runs on.",
		}),
	}
	m.reloadOK.Set(1)
	m.reloads.WithLabelValues(reloadApplied)
	m.reloads.WithLabelValues(reloadRejected)
	m.build = with.NewGauge(prometheus.GaugeOpts{
		Name: "kubewake_build_info", Help: "Always 1.",
		ConstLabels: prometheus.Labels{"version": version.Version(), "commit": version.Commit()},
	})
	m.build.Set(1)
	registry.MustRegister(statusCollector(status),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// The values of the result label.
const (
	reloadApplied  = "success"
	reloadRejected = "failure"
)

// Event counts a published message.
func (m *Metrics) Event(source string, t event.Type) {
	m.events.WithLabelValues(source, strings.TrimPrefix(string(t), "io.kubewake.")).Inc()
	if t == event.TypeCheckpoint {
		// increase() misses a series that is born at 1, and every running feed writes checkpoints.
		m.gaps.WithLabelValues(source)
		m.filterErrors.WithLabelValues(source)
	}
}

// Resync counts a finished resync. One that starts, changes or ends a feed is no gap to act on.
func (m *Metrics) Resync(source string, r event.Reason, gap bool) {
	m.resyncs.WithLabelValues(source, string(r)).Inc()
	gaps := m.gaps.WithLabelValues(source)
	if gap && r != event.ReasonInitial && r != event.ReasonConfig && r != event.ReasonClosed {
		gaps.Inc()
	}
}

// Check counts a self-check.
func (m *Metrics) Check(source, result string) { m.checks.WithLabelValues(source, result).Inc() }

// Commit records an acknowledged commit.
func (m *Metrics) Commit(messages, bytes int, took time.Duration) {
	m.commitSeconds.Observe(took.Seconds())
	m.commitMessages.Observe(float64(messages))
	m.commitBytes.Observe(float64(bytes))
}

// FilterError counts an object on which a source's filter failed.
func (m *Metrics) FilterError(source string) { m.filterErrors.WithLabelValues(source).Inc() }

// Reload records whether a changed config was applied.
func (m *Metrics) Reload(ok bool) {
	result := reloadRejected
	if ok {
		result = reloadApplied
	}
	m.reloads.WithLabelValues(result).Inc()
	m.reloadOK.Set(oneIf(ok))
}

// Claim counts a claim of the stream.
func (m *Metrics) Claim() { m.claims.Inc() }

// Register adds the metrics of something that runs in the same process, such as the routes.
func (m *Metrics) Register(c prometheus.Collector) { m.registry.MustRegister(c) }

// NewReaderMetrics is [NewMetrics] for a process that never writes. It leaves out the
// bridge's series, whose zeros would look like a bridge that has stopped.
func NewReaderMetrics(notReady func() error) *Metrics {
	m := NewMetrics(func() Status { return Status{NotReady: notReady()} })
	m.registry = prometheus.NewRegistry()
	m.registry.MustRegister(m.build, m.reloads, m.reloadOK, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}
