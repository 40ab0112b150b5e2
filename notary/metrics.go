package notary

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/notary/record"
)

var (
	checksDone = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_notary_checks_total", Help: "Checks, by verdict and reason code. One that judged nothing has the verdict none.",
	}, []string{"verdict", "reason", "cached"})
	checkDuration = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_notary_check_duration_seconds", Help: "Time of a check, fetching included.",
		Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 170},
	}, []string{"cached"})
	// These have a label so that a process with no notary shows none of them.
	slotsInUse = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_notary_slots_in_use", Help: "Runs and downloads under way.",
	}, []string{"kind"})
	slotsInAll = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_notary_slots", Help: "How many runs and downloads can be under way.",
	}, []string{"kind"})
)

// declareFaults starts the series of the notary's own faults at zero.
// Prometheus sees no increase in one that is born at 1.
func declareFaults() {
	checksDone.WithLabelValues("none", "notary_failed", "false")
	checksDone.WithLabelValues("none", "runner_busy", "false")
	checksDone.WithLabelValues(string(record.ManualReview), "trace_unavailable", "false")
	checksDone.WithLabelValues(string(record.ManualReview), "run_incomplete", "false")
}

func countCheck(result Result, err error, took time.Duration) {
	verdict, reason, cached := "none", result.ReasonCode, strconv.FormatBool(result.Cached)
	if err != nil {
		reason = "notary_failed"
	} else if result.Checked {
		verdict = string(result.Verdict)
	}
	checksDone.WithLabelValues(verdict, reason, cached).Inc()
	checkDuration.WithLabelValues(cached).Observe(took.Seconds())
}
