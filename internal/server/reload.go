package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"mcpgate/internal/server/config"
)

// The states that the config files on disk can be in, as the metrics label them.
const (
	stateApplied      = "applied"
	stateInvalid      = "invalid"
	stateNeedsRestart = "needs_restart"
)

// startReloading applies the initial config, and then each change to its files until stop is called.
func (s *server) startReloading(ctx context.Context) (stop context.CancelFunc) {
	metrics := newConfigMetrics(s.registry)
	s.apply(ctx, s.options.Config, metrics)
	metrics.setState(stateApplied)

	ctx, stop = context.WithCancel(ctx)
	go s.reloadOnChange(ctx, metrics)
	return stop
}

// apply puts cfg in service. Calls in flight finish under the config that they began with.
func (s *server) apply(ctx context.Context, cfg *config.Config, metrics configMetrics) {
	s.gate.Serve(s.newEndpoints(ctx, cfg)...)
	metrics.info.Reset()
	metrics.info.WithLabelValues(cfg.Version).Set(1)
}

// reloadOnChange applies each change completely or not at all, because part of
// a change could send a new upstream's secret to the old upstream.
func (s *server) reloadOnChange(ctx context.Context, metrics configMetrics) {
	log, initial := s.options.Log, s.options.Config
	inService := initial.Version
	for next, err := range initial.Changes(ctx, time.Second) {
		if err != nil {
			metrics.recordReload(stateInvalid)
			log.Error("the changed config has mistakes, so the last good one stays in service", "version", inService, "error", err)
			continue
		}
		if err := next.CheckReload(initial); err != nil {
			metrics.recordReload(stateNeedsRestart)
			log.Error("the changed config needs Envoy and mcpgate restarted; until then the last good one stays in service", "version", inService, "error", err)
			continue
		}
		s.apply(ctx, next, metrics)
		inService = next.Version
		metrics.recordReload(stateApplied)
		log.Info("config reloaded", "version", inService)
	}
}

type configMetrics struct {
	info, state *prometheus.GaugeVec
	reloads     *prometheus.CounterVec
}

func newConfigMetrics(registerer prometheus.Registerer) configMetrics {
	factory := promauto.With(registerer)
	return configMetrics{
		info: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcpgate_config_info", Help: "Always 1. Its label is a digest of the config and catalogs in service.",
		}, []string{"version"}),
		state: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mcpgate_config_state", Help: "1 for the state of the files on disk: applied, invalid or needs_restart.",
		}, []string{"state"}),
		reloads: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "mcpgate_config_reloads_total", Help: "Changes of the files, by the state that they led to.",
		}, []string{"state"}),
	}
}

func (m configMetrics) recordReload(state string) {
	m.reloads.WithLabelValues(state).Inc()
	m.setState(state)
}

func (m configMetrics) setState(current string) {
	for _, state := range []string{stateApplied, stateInvalid, stateNeedsRestart} {
		m.reloads.WithLabelValues(state) // Exports the counter at 0, so that rate() sees its first increase.
		if state == current {
			m.state.WithLabelValues(state).Set(1)
		} else {
			m.state.WithLabelValues(state).Set(0)
		}
	}
}
