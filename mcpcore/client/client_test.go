package client

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"mcpgate/mcpcore"
)

func TestCleanKey(t *testing.T) {
	for typed, want := range map[string]string{
		"k": "k", " k\r\n": "k", `"k"`: "k", "\ufeffk": "k", "Bearer k": "k", "authorization: bearer  'k'": "k", "Bearer ": "", "bearers": "bearers",
	} {
		if got, err := CleanKey(typed); got != want || err != nil {
			t.Errorf("%q became %q, %v", typed, got, err)
		}
	}
	for _, typed := range []string{"${KEY}", "Bearer ${env:KEY}", "$KEY", "%KEY%", KeyPlaceholder, "hunter 2", "hunter\n2", "hunter2…"} {
		if _, err := CleanKey(typed); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: %v", typed, err)
		}
	}
}

func TestExposed(t *testing.T) {
	for url, want := range map[string]bool{"http://example.com": true, "https://example.com": false, "http://localhost:1": false, "http://[::1]": false} {
		if c, _ := New(url, Options{Key: "k"}); c.Exposed() != want || c.WithoutKey().Exposed() {
			t.Errorf("%s: want %t", url, want)
		}
	}
}

func TestListToolsReadsEveryPageInEitherEra(t *testing.T) {
	for stateless, version := range map[bool]mcpcore.Version{true: mcpcore.V20260728, false: mcpcore.V20251125} {
		server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
		for i := range 5 {
			server.AddTool(&mcp.Tool{Name: fmt.Sprint("tool", i), InputSchema: map[string]string{"type": "object"}}, nil)
		}
		web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
		defer web.Close()
		c, _ := New(web.URL, Options{})
		if conn, err := c.Open(t.Context()); err != nil || conn.Version != version {
			t.Errorf("want %s, got %+v, %v", version, conn, err)
		}
		if tools, err := c.ListTools(t.Context()); err != nil || len(tools) != 5 || Text(tools[4], "name") != "tool4" {
			t.Errorf("%s: got %s, %v", version, tools, err)
		}
	}
}

func TestTheGatewayAcceptsAnyMirroredValue(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	mirrored := Mirrored([]byte(`{"properties":{"a":{"properties":{"b":{"x-mcp-header":"B"}}},"c":true}}`))
	values := rapid.OneOf(rapid.String().AsAny(), rapid.Int().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil))
	rapid.Check(t, func(t *rapid.T) {
		name, _ := json.Marshal(rapid.StringN(1, 9, -1).Draw(t, "name"))
		value, _ := json.Marshal(values.Draw(t, "value"))
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%s,"arguments":{"a":{"b":%s}},
			"_meta":{%q:"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, name, value, metaVersion)
		headers := Session{}.Headers(message, mirrored)
		m, _ := mcpcore.Parse(message)
		if _, err := mcpcore.Negotiate(&m, headers); err != nil {
			t.Fatal(err)
		}
		if err := (mcpcore.MirroredArgument{Header: "B", Path: []string{"a", "b"}}).Check(headers, Member(message, "params", "arguments")); err != nil {
			t.Fatal(err)
		}
	})
}
