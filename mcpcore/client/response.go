package client

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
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
	if mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); mediaType == "text/event-stream" {
		return readEvents(resp.Body, onMessage)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, mcpcore.MaxReplyBytes))
	return bom.Decode(body), err
}

// readEvents reads server-sent events until one holds a JSON-RPC response, and returns that one.
func readEvents(stream io.Reader, onMessage func(jsontext.Value)) (jsontext.Value, error) {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, mcpcore.MaxReplyBytes)
	var event jsontext.Value
	for lines.Scan() {
		line := bom.Trim(lines.Bytes())
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			event = append(append(event, data...), '\n')
		}
		if len(event) > mcpcore.MaxReplyBytes {
			return nil, bufio.ErrTooLong
		}
		if len(line) > 0 {
			continue // Only a blank line ends an event.
		}
		if isResponse(event) {
			return event, nil
		}
		if onMessage != nil && event.IsValid(mcpcore.Lenient...) && Text(event, "method") != "" {
			onMessage(event)
		}
		event = nil
	}
	return nil, cmp.Or(lines.Err(), errors.New("the event stream ended before the answer"))
}

// IsJSONRPC reports whether the body is a JSON-RPC result or error, whatever its id.
func (r *Response) IsJSONRPC() bool { return isResponse(r.Body) }

func isResponse(m jsontext.Value) bool {
	return m.IsValid(mcpcore.Lenient...) && (Member(m, "result") != nil || Member(m, "error", "code").Kind() == '0')
}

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
	var items []jsontext.Value
	if json.Unmarshal(array, &items, mcpcore.Lenient...) != nil || len(items) == 0 {
		return nil
	}
	return items[0]
}
