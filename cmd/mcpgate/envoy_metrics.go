package main

import (
	"net/http"

	"mcpgate/envoy"
)

// withEnvoyMetrics adds /metrics/envoy to the operations listener, if Envoy's
// admin socket is known.
func withEnvoyMetrics(ops http.Handler, adminSocket string) http.Handler {
	if adminSocket == "" {
		return ops
	}
	mux := http.NewServeMux()
	mux.Handle("/", ops)
	mux.HandleFunc("GET /metrics/envoy", envoy.NewAdmin(adminSocket).ServeMetrics)
	return mux
}
