package connect

import (
	"testing"

	"mcpgate/mcpcore"
	"mcpgate/mcpcore/client"
)

func TestManifestIsFilledFromTheHandshake(t *testing.T) {
	for url, name := range map[string]string{"https://MCP.example.com:8443/mcp": "com.example.mcp/my-shop", "http://127.0.0.1/mcp": ""} {
		c, _ := NewClient(url, Options{})
		m := Manifest{Version: "2"}
		m.fillFrom(&client.Conn{Client: c, Server: mcpcore.Server{Name: "my shop", Version: "1"}, Instructions: "Sells\nv1.2 things.\nMore."})
		if m.Name != name || m.Description != "Sells v1.2 things" || m.Version != "2" {
			t.Errorf("%s: got %+v", url, m)
		}
	}
}
