package source

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/mcpcore"
)

// Metrics count the lists that MCP sources fetch.
type Metrics struct{ lists, changes *prometheus.CounterVec }

// NewMetrics registers the metrics, unless registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	return &Metrics{promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_source_lists_total", Help: "Lists fetched from MCP servers, by whether that succeeded.",
	}, []string{"endpoint", "source", "result"}), promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_source_tool_changes_total", Help: "Lists in which an MCP server had added, changed or removed a tool.",
	}, []string{"endpoint", "source"})}
}

// ListMetrics are those of one source.
type ListMetrics struct{ ok, failed, changes prometheus.Counter }

// Source returns the metrics of one source, which start at zero.
func (m *Metrics) Source(endpoint, source string) ListMetrics {
	return ListMetrics{m.lists.WithLabelValues(endpoint, source, "ok"), m.lists.WithLabelValues(endpoint, source, "failed"), m.changes.WithLabelValues(endpoint, source)}
}

func (m ListMetrics) countList(err *mcpcore.Error) {
	if err != nil {
		m.failed.Inc()
	} else {
		m.ok.Inc()
	}
}
