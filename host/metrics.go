package host

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/host/fault"
	"mcpgate/host/tenant"
)

// metrics have no label whose value a tenant chooses.
type metrics struct {
	calls                          *prometheus.CounterVec
	duration                       *prometheus.HistogramVec
	storageFailures                prometheus.Counter
	shedForCapacity, shedForRunner prometheus.Counter
}

func newMetrics(registerer prometheus.Registerer, tenants *tenant.Service) metrics {
	factory := promauto.With(registerer)
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "mcpgate_host_tenants", Help: "Tenants in the host's database."}, readGauge(tenants.Count, 1))
	shed := factory.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_host_calls_shed_total", Help: "Calls that failed because the replica was full, or its runner did not answer.",
	}, []string{"cause"})
	return metrics{
		shedForCapacity: shed.WithLabelValues("capacity"),
		shedForRunner:   shed.WithLabelValues("runner"),
		calls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_host_calls_total", Help: "Calls at the host, by built-in tool, kind of published tool, and error code.",
		}, []string{"tool", "kind", "code"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mcpgate_host_call_duration_seconds", Help: "Time of a call inside the host.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 20, 60},
		}, []string{"tool", "kind"}),
		storageFailures: factory.NewCounter(prometheus.CounterOpts{
			Name: "mcpgate_host_storage_failures_total", Help: "Requests and chores that the host's database failed.",
		}),
	}
}

// readGauge returns a gauge that is read from the database, in a unit, and is NaN while that fails.
func readGauge[T ~int64](read func(context.Context) (T, error), unit T) func() float64 {
	return func() float64 {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		value, err := read(ctx)
		if err != nil {
			return math.NaN()
		}
		return float64(value) / float64(unit)
	}
}

func reportDelay(registerer prometheus.Registerer, of string, delay func(context.Context) (time.Duration, error)) {
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "mcpgate_host_background_delay_seconds", Help: "How long the oldest job or firing that is due has waited.", ConstLabels: prometheus.Labels{"of": of},
	}, readGauge(delay, time.Second))
}

func (m metrics) countCall(tool, kind, code string, took time.Duration) {
	m.calls.WithLabelValues(tool, kind, code).Inc()
	m.duration.WithLabelValues(tool, kind).Observe(took.Seconds())
}

func (m metrics) countURLCall(kind string, err error, took time.Duration) {
	code := "ok"
	if err != nil {
		failure := fault.From(err)
		code = string(failure.Code)
		m.countShed(failure)
	}
	m.countCall("url", kind, code, took)
}

// countShed counts a failure that no tenant can prevent.
func (m metrics) countShed(failure *fault.Error) {
	ofHost := func(f fault.Field) bool { return f.Name == "scope" && string(f.Value) == `"host"` }
	switch {
	case failure.Code == fault.ExecUnavailable:
		m.shedForRunner.Inc()
	case failure.Code == fault.ConcurrencyExceeded && slices.ContainsFunc(failure.Fields, ofHost):
		m.shedForCapacity.Inc()
	}
}
