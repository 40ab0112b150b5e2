//go:build module

// Command faulty is a module whose gate dereferences nil: on Envoy's worker for a
// tool call, and in a goroutine for a request that ends a session.
package main

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"mcpgate/envoy/module"
	"mcpgate/envoy/module/abi"
	"mcpgate/gate"
)

func init() {
	abi.Start = func() *module.Adapter {
		g := gate.New(gate.Options{Log: slog.Default()})
		g.Serve(&gate.Endpoint{Path: "/mcp", Sessions: true}) // It has no authenticator, and no store.
		return module.NewAdapter(g, prometheus.NewCounter(prometheus.CounterOpts{Name: "failures"}))
	}
}

func main() {}
