package server

import (
	"context"
	"time"

	"mcpgate/internal/server/config"
)

// The states of the files on disk.
const (
	applied      = "applied"
	invalid      = "invalid"
	needsRestart = "needs_restart"
)

// apply puts cfg in service. Calls under way finish under the config that they began with.
func (p *Processor) apply(cfg *config.Config) {
	p.gate.Serve(p.newEndpoints(cfg)...)
	configInfo.Reset()
	configInfo.WithLabelValues(cfg.Version).Set(1)
}

// follow reloads the config as its files change. A change is taken whole or
// not at all: half of one could send a new upstream's secret to the old.
func (p *Processor) follow(ctx context.Context) {
	first := p.options.Config
	inService := first.Version
	for next, err := range first.Changes(ctx, time.Second) {
		state := invalid
		if err == nil {
			if err = next.FitsEnvoyOf(first); err != nil {
				state = needsRestart
			} else {
				state, inService = applied, next.Version
				p.apply(next)
			}
		}
		reloads.WithLabelValues(state).Inc()
		showState(state)

		switch log := p.options.Log.With("version", inService); state {
		case applied:
			log.Info("config reloaded")
		case invalid:
			log.Error("the changed config has mistakes, so the last good one stays in service", "error", err)
		case needsRestart:
			log.Error("the changed config needs Envoy and mcpgate restarted; until then the last good one stays in service", "error", err)
		}
	}
}

func showState(current string) {
	for _, state := range []string{applied, invalid, needsRestart} {
		reloads.WithLabelValues(state)
		if gauge := configState.WithLabelValues(state); state == current {
			gauge.Set(1)
		} else {
			gauge.Set(0)
		}
	}
}
