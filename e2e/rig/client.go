package rig

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"mcpgate/internal/testkit"
)

// A Client sends requests to one URL. Its methods return changed copies, and
// it is safe for concurrent use.
type Client struct {
	URL    string
	HTTP   *http.Client
	header http.Header
}

var plainHTTP = &http.Client{
	Timeout:       testkit.Timeout,
	Transport:     &http.Transport{MaxIdleConnsPerHost: 512},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// NewClient returns a client with the headers of a standard MCP client.
func NewClient(url string) Client {
	return Client{URL: url, HTTP: plainHTTP, header: http.Header{
		"Content-Type":         {"application/json"},
		"Accept":               {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2025-11-25"},
	}}
}

// Get fetches url.
func Get(t testing.TB, url string) Reply {
	t.Helper()
	return NewClient(url).Kenwea().Do(t, http.MethodGet, nil)
}

// Transport returns a transport that speaks one protocol only, such as
// (*http.Protocols).SetHTTP1.
func Transport(t testing.TB, enable func(*http.Protocols, bool)) *http.Transport {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	enable(transport.Protocols, true)
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// With sets a header, or removes it if value is empty.
func (c Client) With(name, value string) Client {
	c.header = c.header.Clone()
	c.header.Set(name, value)
	if value == "" {
		c.header.Del(name)
	}
	return c
}

// NewIdempotencyKey sets a random Idempotency-Key header.
func (c Client) NewIdempotencyKey() Client { return c.With("Idempotency-Key", rand.Text()) }

// Key authenticates with key.
func (c Client) Key(key string) Client { return c.With("Authorization", "Bearer "+key) }

// Kenwea behaves as Kenwea's clients do, and so gets their form of error.
func (c Client) Kenwea() Client { return c.With("Accept", "application/json") }

// Over sends through another transport.
func (c Client) Over(transport http.RoundTripper) Client {
	client := *c.HTTP
	client.Transport = transport
	c.HTTP = &client
	return c
}

// Message is a JSON-RPC request with the id 1.
func Message(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
}

// ToolCall is the [Message] that calls a tool.
func ToolCall(tool, arguments string) string {
	return Message("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

// Call posts a [ToolCall].
func (c Client) Call(t testing.TB, tool, arguments string) Reply {
	t.Helper()
	return c.Post(t, ToolCall(tool, arguments))
}

// RPC posts a [Message].
func (c Client) RPC(t testing.TB, method, params string) Reply {
	t.Helper()
	return c.Post(t, Message(method, params))
}

// Post posts body as it is.
func (c Client) Post(t testing.TB, body string) Reply {
	t.Helper()
	return c.Do(t, http.MethodPost, strings.NewReader(body))
}

// Do is [Client.Try] for a request that must get a response. It does not stop
// the test, so any goroutine may call it.
func (c Client) Do(t testing.TB, method string, body io.Reader) Reply {
	t.Helper()
	reply, err := c.Try(t.Context(), method, body)
	if err != nil {
		t.Error(err)
	}
	return reply
}

// Try sends one request, and never repeats it.
func (c Client) Try(ctx context.Context, method string, body io.Reader) (Reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.URL, body)
	if err != nil {
		return Reply{}, err
	}
	req.Header = c.header.Clone()
	req.GetBody = nil // or net/http would replay a request that has an Idempotency-Key
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	return readReply(resp)
}
