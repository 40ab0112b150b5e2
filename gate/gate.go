// Package gate decides what happens to each request: it is answered here, or
// it passes every check and is rewritten for the upstream, whose response the
// gate then turns into the answer.
//
// The gate knows nothing of the proxy that asks it. call.go has the checks in order.
package gate

import (
	"log/slog"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// An Endpoint is one MCP server: a catalog served at a path, over an upstream.
type Endpoint struct {
	Name, Path string
	Catalog    *catalog.Catalog
	// Deduplicates and Envelope describe the upstream, as in a catalog file.
	Deduplicates bool
	Envelope     struct{ Result, ErrorCode, ErrorMessage []string }
	Upstream     Upstream
	Store        *store.Space
	Limits       Limits

	// Auth is nil where callers are not told apart.
	Auth identity.Authenticator
	// Asked is the API that Auth puts its questions to, if any.
	Asked Upstream
	// ForwardsKey sends the upstream a caller's key. Otherwise it is told who is calling.
	ForwardsKey bool
	// Closed checks the credential on every message, and demands one unless some tool is public.
	Closed   bool
	Sessions bool

	// Origins are the hosts, beside loopback, whose web pages may call.
	Origins []string
	// Kenwea turns on what Kenwea's own clients expect beyond MCP.
	Kenwea bool

	load *load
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

// Limits protect the gateway and an endpoint's upstream.
type Limits struct {
	// Rate is for each caller, across replicas.
	Rate catalog.Rate
	// InFlight and CallerInFlight cap the calls that this replica has under way.
	InFlight, CallerInFlight int
}

// Options configure a [Gate].
type Options struct {
	// Version is the gateway's own.
	Version string
	// Log gets the audit lines.
	Log *slog.Logger
	// Tracer may be nil.
	Tracer trace.Tracer
}

// A Gate serves a set of endpoints.
type Gate struct {
	Options
	endpoints atomic.Pointer[map[string]*Endpoint] // by path
	rate      *rateLimiter
	// Room, in bytes, for the large bodies at each stage.
	parsing, decoding *semaphore.Weighted
}

// New returns a gate with no endpoints.
func New(o Options) *Gate {
	g := &Gate{
		Options:  o,
		rate:     newRateLimiter(),
		parsing:  semaphore.NewWeighted(largeBytesAtOnce),
		decoding: semaphore.NewWeighted(largeBytesAtOnce),
	}
	g.endpoints.Store(&map[string]*Endpoint{})
	return g
}

// Serve replaces the endpoints, which the gate owns from then on. An exchange
// keeps the one that it began with.
func (g *Gate) Serve(endpoints ...*Endpoint) {
	before, after := *g.endpoints.Load(), map[string]*Endpoint{}
	inFlightLimit.Reset() // an endpoint that is gone has none
	for _, e := range endpoints {
		if old := before[e.Path]; old != nil && old.Name == e.Name && old.Limits == e.Limits {
			e.load = old.load // the calls under way still count
		} else {
			e.load = newLoad(e)
		}
		declareSeries(e)
		after[e.Path] = e
	}
	g.endpoints.Store(&after)
}

// A door is one of an endpoint's paths.
type door int

const (
	mainDoor door = iota
	healthDoor
	metadataDoor
)

// route finds the endpoint that a path belongs to, or nil.
func (g *Gate) route(path string) (*Endpoint, door) {
	endpoints, path := *g.endpoints.Load(), strings.TrimSuffix(path, "/")
	if e := endpoints[path]; e != nil {
		return e, mainDoor
	}
	if rest, ok := strings.CutPrefix(path, identity.MetadataPrefix); ok {
		return endpoints[rest], metadataDoor
	}
	return endpoints[strings.TrimSuffix(path, "/health")], healthDoor
}
