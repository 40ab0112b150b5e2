// Package gate decides what happens to each request: it is answered here, or
// it passes every check and is rewritten for the upstream, whose response the
// gate then turns into the answer.
//
// The gate knows nothing of the proxy that asks it. call.go has the checks in order.
package gate

import (
	"strings"

	"golang.org/x/sync/semaphore"

	"mcpgate/extproc/identity"
	"mcpgate/extproc/store"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/catalog"
)

// An Endpoint is one MCP server: a catalog served at a path, over an upstream.
type Endpoint struct {
	Name, Path string
	Catalog    *catalog.Catalog
	Upstream   Upstream
	Store      *store.Space
	// Identifier is nil where no key is asked for.
	Identifier *identity.Identifier
	// SameAs is the endpoint whose Identifier this one borrows, if any. Its
	// callers' keys are not this upstream's to see.
	SameAs   *Endpoint
	Sessions bool
	// Origins are the hosts, beside loopback, whose web pages may call.
	Origins []string
	// Kenwea turns on what Kenwea's own clients expect beyond MCP.
	Kenwea bool
}

// An Upstream is what the gate must know to address a REST API. The proxy
// knows its host.
type Upstream struct {
	BasePath string
	// Headers go with every request.
	Headers mcpcore.Headers
	// ClientAddressHeader, if set, carries the caller's address.
	ClientAddressHeader string
}

// Limits protect the gateway and its upstreams, on every endpoint.
type Limits struct {
	// Rate is for each caller, across replicas.
	Rate catalog.Rate
	// InFlight and CallerInFlight cap the calls that this replica has under way
	// for each endpoint.
	InFlight, CallerInFlight int
}

// A Gate serves a set of endpoints.
type Gate struct {
	version   string
	endpoints map[string]*Endpoint // by path
	rate      *rateLimiter
	loads     map[*Endpoint]*load
	// Room, in bytes, for the large bodies at each stage.
	parsing, decoding *semaphore.Weighted
}

// New returns a gate that reports the given version of itself.
func New(version string, limits Limits, endpoints []*Endpoint) *Gate {
	g := &Gate{
		version:   version,
		endpoints: make(map[string]*Endpoint),
		rate:      newRateLimiter(limits.Rate),
		loads:     make(map[*Endpoint]*load),
		parsing:   semaphore.NewWeighted(largeBytesAtOnce),
		decoding:  semaphore.NewWeighted(largeBytesAtOnce),
	}
	for _, e := range endpoints {
		g.endpoints[e.Path], g.loads[e] = e, newLoad(limits)
	}
	return g
}

// route finds the endpoint that a path belongs to, or nil.
func (g *Gate) route(path string) (e *Endpoint, health bool) {
	if path != "/" {
		path = strings.TrimSuffix(path, "/")
	}
	if e := g.endpoints[path]; e != nil {
		return e, false
	}
	if path, health = strings.CutSuffix(path, "/health"); !health {
		return nil, false
	}
	if path == "" {
		path = "/"
	}
	return g.endpoints[path], true
}
