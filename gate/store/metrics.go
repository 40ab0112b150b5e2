package store

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// An operation is one kind of request to Redis, as the metrics label it.
type operation string

const (
	opPing     operation = "ping"
	opLimit    operation = "limit"
	opClaim    operation = "claim"
	opSettle   operation = "settle"
	opKeyless  operation = "keyless"
	opApproval operation = "approval"
	opSession  operation = "session"
	opInUse    operation = "roster"
)

type metrics struct {
	duration       map[operation]prometheus.Observer
	errors         map[operation]prometheus.Counter
	sessions       *prometheus.CounterVec
	resultsDropped prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, s *Store) metrics {
	factory := promauto.With(registerer)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mcpgate_redis_up", Help: "1 while Redis is answering.",
	}, func() float64 {
		if s.Up() {
			return 1
		}
		return 0
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mcpgate_redis_backlog", Help: "Outcomes of writes that wait to be recorded.",
	}, func() float64 { return float64(s.backlog.len()) })
	duration := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_redis_duration_seconds", Help: "Time of the Redis operations that were tried.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5},
	}, []string{"operation"})
	errors := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_redis_errors_total", Help: "Redis operations that failed, or were not tried during an outage.",
	}, []string{"operation"})

	m := metrics{
		duration: map[operation]prometheus.Observer{},
		errors:   map[operation]prometheus.Counter{},
		sessions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_sessions_total", Help: "Sessions started, resumed without a key, looked for and missing, and ended by the client.",
		}, []string{"endpoint", "event"}),
		resultsDropped: factory.NewCounter(prometheus.CounterOpts{
			Name: "mcpgate_redis_results_dropped_total", Help: "Results of writes that were dropped, or not stored, because the store was near its memory limit.",
		}),
	}
	for _, op := range []operation{opPing, opLimit, opClaim, opSettle, opKeyless, opApproval, opSession, opInUse} {
		m.duration[op] = duration.WithLabelValues(string(op))
		m.errors[op] = errors.WithLabelValues(string(op))
	}
	return m
}
