package gate

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// stateUnavailable labels a claim that the store did not answer.
const stateUnavailable store.State = "unavailable"

type metrics struct {
	requests, calls, refusals, claims, outcomes *prometheus.CounterVec
	inFlight, inFlightLimit                     *prometheus.GaugeVec
	gatewayTime, upstreamTime                   *prometheus.HistogramVec
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"endpoint"}, labels...))
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"endpoint"})
	}
	return metrics{
		requests:      counter("mcpgate_requests_total", "Requests, by JSON-RPC method.", "method"),
		calls:         counter("mcpgate_tool_calls_total", "Tool calls, by how they ended.", "tool", "protocol", "outcome"),
		refusals:      counter("mcpgate_refusals_total", "Requests that the gateway refused, by the error's name.", "reason"),
		claims:        counter("mcpgate_idempotency_claims_total", "Attempts to claim an idempotency key, by what was found.", "state"),
		outcomes:      counter("mcpgate_idempotency_outcomes_total", "Claimed keys, by how their attempt ended.", "outcome"),
		inFlight:      gauge("mcpgate_calls_in_flight", "Tool calls under way."),
		inFlightLimit: gauge("mcpgate_calls_in_flight_limit", "How many tool calls can be under way."),
		gatewayTime: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpgate_gateway_duration_seconds", Help: "A tool call's time in the gateway, including identify and Redis but not the upstream.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
		}, []string{"endpoint"}),
		upstreamTime: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpgate_upstream_duration_seconds", Help: "Time from sending a call until its whole response is back.",
			Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120, 600},
		}, []string{"endpoint", "tool"}),
	}
}

// declare starts the series of rare events at zero, because Prometheus sees no
// increase in a series that first appears at 1.
func (m metrics) declare(endpoints []*Endpoint) {
	m.inFlightLimit.Reset() // an endpoint that is gone has no limit
	for _, e := range endpoints {
		m.inFlightLimit.WithLabelValues(e.Name).Set(float64(e.Limits.InFlight))
		for _, state := range []store.State{store.StateClaimed, store.StateInProgress, store.StateDone, store.StateUnknown, store.StateConflict, store.StateFull, stateUnavailable} {
			m.claims.WithLabelValues(e.Name, string(state))
		}
		for _, outcome := range []store.Outcome{store.OutcomeDone, store.OutcomeRefused, store.OutcomeUnknown} {
			m.outcomes.WithLabelValues(e.Name, string(outcome))
		}
		for _, kind := range []mcpcore.Kind{mcpcore.Shed, mcpcore.RateLimited, mcpcore.Unauthorized, mcpcore.StateUnavailable, mcpcore.IdempotencyUnavailable, mcpcore.UpstreamUnavailable} {
			m.refusals.WithLabelValues(e.Name, kind.Name)
		}
	}
}

func (c *call) countClaim(state store.State) {
	c.gate.metrics.claims.WithLabelValues(c.endpoint.Name, string(state)).Inc()
}

func (c *call) countOutcome(outcome store.Outcome) {
	c.gate.metrics.outcomes.WithLabelValues(c.endpoint.Name, string(outcome)).Inc()
}

func (c *call) countRequest() {
	m, r, endpoint := &c.gate.metrics, &c.record, c.endpoint.Name
	m.requests.WithLabelValues(endpoint, r.method).Inc()
	if r.outcome == outcomeRefused {
		m.refusals.WithLabelValues(endpoint, r.reason).Inc()
	}
	if r.method != mcpcore.MethodCallTool {
		return
	}
	upstream := r.returned.Sub(r.sent)
	outcome := string(r.outcome)
	if r.reason == reasonToolError { // servers also use isError for a caller's mistake, which must page nobody
		outcome = reasonToolError
	}
	m.calls.WithLabelValues(endpoint, r.tool, string(c.replier.Version), outcome).Inc()
	m.gatewayTime.WithLabelValues(endpoint).Observe((r.ended.Sub(c.arrived) - upstream).Seconds())
	if !r.sent.IsZero() {
		m.upstreamTime.WithLabelValues(endpoint, r.tool).Observe(upstream.Seconds())
	}
}
