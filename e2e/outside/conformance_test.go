//go:build outside

package outside

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
)

const conformance = "node/node_modules/.bin/conformance"

// The suite exits with 0 when it skips a scenario, so its output must show a pass.
var passedSome = regexp.MustCompile(`Passed: [1-9].*`)

// TestConformance runs each official scenario that applies to a server with only tools.
func TestConformance(t *testing.T) {
	t.Parallel()
	fixtures := http.NewServeMux()
	fixtures.Handle("GET /text", fake.Body(http.StatusOK, "text/plain", "Some plain text."))
	fixtures.Handle("GET /failure", fake.Body(http.StatusUnprocessableEntity, "text/plain", "This route always fails."))
	upstream := fake.NewUpstream(t)
	upstream.Respond(t, fixtures.ServeHTTP)
	open := rig.Run(t, "FIXTURES_URL="+upstream.URL, "--config", "testdata/gateway.yaml").URL
	sessions := keyOnInitialize(t, open) + "/sessions/mcp"

	var (
		legacy = []string{june2025, november2025}
		all    = []string{june2025, november2025, july2026}
		recent = []string{november2025, july2026}
		modern = []string{july2026}
	)
	for _, scenario := range []struct {
		name, url string
		versions  []string
	}{
		{"server-initialize", open, legacy},
		{"ping", open, legacy},
		{"server-session-lifecycle", sessions, []string{march2025, june2025, november2025}},
		{"server-sse-multiple-streams", sessions, []string{november2025}},
		{"server-sse-multiple-streams", open, modern},
		{"tools-list", open, all},
		{"tools-call-simple-text", open, all},
		{"tools-call-error", open, all},
		{"json-schema-2020-12", open, recent},
		{"dns-rebinding-protection", open, recent},
		{"server-stateless", open, modern},
		{"caching", open, modern},
		{"http-header-validation", open, modern},
		{"http-custom-header-server-validation", open, modern},
		{"input-required-result-unsupported-methods", open, modern},
	} {
		for _, version := range scenario.versions {
			t.Run(scenario.name+"/"+version, func(t *testing.T) {
				t.Parallel()
				out, err := command(t, node, conformance, "server",
					"--url", scenario.url, "--scenario", scenario.name, "--spec-version", version,
					"--expected-failures", "testdata/conformance-baseline.yml").CombinedOutput()
				if err != nil || !passedSome.Match(out) {
					t.Fatalf("exit: %v\n%s", err, out)
				}
				t.Logf("%s", passedSome.Find(out))
			})
		}
	}
}

// keyOnInitialize returns the address of a listener in front of the gateway.
// A session needs a key, and the suite cannot send one, so the listener adds
// it to requests outside a session. The others must authenticate with the session alone.
func keyOnInitialize(t *testing.T, gatewayURL string) string {
	gateway, err := url.Parse(gatewayURL)
	if err != nil {
		t.Fatal(err)
	}
	listener := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: gateway.Scheme, Host: gateway.Host})
		if r.In.Header.Get("Mcp-Session-Id") == "" {
			r.Out.Header.Set("Authorization", "Bearer "+fake.AgentKey)
		}
	}})
	t.Cleanup(listener.Close)
	return listener.URL
}
