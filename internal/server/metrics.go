package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var (
	buildInfo = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_build_info", Help: "Always 1. Its labels name the build.",
	}, []string{"version", "go_version"})
	configInfo = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_config_info", Help: "Always 1. Its label is a digest of the config and catalogs in service.",
	}, []string{"version"})
	configState = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "mcpgate_config_state", Help: "1 for the state of the files on disk: applied, invalid or needs_restart.",
	}, []string{"state"})
	reloads = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "mcpgate_config_reloads_total", Help: "Changes of the files, by the state that they led to.",
	}, []string{"state"})
)
