package identity

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	questions = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_identify_total", Help: "Credentials that were checked afresh, by the result.",
	}, []string{"endpoint", "result"})
	lookups = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_identify_cache_total", Help: "Looks for a recent answer of the identify route.",
	}, []string{"endpoint", "result"})
	questionTime = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "mcpgate_identify_duration_seconds", Help: "Time to check a credential afresh.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
	}, []string{"endpoint"})
)

// meters are one endpoint's series.
type meters struct {
	accepted, refused, failed, guarded, hits, misses prometheus.Counter
	duration                                         prometheus.Observer
}

func newMeters(endpoint string) meters {
	question := func(result string) prometheus.Counter { return questions.WithLabelValues(endpoint, result) }
	return meters{
		accepted: question("accepted"), refused: question("refused"), failed: question("failed"), guarded: question("guarded"),
		hits: lookups.WithLabelValues(endpoint, "hit"), misses: lookups.WithLabelValues(endpoint, "miss"),
		duration: questionTime.WithLabelValues(endpoint),
	}
}
