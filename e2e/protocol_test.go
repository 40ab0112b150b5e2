package e2e

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func initialize(t *testing.T, c rig.Client, version string) rig.Reply {
	t.Helper()
	return c.With("Mcp-Protocol-Version", "").RPC(t, "initialize",
		`{"protocolVersion":"`+version+`","capabilities":{},"clientInfo":{"name":"e2e","version":"1"}}`).OK(t)
}

func TestProtocol(t *testing.T) { testProtocol(t, rig.Run) }

func testProtocol(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run)

	for _, version := range []string{"2025-03-26", "2025-06-18", "2025-11-25"} {
		f.step(t, version, func(t *testing.T) {
			testkit.Contains(t, initialize(t, f.agent, version).Body, `"protocolVersion":"`+version+`"`)
			c := f.agent.With("Mcp-Protocol-Version", version)
			if r := c.Post(t, `{"jsonrpc":"2.0","method":"notifications/initialized"}`); r.Status != http.StatusAccepted || r.Body != "" {
				t.Errorf("a notification got %v", r)
			}
			want := `{"content":[{"type":"text","text":"{\"ok\":true}"}],"structuredContent":{"ok":true}}`
			if version == "2025-03-26" {
				want = `{"content":[{"type":"text","text":"{\"ok\":true}"}]}`
			}
			sameJSON(t, string(c.Call(t, balance, `{}`).OK(t).Result), want)
		})
	}

	f.step(t, "2026-07-28", func(t *testing.T) {
		const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
		c := f.agent.With("Mcp-Protocol-Version", "2026-07-28")
		r := c.With("Mcp-Method", "server/discover").RPC(t, "server/discover", `{`+meta+`}`).OK(t)
		testkit.Contains(t, r.Body, `["2026-07-28","2025-11-25","2025-06-18","2025-03-26"]`)

		c = c.With("Mcp-Method", "tools/call")
		params := `{"name":"` + balance + `",` + meta + `}`
		c.With("Mcp-Name", search).RPC(t, "tools/call", params).Fails(t, http.StatusBadRequest, "header_mismatch")
		r = c.With("Mcp-Name", balance).RPC(t, "tools/call", params).OK(t)
		testkit.Contains(t, r.Body, `"resultType":"complete"`, `"structuredContent":{"ok":true}`)
		f.up.One(t)
	})

	f.step(t, "a tool's name as the method", func(t *testing.T) {
		r := f.agent.Post(t, `{"jsonrpc":"2.0","id":"s1","method":"kenwea.marketplace.search","params":{"query":"automation"}}`)
		sameJSON(t, r.Body, `{"jsonrpc":"2.0","id":"s1","result":{"ok":true}}`)
	})

	f.step(t, "two forms of error", func(t *testing.T) {
		standard := f.agent.Call(t, purchase, purchaseArguments).Fails(t, http.StatusOK, "idempotency_required")
		testkit.Contains(t, standard.Body, `"isError":true`)
		for _, r := range []rig.Reply{f.agent.Kenwea().Call(t, purchase, purchaseArguments), f.agent.RPC(t, purchase, purchaseArguments)} {
			r.Fails(t, http.StatusBadRequest, "idempotency_required")
			testkit.Contains(t, r.Body, `"code":-32000`, `"message":"idempotency_required"`)
		}
	})

	f.step(t, "bad requests", func(t *testing.T) {
		f.agent.Post(t, `{"jsonrpc":`).Fails(t, http.StatusBadRequest, "parse_error")
		f.agent.Post(t, ``).Fails(t, http.StatusBadRequest, "parse_error")
		f.agent.Post(t, `[`+rig.ToolCall(balance, `{}`)+`]`).Fails(t, http.StatusBadRequest, "invalid_request")
		f.agent.With("Content-Type", "image/png").Call(t, balance, `{}`).Fails(t, http.StatusUnsupportedMediaType, "unsupported_media_type")
		deep := f.agent.Call(t, search, strings.Repeat(`{"a":`, 65)+`1`+strings.Repeat(`}`, 65))
		hasStatus(t, deep, http.StatusBadRequest)
		testkit.Contains(t, deep.Detail, "64")
		f.up.None(t)
	})

	f.step(t, "paths and methods", func(t *testing.T) {
		base := strings.TrimSuffix(f.URL, "/mcp/v1")
		sameJSON(t, rig.Get(t, f.URL).Body, `{"status":"stream_ready","mode":"poll_or_event_stream"}`)
		sameJSON(t, rig.Get(t, f.URL+"/health").Body, `{"status":"ok"}`)
		hasStatus(t, f.agent.Do(t, http.MethodGet, nil), http.StatusMethodNotAllowed)
		f.agent.Kenwea().Do(t, http.MethodPut, strings.NewReader(`{}`)).Fails(t, http.StatusMethodNotAllowed, "method_not_allowed")
		for _, path := range []string{"/mcp/v1/", "//mcp//v1", "/x/../mcp/v1"} {
			rig.NewClient(base+path).RPC(t, "ping", `{}`).OK(t)
		}
		for _, path := range []string{"/", "/products", "/mcp/v1/x", "/mcp/v1/../../products", "/mcp/v10", "/metrics", "/stats"} {
			r := rig.Get(t, base+path).Fails(t, http.StatusNotFound, "not_found")
			testkit.Contains(t, r.Header.Get("Content-Type"), "application/json")
		}
		f.up.None(t)
	})

	f.step(t, "CORS", func(t *testing.T) {
		const origin = "https://www.kenwea.com"
		page := f.agent.With("Origin", origin)
		preflight := page.With("Access-Control-Request-Method", "POST").
			With("Access-Control-Request-Headers", "authorization,content-type").Do(t, http.MethodOptions, nil)
		hasStatus(t, preflight, http.StatusNoContent)
		testkit.Contains(t, strings.ToLower(preflight.Header.Get("Access-Control-Allow-Headers")), "authorization", "content-type")

		forwarded := page.Call(t, balance, `{}`).OK(t)
		testkit.Contains(t, strings.ToLower(forwarded.Header.Get("Access-Control-Expose-Headers")), "mcp-session-id")
		for _, r := range []rig.Reply{preflight, forwarded, page.Call(t, purchase, purchaseArguments)} {
			if got := r.Header.Get("Access-Control-Allow-Origin"); got != origin {
				t.Errorf("%v allows the origin %q", r, got)
			}
		}
		f.up.One(t)

		r := f.agent.With("Origin", "https://kenwea.com.example").Call(t, balance, `{}`).Fails(t, http.StatusForbidden, "origin_rejected")
		if got := r.Header.Get("Access-Control-Allow-Origin"); got != "" {
			t.Errorf("a refused origin is allowed as %q", got)
		}
		f.up.None(t)
	})
}
