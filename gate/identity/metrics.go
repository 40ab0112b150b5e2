package identity

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Metrics are shared by the authenticators of all endpoints.
type Metrics struct {
	checks, lookups *prometheus.CounterVec
	duration        *prometheus.HistogramVec
}

// NewMetrics registers the metrics, unless registerer is nil.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	return &Metrics{
		checks: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_identify_total", Help: "Credentials that were checked afresh, by the result.",
		}, []string{"endpoint", "result"}),
		lookups: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_identify_cache_total", Help: "Lookups in the cache of checked keys and tokens.",
		}, []string{"endpoint", "result"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpgate_identify_duration_seconds", Help: "Time to check a credential afresh.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
		}, []string{"endpoint"}),
	}
}

// EndpointMetrics are one endpoint's series.
type EndpointMetrics struct {
	accepted, refused, failed, throttled prometheus.Counter
	hits, misses                         prometheus.Counter
	duration                             prometheus.Observer
}

// Endpoint returns the series of the named endpoint.
func (m *Metrics) Endpoint(name string) EndpointMetrics {
	return EndpointMetrics{
		accepted:  m.checks.WithLabelValues(name, "accepted"),
		refused:   m.checks.WithLabelValues(name, "refused"),
		failed:    m.checks.WithLabelValues(name, "failed"),
		throttled: m.checks.WithLabelValues(name, "guarded"),
		hits:      m.lookups.WithLabelValues(name, "hit"),
		misses:    m.lookups.WithLabelValues(name, "miss"),
		duration:  m.duration.WithLabelValues(name),
	}
}
