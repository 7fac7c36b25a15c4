package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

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
