package client

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"pgregory.net/rapid"

	"mcpgate/mcpcore"
)

func newClient(t *testing.T, endpoint, key string) *Client {
	t.Helper()
	u, err := url.Parse(endpoint)
	if err != nil {
		t.Fatal(err)
	}
	return New(u, key, nil)
}

func TestExposesKey(t *testing.T) {
	for endpoint, want := range map[string]bool{"http://example.com": true, "https://example.com": false, "http://localhost:1": false, "http://[::1]": false} {
		if c := newClient(t, endpoint, "k"); c.ExposesKey() != want || c.WithoutKey().ExposesKey() {
			t.Errorf("%s: want %t", endpoint, want)
		}
	}
}

func TestListToolsReadsEveryPageInModernAndLegacyVersions(t *testing.T) {
	for stateless, version := range map[bool]mcpcore.Version{true: mcpcore.V20260728, false: mcpcore.V20251125} {
		server := mcp.NewServer(&mcp.Implementation{Name: "server", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
		for i := range 5 {
			server.AddTool(&mcp.Tool{Name: fmt.Sprint("tool", i), InputSchema: map[string]string{"type": "object"}}, nil)
		}
		web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
		defer web.Close()
		c := newClient(t, web.URL, "")
		if conn, err := c.Open(t.Context()); err != nil || conn.Version != version {
			t.Errorf("want %s, got %+v, %v", version, conn, err)
		}
		if list, err := c.ListTools(t.Context()); err != nil || len(list.Tools) != 5 || Text(list.Tools[4], "name") != "tool4" {
			t.Errorf("%s: got %s, %v", version, list.Tools, err)
		}
	}
}

func TestTheGatewayAcceptsAnyMirroredValue(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	mirrored := MirroredArguments([]byte(`{"properties":{"a":{"properties":{"b":{"x-mcp-header":"B"}}},"c":true}}`))
	values := rapid.OneOf(rapid.String().AsAny(), rapid.Int().AsAny(), rapid.Bool().AsAny(), rapid.Just[any](nil))
	rapid.Check(t, func(t *rapid.T) {
		name, _ := json.Marshal(rapid.StringN(1, 9, -1).Draw(t, "name"))
		value, _ := json.Marshal(values.Draw(t, "value"))
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%s,"arguments":{"a":{"b":%s}},
			"_meta":{%q:"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, name, value, mcpcore.MetaVersion)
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
