package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

// A Response is a complete HTTP response.
type Response struct {
	Status int
	Header http.Header
	TLS    *tls.ConnectionState
	// Body is the whole body or, for an event stream, the event that holds the JSON-RPC response.
	Body jsontext.Value
}

func readBody(resp *http.Response, onMessage func(jsontext.Value)) (jsontext.Value, error) {
	if mcpcore.IsEventStream(resp.Header.Get("Content-Type")) {
		return readEvents(resp.Body, onMessage)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, mcpcore.MaxReplyBytes))
	return bom.Decode(body), err
}

// readEvents reads server-sent events until one holds a JSON-RPC response, and returns that one.
func readEvents(stream io.Reader, onMessage func(jsontext.Value)) (jsontext.Value, error) {
	events := mcpcore.EventStream{OnMessage: onMessage}
	for part := make([]byte, 32<<10); events.Len() <= mcpcore.MaxReplyBytes; {
		n, err := stream.Read(part)
		switch response := events.Add(part[:n]); {
		case response != nil:
			return response, nil
		case err == io.EOF:
			return nil, errors.New("the event stream ended before the answer")
		case err != nil:
			return nil, err
		}
	}
	return nil, errors.New("an event of the stream is too large")
}

// IsJSONRPC reports whether the body is a JSON-RPC result or error, whatever its id.
func (r *Response) IsJSONRPC() bool { return mcpcore.IsResponse(r.Body) }

// Failure returns the error in a response, or nil for a success. It reads both
// a JSON-RPC error and a tool result with isError. Name is empty unless the
// server gives one, as mcpgate does.
func (c *Client) Failure(r *Response) *mcpcore.Error {
	e := &mcpcore.Error{Kind: mcpcore.Kind{Status: r.Status}, Challenge: r.Header.Get("WWW-Authenticate")}
	var data jsontext.Value
	switch {
	case !r.IsJSONRPC():
		e.Detail = c.Printable(describeNonMCP(r))
		return e
	case Member(r.Body, "result") == nil:
		data, e.Detail = Member(r.Body, "error", "data"), Text(r.Body, "error", "message")
	case Member(r.Body, "result", "isError").Kind() == 't':
		e.Detail = Text(firstItem(Member(r.Body, "result", "content")), "text")
		data = jsontext.Value(e.Detail)
	default:
		return nil
	}
	e.Name, e.Detail = c.Printable(Text(data, "error")), c.Printable(cmp.Or(Text(data, "detail"), e.Detail))
	return e
}

func describeNonMCP(r *Response) string {
	status := strings.TrimSpace("HTTP " + strconv.Itoa(r.Status) + " " + http.StatusText(r.Status))
	switch {
	case r.Header.Get("Location") != "":
		return status + ": the server redirects to " + r.Header.Get("Location") + ", and redirects are not followed; if you trust that URL, use it instead"
	case strings.HasPrefix(r.Header.Get("Content-Type"), "text/html"):
		return status + " with a web page, where MCP was expected"
	case len(r.Body) == 0:
		return status + " with no body, where MCP was expected"
	}
	return status + ", where MCP was expected: " + string(r.Body)
}

// Member returns the part of a JSON value that a path of names leads to, or nil.
func Member(v jsontext.Value, path ...string) jsontext.Value { return mcpcore.Select(v, path) }

// Text is [Member] for a string or a number. Anything else is "".
func Text(v jsontext.Value, path ...string) string { return mcpcore.SelectText(v, path) }

// firstItem returns the first item of an array, or nil.
func firstItem(array jsontext.Value) jsontext.Value {
	for item := range mcpcore.Items(array) {
		return item
	}
	return nil
}
