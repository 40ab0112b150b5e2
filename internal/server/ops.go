package server

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"mcpgate/envoy"
)

// opsHandler serves metrics, health checks and the config. It has no authentication, so clients must not be able to reach it.
func (s *server) opsHandler(envoyAdmin string) http.Handler {
	metrics := promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{})

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.InstrumentMetricHandler(s.registry, metrics))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { s.readyz(w, r, envoyAdmin) })
	mux.HandleFunc("GET /config", s.showConfig)
	if envoyAdmin != "" {
		mux.HandleFunc("GET /metrics/envoy", envoy.NewAdmin(envoyAdmin).ServeMetrics)
	}
	if s.options.Profiling {
		// pprof.Cmdline is left out because the command line may hold the Redis password.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

// readyz stays 200 while Redis is down. All replicas lose Redis together, and
// taking them all out of service would stop the reads that still work.
func (s *server) readyz(w http.ResponseWriter, r *http.Request, envoyAdmin string) {
	var refusing error
	if envoyAdmin != "" {
		ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
		defer cancel()
		refusing = envoy.NewAdmin(envoyAdmin).CheckAccepting(ctx)
	}
	switch {
	case !s.ready.Load():
		http.Error(w, "not ready: starting or draining", http.StatusServiceUnavailable)
	case refusing != nil:
		http.Error(w, "not ready: "+refusing.Error(), http.StatusServiceUnavailable)
	case !s.store.Up():
		fmt.Fprintln(w, "degraded: Redis is not answering, so only calls that need no stored state work")
	default:
		fmt.Fprintln(w, "ok")
	}
}
