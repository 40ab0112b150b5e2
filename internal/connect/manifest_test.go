package connect

import (
	"strings"
	"testing"

	"mcpgate/internal/serverjson"
	"mcpgate/internal/serverjson/registrytest"
	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

func TestManifestIsFilledFromTheHandshake(t *testing.T) {
	for url, name := range map[string]string{"https://MCP.example.com:8443/mcp": "com.example.mcp/my-shop", "http://127.0.0.1/mcp": ""} {
		c, _ := NewClient(url, Options{})
		m := Manifest{serverjson.Entry{Version: "2"}}
		m.fillFrom(&client.Conn{Client: c, Server: mcpcore.Server{Name: "my shop", Version: "1"}, Instructions: "Sells\nv1.2 things.\nMore."})
		if m.Name != name || m.Description != "Sells v1.2 things" || m.Version != "2" {
			t.Errorf("%s: got %+v", url, m)
		}
	}
}

func TestTheRegistryTakesTheHostsEntry(t *testing.T) {
	registry := registrytest.New(t)
	for _, tc := range []struct {
		url, version string
		auth         Auth
		refusal      string
	}{
		{"https://tools.example.com/mcp", "v1.0.0", "", ""},
		{"https://tools.example.com/mcp", "v1.0.1", AuthKey, ""},
		{"https://tools.example.com/mcp", "v1.0.1", "", "duplicate version"},
		{"http://tools.example.com/mcp", "v1.0.2", "", "invalid remote URL"},
	} {
		m := Manifest{serverjson.Entry{Title: strings.Repeat("é", 100)}}
		if err := m.CompleteForHost(tc.url, tc.version, tc.auth); err != nil || m.Name != "com.example.tools/host" {
			t.Fatal(m.Name, err)
		}
		text, _ := m.JSON()
		if err := registry.Publish(text); (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
			t.Errorf("%+v: %v", tc, err)
		}
		if m.IsPublic() == (tc.refusal == "invalid remote URL") || strings.Contains(string(text), "headers") != (tc.auth == AuthKey) {
			t.Errorf("%+v: %s", tc, text)
		}
		if registrytest.Validate([]byte(strings.Replace(string(text), "é", "éé", 1))) == nil {
			t.Error("the schema took a title of 101 characters")
		}
	}
}
