package store

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	redisUp = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "mcpgate_redis_up", Help: "1 while Redis is answering.",
	})
	backlogSize = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "mcpgate_redis_backlog", Help: "Outcomes of writes that wait to be recorded.",
	})
	operationTime = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_redis_duration_seconds", Help: "Time of the Redis operations that were tried.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5},
	}, []string{"operation"})
	operationErrors = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_redis_errors_total", Help: "Redis operations that failed, or were not tried during an outage.",
	}, []string{"operation"})
	sessionEvents = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_sessions_total", Help: "Sessions started, resumed without a key, looked for and missing, and ended by the client.",
	}, []string{"endpoint", "event"})
)

// An operation is one kind of work for Redis, as the metrics show it.
type operation struct {
	duration prometheus.Observer
	errors   prometheus.Counter
}

func newOperation(name string) operation {
	return operation{operationTime.WithLabelValues(name), operationErrors.WithLabelValues(name)}
}

var (
	opPing    = newOperation("ping")
	opLimit   = newOperation("limit")
	opClaim   = newOperation("claim")
	opSettle  = newOperation("settle")
	opSession = newOperation("session")
	opRoster  = newOperation("roster")
)

func (s *Space) countSession(event string) { sessionEvents.WithLabelValues(s.endpoint, event).Inc() }

func (s *Store) showHealth() {
	backlogSize.Set(float64(s.backlog.len()))
	if s.Up() {
		redisUp.Set(1)
	} else {
		redisUp.Set(0)
	}
}
