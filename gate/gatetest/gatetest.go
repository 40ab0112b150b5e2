// Package gatetest has a gate for tests, and the wire transcripts that the gate
// and every adapter must reproduce.
package gatetest

import (
	"context"
	"embed"
	"log/slog"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"mcpgate/catalog"
	"mcpgate/catalog/catalogfile"
	"mcpgate/gate"
	"mcpgate/gate/identity"
	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/fake"
	"mcpgate/mcpcore"
)

//go:embed testdata
var testdata embed.FS

// HighLimits are limits that a test reaches only on purpose.
func HighLimits() gate.Limits {
	return gate.Limits{Rate: catalog.Rate{Count: 1_000_000, Window: time.Minute}, InFlight: 100, CallerInFlight: 100}
}

// NewGate serves [Endpoints].
func NewGate(t testing.TB, redisAddress string, limits gate.Limits) *gate.Gate {
	g := gate.New(gate.Options{Version: "test", Log: slog.New(slog.DiscardHandler)})
	g.Serve(Endpoints(t, redisAddress, limits))
	return g
}

// Endpoints returns two endpoints over testdata/catalog.yaml. The one at /open asks
// for no key. The one at /mcp speaks Kenwea's dialect, and knows the keys alice and
// bob (members), guest (not a member), from_bob (delegated), revoked_key, and outage (identify fails).
func Endpoints(t testing.TB, redisAddress string, limits gate.Limits) (shop, open *gate.Endpoint) {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	text, _ := testdata.ReadFile("testdata/catalog.yaml")
	file, err := catalogfile.Load("catalog.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	redis, err := store.Open(t.Context(), store.Options{Address: redisAddress, Timeout: 5 * time.Second, Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = redis.Close(context.Background()) })

	defaults := upstream.NewDefaults(nil, "", "test")
	newEndpoint := func(name, path, basePath string) *gate.Endpoint {
		api := &source.REST{Fixed: source.NewFixed(file.Catalog), BasePath: basePath, Defaults: defaults, Envelope: source.Envelope(file.Envelope)}
		return &gate.Endpoint{
			Name: name, Path: path, ServerName: file.Name, Limits: limits,
			Sources: []*gate.Mount{{Name: name, Source: api, ForwardKey: true}}, Routed: true,
			Auth:  identity.None{},
			Store: redis.Namespace(name),
		}
	}
	route := identity.Route{
		URL: "http://platform.invalid" + fake.IdentifyPath, Defaults: defaults, ErrorCode: file.Envelope.ErrorCode, ForwardKey: true,
		DelegatedKey: []string{"data", "key"},
		Mapping: identity.Mapping{
			Actor:  map[string][]string{"id": {"data", "actor", "id"}},
			Policy: map[string]identity.Test{"member": {Path: []string{"data", "policy", "canBid"}}},
		},
	}
	shop = newEndpoint("shop", "/mcp", "")
	shop.Auth = identity.NewIdentifier(route, newPlatform(), redis.Namespace("shop"), identity.NewMetrics(nil).Endpoint("shop"), log)
	shop.Sessions, shop.Kenwea, shop.Origins = true, true, []string{"shop.example"}
	return shop, newEndpoint("open", "/open", "/v2")
}

func newPlatform() *fake.Upstream {
	platform := fake.NewInMemoryUpstream(0)
	platform.Grant("alice", fake.Actor{ID: "alice", Permitted: true})
	platform.Grant("bob", fake.Actor{ID: "bob", Permitted: true})
	platform.Grant("guest", fake.Actor{ID: "guest"})
	platform.Identify("from_bob", fake.JSON(http.StatusOK, `{"data":{"actor":{"id":"bob"},"key":"k1"}}`))
	platform.Revoke("revoked_key")
	platform.Identify("outage", fake.JSON(http.StatusBadGateway, ""))
	return platform
}

// NewRequest adds the headers of a standard client, where the test gives none.
func NewRequest(method, target string, headers ...mcpcore.Header) gate.Request {
	r := gate.Request{Method: method, Target: target, Headers: headers, Address: netip.MustParseAddr("192.0.2.1"), Buffered: true}
	if r.Headers.Get("content-type") == "" {
		r.Headers.Add("content-type", "application/json")
	}
	if r.Headers.Get("accept") == "" {
		r.Headers.Add("accept", "application/json, text/event-stream")
	}
	return r
}
