package connect

import "testing"

func TestAKeyGoesOnlyToItsEndpoint(t *testing.T) {
	const own = "https://mcp.example.com/mcp"
	for keyURL, sent := range map[string]bool{
		"":                                  true,
		own:                                 true,
		own + "/?names=portable":            true,
		`"HTTPS://MCP.example.com:443/mcp"`: true,
		own + "/other":                      false,
		own + "?tenant=b":                   false,
		"http://mcp.example.com/mcp":        false,
		"https://mcp.example.com:8443/mcp":  false,
		"https://example.com/mcp":           false,
		"mcp.example.com/mcp":               false,
		"${URL}":                            false,
	} {
		c, err := NewClient(own, Options{Key: "secret", KeyURL: keyURL})
		if err != nil || c.HasKey() != sent {
			t.Errorf("the key of %q: want sent=%t, got %v", keyURL, sent, err)
		}
	}
}
