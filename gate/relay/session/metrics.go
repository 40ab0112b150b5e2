package session

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Why a session ended, as the metric's label.
const (
	reasonIdle    = "idle"
	reasonEvicted = "evicted"
	reasonLost    = "lost"
)

// Metrics count the sessions of all sources.
type Metrics struct {
	open  *prometheus.GaugeVec
	ended *prometheus.CounterVec
}

// NewMetrics registers the metrics.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	return &Metrics{
		open: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcpgate_source_sessions",
			Help: "Open sessions or processes of an MCP source.",
		}, []string{"endpoint", "source"}),
		ended: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_source_sessions_ended_total",
			Help: "Sessions or processes of an MCP source that ended, by reason.",
		}, []string{"endpoint", "source", "reason"}),
	}
}

// SourceMetrics are the metrics of one source.
type SourceMetrics struct {
	open  prometheus.Gauge
	ended map[string]prometheus.Counter
}

// Source returns a source's metrics. An old and a new pool may share them during a reload.
func (m *Metrics) Source(endpoint, source string) SourceMetrics {
	s := SourceMetrics{open: m.open.WithLabelValues(endpoint, source), ended: map[string]prometheus.Counter{}}
	for _, reason := range []string{reasonIdle, reasonEvicted, reasonLost} {
		s.ended[reason] = m.ended.WithLabelValues(endpoint, source, reason)
	}
	return s
}
