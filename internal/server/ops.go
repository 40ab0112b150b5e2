package server

import (
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Ops serves what operators watch. It must not be reachable by clients.
func (p *Processor) Ops() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", p.readyz)
	if p.options.Profiling {
		// Not pprof's cmdline, which could show the Redis password.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

// readyz stays 200 without Redis. Every replica loses it at once, and taking
// them all out of service would stop the reads that still work.
func (p *Processor) readyz(w http.ResponseWriter, _ *http.Request) {
	switch {
	case !p.ready.Load():
		http.Error(w, "not ready: starting or draining", http.StatusServiceUnavailable)
	case !p.store.Up():
		fmt.Fprintln(w, "degraded: Redis is not answering, so only calls that need no stored state work")
	default:
		fmt.Fprintln(w, "ok")
	}
}
