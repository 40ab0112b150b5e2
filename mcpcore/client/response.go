package client

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// A Response is what came back for one HTTP request.
type Response struct {
	Status int
	Header http.Header
	TLS    *tls.ConnectionState
	// Body is the whole body or, of an event stream, the event that answers.
	Body jsontext.Value
}

// Answers reports whether the body is a JSON-RPC result or error, whatever its id.
func (r *Response) Answers() bool { return answers(r.Body) }

func answers(m jsontext.Value) bool {
	return m.IsValid(mcpcore.Lenient...) && (Member(m, "result") != nil || Member(m, "error", "code").Kind() == '0')
}

// Failure returns the error in a response, in either of the gateway's forms, or
// nil for a success. Name is empty unless the server gives one.
func (c *Client) Failure(r *Response) *mcpcore.Error {
	e := &mcpcore.Error{Kind: mcpcore.Kind{Status: r.Status}, Challenge: r.Header.Get("WWW-Authenticate")}
	var data jsontext.Value
	switch {
	case !r.Answers():
		e.Detail = c.Printable(explain(r))
		return e
	case Member(r.Body, "result") == nil:
		data, e.Detail = Member(r.Body, "error", "data"), Text(r.Body, "error", "message")
	case Member(r.Body, "result", "isError").Kind() == 't':
		e.Detail = Text(first(Member(r.Body, "result", "content")), "text")
		data = jsontext.Value(e.Detail)
	default:
		return nil
	}
	e.Name, e.Detail = c.Printable(Text(data, "error")), c.Printable(cmp.Or(Text(data, "detail"), e.Detail))
	return e
}

// explain describes a response that is not MCP.
func explain(r *Response) string {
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

// first returns the first item of an array, or nil.
func first(array jsontext.Value) jsontext.Value {
	var items []jsontext.Value
	if json.Unmarshal(array, &items, mcpcore.Lenient...) != nil || len(items) == 0 {
		return nil
	}
	return items[0]
}
