package gate

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

var (
	requests = counter("mcpgate_requests_total", "Requests, by JSON-RPC method.", "method")
	calls    = counter("mcpgate_tool_calls_total", "Tool calls, by how they ended.", "tool", "protocol", "outcome")
	refusals = counter("mcpgate_refusals_total", "Requests that the gateway refused, by the error's name.", "reason")
	claims   = counter("mcpgate_idempotency_claims_total", "Tries to claim an idempotency key, by what was found.", "state")
	settled  = counter("mcpgate_idempotency_outcomes_total", "Claimed keys, by how their try ended.", "outcome")

	inFlight = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_calls_in_flight", Help: "Tool calls under way.",
	}, []string{"endpoint"})
	inFlightLimit = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_calls_in_flight_limit", Help: "How many tool calls can be under way.",
	}, []string{"endpoint"})
	gatewayTime = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_gateway_duration_seconds", Help: "A tool call's time in the gateway, identify and Redis included, and the upstream not.",
		Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10},
	}, []string{"endpoint"})
	upstreamTime = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_upstream_duration_seconds", Help: "Time from handing a call to Envoy until its whole response is back.",
		Buckets: []float64{.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 120, 600},
	}, []string{"endpoint", "tool"})
)

// claimUnavailable is the state of a claim that Redis did not answer.
const claimUnavailable store.State = "unavailable"

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"endpoint"}, labels...))
}

// declareSeries starts the series of rare events at zero. Prometheus sees no
// increase in one that is born at 1.
func declareSeries(e *Endpoint) {
	endpoint := e.Name
	inFlightLimit.WithLabelValues(endpoint).Set(float64(e.Limits.InFlight))
	for _, state := range []store.State{store.Claimed, store.InProgress, store.Done, store.Unknown, store.Conflict, store.Full, claimUnavailable} {
		claims.WithLabelValues(endpoint, string(state))
	}
	for _, outcome := range []store.Outcome{store.Succeeded, store.Refused, store.Lost} {
		settled.WithLabelValues(endpoint, string(outcome))
	}
	for _, kind := range []mcpcore.Kind{mcpcore.Shed, mcpcore.RateLimited, mcpcore.Unauthorized, mcpcore.StateUnavailable, mcpcore.IdempotencyUnavailable, mcpcore.UpstreamUnavailable} {
		refusals.WithLabelValues(endpoint, kind.Name)
	}
}

func (x *Exchange) count() {
	r, endpoint := &x.report, x.endpoint.Name
	requests.WithLabelValues(endpoint, r.method).Inc()
	if r.outcome == outcomeRefused {
		refusals.WithLabelValues(endpoint, r.reason).Inc()
	}
	if r.method != mcpcore.MethodCallTool {
		return
	}
	upstream := r.returned.Sub(r.sent)
	calls.WithLabelValues(endpoint, x.toolName(), string(x.replier.Version), string(r.outcome)).Inc()
	gatewayTime.WithLabelValues(endpoint).Observe((r.ended.Sub(x.arrived) - upstream).Seconds())
	if !r.sent.IsZero() {
		upstreamTime.WithLabelValues(endpoint, x.toolName()).Observe(upstream.Seconds())
	}
}
