package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// Post sends one message, once. The messages that a stream carries before its
// answer go to aside, which may be nil. An error is a [*Fault].
func (c *Client) Post(ctx context.Context, message jsontext.Value, headers mcpcore.Headers, aside func(jsontext.Value)) (*Response, error) {
	return c.do(ctx, http.MethodPost, c.url, message, headers, aside)
}

// Health asks the health route that a gateway has below each endpoint.
func (c *Client) Health(ctx context.Context) (*Response, error) {
	return c.get(ctx, c.url.JoinPath("health"))
}

// Issuer returns the OAuth issuer that the endpoint's metadata names, or "" if it has none.
func (c *Client) Issuer(ctx context.Context) (string, error) {
	u := url.URL{Scheme: c.url.Scheme, Host: c.url.Host, Path: "/.well-known/oauth-protected-resource" + strings.TrimSuffix(c.url.Path, "/")}
	r, err := c.get(ctx, &u)
	if err != nil {
		return "", err
	}
	return c.Printable(Text(first(Member(r.Body, "authorization_servers")))), nil
}

func (c *Client) get(ctx context.Context, u *url.URL) (*Response, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.WithoutKey().do(ctx, http.MethodGet, u, nil, nil, nil)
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
	c.heard.Store(true)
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
