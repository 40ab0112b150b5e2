package outside

import (
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestGoSDK(t *testing.T) {
	t.Parallel()
	t.Run("default", client{connect: goSDK(nil), version: july2026}.journey)
	for _, version := range []string{november2025, june2025, march2025} {
		t.Run(version, client{connect: goSDK(&mcp.ClientSessionOptions{ProtocolVersion: version}), version: version}.journey)
	}
}

func goSDK(options *mcp.ClientSessionOptions) func(t *testing.T, url, key string) connection {
	return func(t *testing.T, url, key string) connection {
		transport := &mcp.StreamableClientTransport{Endpoint: url}
		if key != "" {
			transport.HTTPClient = &http.Client{Transport: bearer(key)}
		}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "outside-check", Version: "1"}, nil).Connect(t.Context(), transport, options)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := session.Close(); err != nil {
				t.Errorf("disconnecting: %v", err)
			}
		})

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
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}
