package outside

import (
	"context"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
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
	session := rig.ConnectSDKWith(t, transport, version, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Ada"}}, nil
		},
	})
	return sdkConnection(t, session)
}

func sdkConnection(t *testing.T, session *mcp.ClientSession) connection {
	conn := connection{Version: session.InitializeResult().ProtocolVersion}
	for tool, err := range session.Tools(t.Context(), nil) {
		if err != nil {
			t.Fatal(err)
		}
		conn.Tools = append(conn.Tools, tool.Name)
	}
	methods := map[string]func(*testing.T, any) (any, error){
		"tools/list":               method(session.ListTools),
		"tools/call":               method(session.CallTool),
		"prompts/list":             method(session.ListPrompts),
		"prompts/get":              method(session.GetPrompt),
		"resources/list":           method(session.ListResources),
		"resources/templates/list": method(session.ListResourceTemplates),
		"resources/read":           method(session.ReadResource),
		"completion/complete":      method(session.Complete),
	}
	conn.send = func(r request) jsontext.Value {
		got, err := methods[r.Method](t, r.Params)
		if err != nil {
			return encode(t, outcome{Raised: err.Error()})
		}
		return encode(t, got)
	}
	return conn
}

// method adapts one of the SDK's methods to params of any type with the same JSON.
func method[Params, Result any](send func(context.Context, *Params) (Result, error)) func(*testing.T, any) (any, error) {
	return func(t *testing.T, params any) (any, error) {
		return send(t.Context(), new(decode[Params](t, encode(t, params))))
	}
}
