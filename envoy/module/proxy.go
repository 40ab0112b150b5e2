package module

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"mcpgate/envoy"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// Under ext_proc Envoy refuses such a header. From a module it takes any bytes.
var errBadHeader = errors.New("module_invalid_header")

// proxy implements [gate.Proxy]. The gate may call it on any thread, so each method only posts its work.
type proxy struct{ *Filter }

// decide drops a decision that finds the stream finished.
func (p proxy) decide(work func()) error {
	p.post(func() {
		if !p.finished {
			work()
		}
	})
	return nil
}

// ReadRequestBody leaves the client's headers for Forward to remove. Nothing else lets the request go on.
func (p proxy) ReadRequestBody(strip, set mcpcore.Headers) error {
	return p.decide(func() {
		p.change(Request, nil, set)
		p.clientHeaders = slices.DeleteFunc(slices.Clone(strip), func(h mcpcore.Header) bool { return has(set, h.Name) })
		p.needs = requestBody
	})
}

func (p proxy) Forward(r *upstream.Request, id jsontext.Value) error {
	set := envoy.ForwardHeaders(r, true)
	set.Add("content-length", strconv.Itoa(len(r.Body)))
	if !valid(set) {
		return errBadHeader
	}
	return p.decide(func() {
		p.change(Request, p.clientHeaders, set)
		p.change(RequestTrailers, p.stream.Headers(RequestTrailers), nil)
		if envoy.FitsMetadata(id) {
			p.rpcID = id
		}
		p.stream.SetRequestBody(r.Body)
		p.forwarded, p.needs = true, responseHeaders
		if !p.inRequestEvent && !p.finished {
			p.stream.ContinueRequest()
		}
	})
}

// StripTrailers is never called. The gate gets a body only once the request has ended, and Forward removes the trailers.
func (proxy) StripTrailers(mcpcore.Headers) error { return nil }

func (p proxy) ReadResponseBody() error {
	return p.decide(func() { p.needs = responseBody })
}

func (p proxy) ReplaceResponse(_ mcpcore.Headers, reply *mcpcore.Reply) error { return p.Reply(reply) }

func (p proxy) Reply(reply *mcpcore.Reply) error {
	if !valid(reply.Headers) {
		return errBadHeader
	}
	return p.decide(func() { p.reply(reply) })
}

// AllowTime is called by the goroutine for which the timer was started.
func (p proxy) AllowTime(d time.Duration) error {
	if p.overdue != nil {
		p.overdue.Reset(d)
	}
	return nil
}

func (p proxy) change(part Part, strip, set mcpcore.Headers) {
	for _, header := range strip {
		if header.Name[0] != ':' && !has(set, header.Name) {
			p.stream.SetHeader(part, header.Name, "")
		}
	}
	for _, header := range set {
		p.stream.SetHeader(part, header.Name, header.Value)
	}
}

func has(headers mcpcore.Headers, name string) bool {
	return slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return h.Name == name })
}

func valid(headers mcpcore.Headers) bool {
	return !slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return !httpguts.ValidHeaderFieldValue(h.Value) })
}
