package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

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

// Post sends one message, once. The messages that a stream carries before its
// answer go to aside, which may be nil. An error is a [*Fault].
func (c *Client) Post(ctx context.Context, message jsontext.Value, headers mcpcore.Headers, aside func(jsontext.Value)) (*Response, error) {
	return c.do(ctx, http.MethodPost, c.url, message, headers, aside)
}

// Health asks the health route that a gateway has below each endpoint.
func (c *Client) Health(ctx context.Context) (*Response, error) {
	return c.WithoutKey().do(ctx, http.MethodGet, c.url.JoinPath("health"), nil, nil, nil)
}

func (c *Client) do(ctx context.Context, method string, u *url.URL, body []byte, headers mcpcore.Headers, aside func(jsontext.Value)) (*Response, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return nil, c.fault(err, false)
	}
	req.Header.Set("User-Agent", "mcpgate")
	req.Header.Set("Accept", "application/json, text/event-stream")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if len(body) > mcpcore.MaxRequestBytes {
		req.Header.Set("Expect", "100-continue") // or a refusal in mid-upload would look like a broken connection
	}
	if c.HasKey() {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	for _, header := range headers {
		req.Header.Set(header.Name, header.Value)
	}

	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.fault(err, connected.Load())
	}
	defer resp.Body.Close()
	r := &Response{Status: resp.StatusCode, Header: resp.Header, TLS: resp.TLS}
	if mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); mediaType == "text/event-stream" {
		r.Body, err = readEvents(resp.Body, aside)
	} else {
		r.Body, err = io.ReadAll(http.MaxBytesReader(nil, resp.Body, mcpcore.MaxReplyBytes))
		r.Body = withoutBOM(r.Body)
	}
	if err != nil {
		return nil, c.fault(err, true)
	}
	return r, nil
}

// readEvents reads server-sent events up to the one that answers.
func readEvents(stream io.Reader, aside func(jsontext.Value)) (jsontext.Value, error) {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, mcpcore.MaxReplyBytes)
	var event jsontext.Value
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			event = append(append(event, data...), '\n')
		}
		switch {
		case len(event) > mcpcore.MaxReplyBytes:
			return nil, bufio.ErrTooLong
		case len(line) > 0:
			continue
		case answers(event):
			return event, nil
		case aside != nil && event.IsValid(mcpcore.Lenient...) && Text(event, "method") != "":
			aside(event)
		}
		event = nil
	}
	return nil, cmp.Or(lines.Err(), errors.New("the event stream ended before the answer"))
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
		e.Detail = Text(bytes.TrimPrefix(Member(r.Body, "result", "content"), []byte("[")), "text")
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
