package rig

import (
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ConnectSDK connects the official Go SDK, and closes the session when the test
// ends. With no version, the SDK offers its newest.
func ConnectSDK(t testing.TB, transport mcp.Transport, version string) *mcp.ClientSession {
	t.Helper()
	return ConnectSDKWith(t, transport, version, nil)
}

// ConnectSDKWith is [ConnectSDK] for a client with options, such as handlers.
func ConnectSDKWith(t testing.TB, transport mcp.Transport, version string, options *mcp.ClientOptions) *mcp.ClientSession {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "e2e", Version: "1"}, options)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := session.Close(); err != nil {
			t.Errorf("the session did not end cleanly: %v", err)
		}
	})
	return session
}

// SDKTransport returns the SDK's HTTP transport. It sends key, unless that is empty.
func SDKTransport(url, key string) mcp.Transport {
	transport := &mcp.StreamableClientTransport{Endpoint: url}
	if key != "" {
		transport.HTTPClient = &http.Client{Transport: bearer(key)}
	}
	return transport
}

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}
