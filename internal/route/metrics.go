package route

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(condition) float64
}

func counter(name, help string, value func(condition) uint64) metric {
	return metric{prometheus.NewDesc(name, help, []string{"route"}, nil), prometheus.CounterValue, func(c condition) float64 { return float64(value(c)) }}
}

func gauge(name, help string, value func(condition) float64) metric {
	return metric{prometheus.NewDesc(name, help, []string{"route"}, nil), prometheus.GaugeValue, value}
}

var metrics = []metric{
	counter("kubewake_route_sent_total", "Events delivered, or rows written.", func(c condition) uint64 { return c.sent }),
	counter("kubewake_route_throttled_total", "Events that a throttle or a debounce held back.", func(c condition) uint64 { return c.throttled }),
	counter("kubewake_route_set_aside_total", "Events set aside.", func(c condition) uint64 { return c.setAside }),
	counter("kubewake_route_failures_total", "Tries that failed.", func(c condition) uint64 { return c.failures }),
	counter("kubewake_route_expression_errors_total", "Events on which when or throttle.by failed to evaluate.", func(c condition) uint64 { return c.whenErrors }),
	counter("kubewake_route_behind_total", "Times that retention took messages before the route had read them.", func(c condition) uint64 { return c.behind }),
	gauge("kubewake_route_active", "1 if this replica holds the route's lock.", func(c condition) float64 { return float64(min(c.locks, 1)) }),
	gauge("kubewake_route_backlog", "Messages that the route has yet to look at.", func(c condition) float64 { return float64(c.backlog) }),
	gauge("kubewake_route_set_aside", "Events that are set aside now.", func(c condition) float64 { return float64(c.aside) }),
	gauge("kubewake_route_failing_seconds", "How long the route has been failing, or 0.", func(c condition) float64 {
		if c.failingSince().IsZero() {
			return 0
		}
		return time.Since(c.failingSince()).Seconds()
	}),
}

// collector gives series only for the routes that run now.
type collector struct{ service *Service }

// Describe implements [prometheus.Collector].
func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range metrics {
		out <- m.desc
	}
}

// Collect implements [prometheus.Collector].
func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, r := range c.service.running() {
		now := r.health.snapshot()
		for _, m := range metrics {
			out <- prometheus.MustNewConstMetric(m.desc, m.kind, m.value(now), r.route.Name)
		}
	}
}
