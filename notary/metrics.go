package notary

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/notary/record"
)

type metrics struct {
	checks            *prometheus.CounterVec
	duration          *prometheus.HistogramVec
	slots, slotsInUse *prometheus.GaugeVec
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	m := metrics{
		checks: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_notary_checks_total", Help: "Checks, by verdict and reason code. One that judged nothing has the verdict none.",
		}, []string{"verdict", "reason", "cached"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpgate_notary_check_duration_seconds", Help: "Time of a check, fetching included.",
			Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 170},
		}, []string{"cached"}),
		slots: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcpgate_notary_slots", Help: "How many runs and downloads can be under way.",
		}, []string{"kind"}),
		slotsInUse: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcpgate_notary_slots_in_use", Help: "Runs and downloads under way.",
		}, []string{"kind"}),
	}
	// The series for the notary's own failures start at zero, because Prometheus
	// sees no increase in a series whose first sample is 1.
	m.checks.WithLabelValues("none", "notary_failed", "false")
	m.checks.WithLabelValues("none", "runner_busy", "false")
	m.checks.WithLabelValues(string(record.ManualReview), "trace_unavailable", "false")
	m.checks.WithLabelValues(string(record.ManualReview), "run_incomplete", "false")
	return m
}

func (m metrics) countCheck(result Result, err error, took time.Duration) {
	if _, isMistake := errors.AsType[RequestError](err); isMistake {
		return
	}
	verdict, reason, cached := "none", result.ReasonCode, strconv.FormatBool(result.Cached)
	if err != nil {
		reason = "notary_failed"
	} else if result.Checked {
		verdict = string(result.Verdict)
	}
	m.checks.WithLabelValues(verdict, reason, cached).Inc()
	m.duration.WithLabelValues(cached).Observe(took.Seconds())
}

// OpsHandler serves /metrics and /livez for a signer that runs in a process of
// its own. It adds the Go and process collectors to registry.
func OpsHandler(registry *prometheus.Registry) http.Handler {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.InstrumentMetricHandler(registry, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	return mux
}
