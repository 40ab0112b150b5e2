package outside

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/e2e/rig"
)

func TestGoSDK(t *testing.T) {
	t.Parallel()
	t.Run("default", client{connect: goSDK(""), version: july2026}.runScenario)
	for _, version := range []string{november2025, june2025, march2025} {
		t.Run(version, client{connect: goSDK(version), version: version}.runScenario)
	}
}

func goSDK(version string) func(t *testing.T, url, key string) connection {
	return func(t *testing.T, url, key string) connection {
		return connectGoSDK(t, rig.SDKTransport(url, key), version)
	}
}

func connectGoSDK(t *testing.T, transport mcp.Transport, version string) connection {
	session := rig.ConnectSDK(t, transport, version)
	conn := connection{Version: session.InitializeResult().ProtocolVersion}
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		conn.Tools = append(conn.Tools, tool.Name)
	}
	conn.call = func(call toolCall) outcome {
		got, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: call.Name, Arguments: call.Arguments})
		if err != nil {
			t.Fatalf("%s: %v", call.Name, err)
		}
		return decode[outcome](t, encode(t, got))
	}
	return conn
}
