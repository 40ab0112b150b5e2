package kind

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/internal/egress"
	"mcpgate/internal/origin"
	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

const (
	// maxResponseBytes leaves room for a result of 1 MiB to hold the body twice.
	maxResponseBytes = 500 << 10
	maxExcerptBytes  = 1 << 10
	maxRedirects     = 5
)

// CheckAddress refuses an http spec whose host is not public. A call checks again, as it dials.
func (e *Engine) CheckAddress(ctx context.Context, s *Spec) error {
	if host, fixed := s.request.fixedHost(); fixed && e.guard.CheckHost(ctx, host) != nil {
		return errNotPublic().With("field", "url")
	}
	return nil
}

func errNotPublic() *fault.Error {
	return fault.HostNotAllowed.Errorf("the URL leads to a private or loopback address, or to this host itself; use a public host, or ask the operator to allow it")
}

// Sends reports whether a call of a spec sends an http request.
func (s *Spec) Sends(mode Mode) bool {
	return s.Kind == HTTP && (mode == SendAll || mode == SendGET && s.request.method == http.MethodGet)
}

func (e *Engine) runHTTP(ctx context.Context, s *Spec, in Invocation) (jsontext.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, body, err := s.request.build(ctx, in)
	if err != nil {
		return nil, err
	}
	if !s.Sends(in.Mode) {
		return showRequest(request, body, s.request.bodyIsJSON)
	}
	value, err := e.exchange(request, s.request.response, in)
	if err != nil {
		failure := explainFailure(err, in)
		failure.Ran = connected.Load()
		return nil, failure
	}
	return value, nil
}

func showRequest(request *http.Request, body string, isJSON bool) (jsontext.Value, error) {
	type shown struct {
		Method  string            `json:"method"`
		URL     string            `json:"url"`
		Headers map[string]string `json:"headers"`
		Body    jsontext.Value    `json:"body,omitzero"`
	}
	s := shown{Method: request.Method, URL: request.URL.String(), Headers: map[string]string{}}
	for name := range request.Header {
		s.Headers[strings.ToLower(name)] = request.Header.Get(name)
	}
	if isJSON {
		s.Body = jsontext.Value(body)
	} else if body != "" {
		s.Body = mcpcore.String(body)
	}
	return json.Marshal(struct {
		Sent    bool  `json:"sent"`
		Request shown `json:"request"`
	}{false, s}, json.Deterministic(true))
}

func (e *Engine) exchange(request *http.Request, format string, in Invocation) (jsontext.Value, error) {
	client := http.Client{Transport: e.transport, CheckRedirect: stayAtOrigin}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes+1))
	if response.StatusCode >= http.StatusBadRequest {
		return nil, errStatus(response, printable.Cut(in.Mask.Text(string(raw)), maxExcerptBytes))
	}
	if err != nil {
		return nil, err
	}
	body := bodyValue(raw, format, response.Header.Get("Content-Type"))
	if max(len(raw), len(body)) > maxResponseBytes {
		return nil, fault.ResponseTooLarge.Errorf("the response is over %d bytes; ask the server for less, such as one page", maxResponseBytes).With("limit_bytes", maxResponseBytes)
	}
	var headers, result mcpcore.Object
	for _, name := range []string{"content-type", "retry-after", "x-request-id"} {
		if value := response.Header.Get(name); value != "" {
			headers.Add(name, mcpcore.String(value))
		}
	}
	result.Add("status", []byte(strconv.Itoa(response.StatusCode)))
	result.Add("headers", headers.JSON())
	result.Add("body", body)
	result.Add("payload", body)
	return result.JSON(), nil
}

// stayAtOrigin keeps a secret, in whichever header or body it is, from following a redirect elsewhere.
func stayAtOrigin(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer")
	switch {
	case !origin.Same(next.URL, via[0].URL):
		return fault.HostNotAllowed.Errorf("the server redirects to another origin, %s, which is not followed; publish the tool with the final URL", mcpcore.Quote(next.URL.Scheme+"://"+next.URL.Host))
	case len(via) > maxRedirects:
		return fault.UpstreamError.Errorf("the server redirects more than %d times; publish the tool with the final URL", maxRedirects)
	}
	return nil
}

// bodyValue falls back to text, because the request has had its effect, and the caller needs the answer.
func bodyValue(raw []byte, format, contentType string) jsontext.Value {
	if format == "json" || format == "" && strings.Contains(strings.ToLower(contentType), "json") {
		if compact, err := jsontext.AppendFormat(nil, bytes.TrimPrefix(raw, []byte("\ufeff")), mcpcore.Lenient...); err == nil {
			return compact
		}
	}
	return mcpcore.String(string(raw))
}

func errStatus(response *http.Response, excerpt string) error {
	code, advice := fault.UpstreamClientError, "check the arguments, and the tool's URL and body"
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		code, advice = fault.UpstreamAuth, "check the tool's credential, which host.secret.set replaces"
	case status == http.StatusTooManyRequests:
		code, advice = fault.UpstreamRateLimited, "wait, and call again"
	case status >= http.StatusInternalServerError:
		code, advice = fault.UpstreamError, "see body_excerpt for its reason"
	}
	failure := code.Errorf("the server answered %d; %s", response.StatusCode, advice).With("upstream_status", response.StatusCode).With("body_excerpt", excerpt)
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		failure = failure.With("retry_after_s", seconds)
	}
	return failure
}

// explainFailure never quotes err, which has the URL and the addresses that it resolved to.
func explainFailure(err error, in Invocation) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if network, ok := errors.AsType[net.Error](err); errors.Is(err, egress.ErrNotPublic) {
		return errNotPublic()
	} else if ok && network.Timeout() {
		return fault.UpstreamTimeout.Errorf("the server did not answer within %s; if it needs longer, publish the tool with a higher timeout_s", in.Timeout)
	}
	return fault.UpstreamUnreachable.Errorf("%s; check the URL, and that the server is up", egress.Reason(err))
}
