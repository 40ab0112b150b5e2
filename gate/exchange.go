package gate

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// deadlineGrace lets the proxy time a call out first, if it knows the tool's timeout.
const deadlineGrace = time.Second

// A Request is the head of a client's request.
type Request struct {
	// Target is the path and the query.
	Method, Target string
	Headers        mcpcore.Headers
	// NoBody is set if the request ended with its headers.
	NoBody bool
	// Address is the client's, as the proxy sees it. The gate believes no header on this.
	Address netip.Addr
	// Peer is the URI in a client certificate that the proxy verified.
	Peer string
	// Buffered says that the proxy holds back each message until the gate has seen all of it.
	Buffered bool
}

// A Response is the head of what came back, from the upstream or from the proxy itself.
type Response struct {
	Status  int
	Headers mcpcore.Headers
	// NoBody is set if the response ended with its headers.
	NoBody bool
	// Details is the proxy's account of where the response came from: see [deliveryOf].
	Details string
}

// A Proxy carries out the gate's decisions on one request. An adapter implements
// it. The exchange calls one method at a time: exactly one for each part of a
// message that it is given, and Reply if the upstream misses its deadline.
//
// Strip is always the headers that the proxy received. None may be passed on.
type Proxy interface {
	// ReadRequestBody replaces the request's headers, and goes on to its body.
	ReadRequestBody(strip, set mcpcore.Headers) error
	// Forward sends a request upstream in place of the client's. An error must
	// mean that it was not sent.
	Forward(*upstream.Request) error
	// StripTrailers removes the trailers of a request that is being forwarded.
	StripTrailers(strip mcpcore.Headers) error
	// ReadResponseBody holds back the response's headers, and goes on to its body.
	ReadResponseBody() error
	// ReplaceResponse answers the client in place of a response that has been read whole.
	ReplaceResponse(strip mcpcore.Headers, reply *mcpcore.Reply) error
	// Reply answers the client at any other time, and cancels what was forwarded.
	Reply(*mcpcore.Reply) error
}

// A phase is what an exchange is waiting for.
type phase int

const (
	awaitingRequestHeaders phase = iota
	awaitingRequestBody
	awaitingResponseHeaders
	awaitingResponseBody
	ended
)

// An Exchange takes one call through the stages, as the proxy delivers the parts
// of the request and the response. It refuses a part that comes out of order, so
// an adapter needs no state of its own. Any error is the [Proxy]'s.
type Exchange struct {
	proxy Proxy

	mu       sync.Mutex // the deadline fires on another goroutine
	phase    phase
	deadline *time.Timer
	headOnly bool // the upstream request is a HEAD, so its response announces a body and has none
	call     call
}

// Begin starts an exchange. It must be closed.
func (g *Gate) Begin(proxy Proxy) *Exchange {
	id := rand.Text()
	return &Exchange{proxy: proxy, call: call{
		gate:         g,
		replier:      mcpcore.Replier{RequestID: id},
		replyHeaders: append(make(mcpcore.Headers, 0, 4), mcpcore.Header{Name: "x-request-id", Value: id}),
		record:       record{method: methodOther, outcome: outcomeOK},
	}}
}

// RequestHeaders checks what can be checked without the body.
func (x *Exchange) RequestHeaders(ctx context.Context, r Request) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.phase != awaitingRequestHeaders {
		return x.refuse(ctx, errMisconfigured())
	}
	x.call.request, x.call.arrived = r, time.Now()
	if reply := run(ctx, onRequestHeaders, &x.call); reply != nil {
		return x.reply(ctx, reply)
	}
	// Envoy Gateway shows the gate no trailers, and would forward an empty request that has some.
	if r.NoBody || r.Headers.Get("content-length") == "0" {
		return x.checkRequest(ctx, nil)
	}
	// The client's headers go before the body is even read, so that no path through
	// the proxy takes them upstream. The id is for the API, and for the proxy's own errors.
	x.phase = awaitingRequestBody
	return x.proxy.ReadRequestBody(r.Headers, mcpcore.Headers{{Name: "x-request-id", Value: x.call.replier.RequestID}})
}

// RequestBody replies to the request, or forwards it. The context ends when the client leaves.
func (x *Exchange) RequestBody(ctx context.Context, body []byte) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.phase != awaitingRequestBody {
		return x.refuse(ctx, errMisconfigured())
	}
	return x.checkRequest(ctx, body)
}

// RequestTrailers keeps a client's trailers from the upstream.
func (x *Exchange) RequestTrailers(ctx context.Context, trailers mcpcore.Headers) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch x.phase {
	case awaitingRequestBody: // there was no body, and the proxy would forward the request unchecked
		return x.checkRequest(ctx, nil)
	case awaitingResponseHeaders:
		return x.proxy.StripTrailers(trailers)
	}
	return x.refuse(ctx, errMisconfigured())
}

func (x *Exchange) checkRequest(ctx context.Context, body []byte) error {
	c := &x.call
	c.body, c.arrived = body, time.Now() // a slow sender must not stretch how old a cached identity may be
	if reply := run(ctx, onRequestBody, c); reply != nil {
		return x.reply(ctx, reply)
	}

	request := c.upstream
	c.upstream = nil // its body may be large, and the upstream slow
	x.phase = awaitingResponseHeaders
	x.headOnly = request.Method == http.MethodHead
	x.deadline = time.AfterFunc(request.Timeout+deadlineGrace, func() { x.timeOut(ctx) })
	c.delivery = inFlight
	err := x.proxy.Forward(request)
	if err != nil {
		c.delivery = notSent
	}
	return err
}

// ResponseHeaders replies at once if there is no body to read, or one too large.
func (x *Exchange) ResponseHeaders(ctx context.Context, r Response) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.phase < awaitingResponseHeaders: // the proxy's own refusal, such as a 413
		return x.refuse(ctx, errEndedByProxy(r.Status))
	case x.phase > awaitingResponseHeaders:
		return x.refuse(ctx, errMisconfigured())
	}

	c := &x.call
	c.delivery = deliveryOf(r.Details)
	c.response = upstream.Response{Status: r.Status, Headers: r.Headers}
	switch length, _ := strconv.Atoi(r.Headers.Get("content-length")); {
	case length > mcpcore.MaxAnswerBytes && !x.headOnly:
		// Once the body overflows its buffer, the proxy drops the response without asking.
		c.response.BodyErr = upstream.ErrTooLarge
	case !r.NoBody:
		c.response.BodyErr = upstream.ErrIncomplete
		x.phase = awaitingResponseBody
		return x.proxy.ReadResponseBody()
	}
	return x.reply(ctx, run(ctx, onResponse, c))
}

// ResponseBody turns the response into the reply.
func (x *Exchange) ResponseBody(ctx context.Context, body []byte) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.phase != awaitingResponseBody {
		return x.refuse(ctx, errMisconfigured())
	}
	c := &x.call
	c.response.Body, c.response.BodyErr = body, nil
	reply := run(ctx, onResponse, c)
	x.end(ctx, reply)
	return x.proxy.ReplaceResponse(c.response.Headers, reply)
}

// Unexpected refuses the request, because the proxy sent something that has no method here.
func (x *Exchange) Unexpected(ctx context.Context) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.refuse(ctx, errMisconfigured())
}

// timeOut ends a call whose response is overdue. The gate keeps this deadline
// because not every proxy can be told a tool's timeout: Envoy Gateway forbids it.
func (x *Exchange) timeOut(ctx context.Context) {
	x.mu.Lock()
	defer x.mu.Unlock()
	// If the proxy fails here, the adapter finds out when it next reads from it.
	switch x.phase {
	case awaitingResponseHeaders:
		x.call.delivery = timedOut
		_ = x.reply(ctx, run(ctx, onResponse, &x.call))
	case awaitingResponseBody:
		_ = x.refuse(ctx, mcpcore.OutcomeUnknown.Errorf("the API's answer did not end in time; if this was a write, it may have run: retry with the same idempotency key"))
	}
}

// Ended reports whether the client has been given its reply. Until then, the
// adapter must never let the proxy go on without the gate.
func (x *Exchange) Ended() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.phase == ended
}

// Close ends the exchange, whether or not there was a reply, and reports it.
func (x *Exchange) Close(ctx context.Context) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.phase != ended {
		x.end(ctx, nil)
	}
	run(ctx, onClose, &x.call)
}

// refuse replies with an error, unless the deadline has already replied.
func (x *Exchange) refuse(ctx context.Context, err *mcpcore.Error) error {
	if x.phase == ended {
		return nil
	}
	return x.reply(ctx, x.call.refuse(err))
}

func (x *Exchange) reply(ctx context.Context, reply *mcpcore.Reply) error {
	x.end(ctx, reply)
	return x.proxy.Reply(reply)
}

// end settles the call's claim and frees its slots. It comes before the reply
// leaves, so that a client which calls again on seeing the reply finds both done.
// The reply is nil if the client left first.
func (x *Exchange) end(ctx context.Context, reply *mcpcore.Reply) {
	c := &x.call
	x.phase = ended
	if x.deadline != nil {
		x.deadline.Stop()
	}
	run(ctx, onEnd, c)
	c.releaseSlots()
	c.record.ended = time.Now()
	if reply == nil {
		c.record.outcome = outcomeAbandoned
		return
	}
	reply.Headers = append(reply.Headers, c.replyHeaders...)
}

// errEndedByProxy reports a response to a request that the gate never forwarded.
func errEndedByProxy(status int) *mcpcore.Error {
	switch {
	case status == http.StatusRequestEntityTooLarge:
		return mcpcore.ErrTooLarge()
	case status < http.StatusBadRequest: // nothing unchecked may pass for a result
		status = http.StatusBadGateway
	}
	kind := mcpcore.InvalidRequest
	kind.Status = status
	return kind.Errorf("the proxy ended the request before it was read: %s", http.StatusText(status))
}
