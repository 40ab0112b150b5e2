package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"sync"
	"time"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// replyTime is how long after a tool's timeout the proxy still waits for the gate.
// The gate must be the one to time a call out: the proxy's own error has no JSON-RPC id.
const replyTime = 10 * time.Second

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
// an adapter needs no state of its own. Any error is the [Proxy]'s, or [ErrWouldWait].
type Exchange struct {
	proxy Proxy

	mu    sync.Mutex // the deadline fires on another goroutine
	phase phase
	timer *time.Timer
	call  call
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

// lock returns the client's own context. Under [NoWait] it fails if the deadline is ending the call.
func (x *Exchange) lock(ctx context.Context) (client context.Context, ok bool) {
	marked, noWait := ctx.(noWaitContext)
	if !noWait {
		x.mu.Lock()
		return ctx, true
	}
	if !x.mu.TryLock() {
		return nil, false
	}
	x.call.noWait = true
	return marked.Context, true
}

func (x *Exchange) unlock() {
	x.call.noWait = false
	x.mu.Unlock()
}

// RequestHeaders checks what can be checked without the body.
func (x *Exchange) RequestHeaders(ctx context.Context, r Request) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	if x.phase != awaitingRequestHeaders {
		return x.refuse(ctx, errMisconfigured())
	}
	// Envoy Gateway shows the gate no trailers, and would forward an empty request that has some.
	empty := r.NoBody || r.Headers.Get("content-length") == "0"
	if empty && x.call.noWait {
		return ErrWouldWait
	}
	x.call.request, x.call.arrived = r, time.Now()
	if reply := run(ctx, onRequestHeaders, &x.call); reply != nil {
		return x.reply(ctx, reply)
	}
	if empty {
		return x.checkRequest(ctx, nil)
	}
	// The client's headers go before the body is even read, so that no path through
	// the proxy takes them upstream. The id is for the API, and for the proxy's own errors.
	x.phase = awaitingRequestBody
	return x.proxy.ReadRequestBody(r.Headers, mcpcore.Headers{{Name: "x-request-id", Value: x.call.replier.RequestID}})
}

// RequestBody replies to the request, or forwards it. The context ends when the client leaves.
func (x *Exchange) RequestBody(ctx context.Context, body []byte) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	if x.phase != awaitingRequestBody {
		return x.refuse(ctx, errMisconfigured())
	}
	return x.checkRequest(ctx, body)
}

// RequestTrailers keeps a client's trailers from the upstream.
func (x *Exchange) RequestTrailers(ctx context.Context, trailers mcpcore.Headers) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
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
	if c.resumeAt == 0 {
		c.body, c.arrived = body, time.Now() // a slow sender must not stretch how old a cached identity may be
	}
	if reply := run(ctx, onRequestBody, c); reply != nil {
		return x.reply(ctx, cmp.Or(c.countIfDeferred(ctx), reply))
	}

	request := c.upstream
	c.upstream = nil // its body may be large, and the upstream slow
	if c.needsRelay(request) {
		return x.relay(ctx, request)
	}
	x.phase = awaitingResponseHeaders
	x.timer = time.AfterFunc(request.Timeout, func() { x.timeOut(ctx) })
	request.Timeout += replyTime
	c.delivery = upstream.InFlight
	err := x.proxy.Forward(request, c.replier.ID)
	if err != nil {
		c.delivery = upstream.NotSent
	}
	return err
}

// ResponseHeaders replies at once if there is no body to read, or one too large.
// After a redirect, the relay takes over.
func (x *Exchange) ResponseHeaders(ctx context.Context, r Response) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	switch {
	case x.phase < awaitingResponseHeaders: // the proxy's own refusal, such as a 413
		return x.refuse(ctx, x.call.errEndedByProxy(r.Status))
	case x.phase > awaitingResponseHeaders:
		return x.refuse(ctx, errMisconfigured())
	}

	c := &x.call
	if c.noWait && (r.Status/100 == 3 || r.NoBody || (&upstream.Response{Headers: r.Headers}).Length() > mcpcore.MaxAnswerBytes) {
		return ErrWouldWait
	}
	c.delivery, c.deliveryCause = upstream.DeliveryOf(r.Details), r.Details
	c.response = upstream.Response{Status: r.Status, Headers: r.Headers, Request: c.sent.request}
	if next := c.redirect(); next != nil {
		return x.relay(ctx, next)
	}
	if err := c.expectAnswer(); err != nil || r.NoBody {
		c.response.BodyErr = err
		return x.finish(ctx, x.proxy.Reply)
	}
	x.phase = awaitingResponseBody
	return x.proxy.ReadResponseBody()
}

// ResponseBody takes the body, or its next part. After the last, it replies.
func (x *Exchange) ResponseBody(ctx context.Context, part []byte, last bool) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	if x.phase != awaitingResponseBody {
		return x.refuse(ctx, errMisconfigured())
	}
	c := &x.call
	if c.noWait && c.answerMayWait(part, last) {
		return ErrWouldWait
	}
	hadAnswer := c.hasAnswer()
	if err := c.addToAnswer(ctx, part, last); err != nil {
		c.response.BodyErr = err
		return x.finish(ctx, x.proxy.Reply)
	}
	if !last {
		if c.hasAnswer() && !hadAnswer {
			x.timer.Reset(streamEndWait)
		}
		return nil
	}
	return x.finish(ctx, func(reply *mcpcore.Reply) error { return x.proxy.ReplaceResponse(c.response.Headers, reply) })
}

// finish interprets the response, and sends the reply. A read that there is no
// memory for is shed. A write has run by now, and must be told so.
func (x *Exchange) finish(ctx context.Context, send func(*mcpcore.Reply) error) error {
	c := &x.call
	rendering, ok := c.reserveRendering(ctx)
	defer rendering.release()
	if !c.tool.Write && (!ok || errors.Is(c.response.BodyErr, upstream.ErrNoMemory)) {
		c.response.BodyErr = nil // the upstream is not at fault
		return send(x.end(ctx, c.refuse(errNoMemory(c))))
	}
	return send(x.end(ctx, run(ctx, onResponse, c)))
}

// Unexpected refuses the request, because the proxy sent something that has no method here.
func (x *Exchange) Unexpected(ctx context.Context) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	return x.refuse(ctx, errMisconfigured())
}

// timeOut ends a call whose response is overdue, or has stalled.
func (x *Exchange) timeOut(ctx context.Context) {
	x.mu.Lock()
	defer x.mu.Unlock()
	defer func() { // No adapter is on this goroutine's stack. The proxy's own timeout ends the call.
		if fault := recover(); fault != nil {
			x.call.gate.LogPanic(fault)
		}
	}()
	if x.phase == ended {
		return
	}
	if x.phase == awaitingResponseHeaders {
		x.call.delivery = upstream.TimedOut
	}
	_ = x.finish(ctx, x.proxy.Reply) // the adapter finds out when it next reads from the proxy
}

// Ended reports whether the client has been given its reply. Until then, the
// adapter must never let the proxy go on without the gate.
func (x *Exchange) Ended() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.phase == ended
}

// HasLargeReply reports whether the adapter must wait for the proxy to take the
// reply, before it calls Close. Until then the reply counts as being on its way.
func (x *Exchange) HasLargeReply() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.call.chargedReply != nil
}

// Close ends the exchange, whether or not there was a reply, and reports it.
func (x *Exchange) Close(ctx context.Context) error {
	ctx, ok := x.lock(ctx)
	if !ok {
		return ErrWouldWait
	}
	defer x.unlock()
	c := &x.call
	if x.phase != ended && c.noWait {
		return ErrWouldWait
	}
	if x.phase != ended {
		x.end(ctx, nil)
	}
	if c.chargedReply != nil {
		c.gate.memory.replies.handOver(c.chargedReply)
	}
	run(ctx, onClose, c)
	return nil
}

// refuse replies with an error, unless the deadline has already replied.
func (x *Exchange) refuse(ctx context.Context, err *mcpcore.Error) error {
	if x.phase == ended {
		return nil
	}
	if x.call.noWait {
		return ErrWouldWait
	}
	return x.reply(ctx, x.call.refuse(err))
}

func (x *Exchange) reply(ctx context.Context, reply *mcpcore.Reply) error {
	if reply == wouldWait {
		return ErrWouldWait
	}
	return x.proxy.Reply(x.end(ctx, reply))
}

// end settles the call's claim, frees its slots, and returns the reply to send. It
// comes before the reply leaves, so that a client which calls again on seeing the
// reply finds both done. The reply is nil if the proxy ended the request first.
func (x *Exchange) end(ctx context.Context, reply *mcpcore.Reply) *mcpcore.Reply {
	c := &x.call
	x.phase, c.resumeAt = ended, 0
	if x.timer != nil {
		x.timer.Stop()
	}
	c.clientLeft = reply == nil || ctx.Err() != nil
	run(ctx, onEnd, c)
	if c.clientLeft {
		c.recordNoReply()
	} else {
		reply = c.chargeReply(reply)
		reply.Headers = append(reply.Headers, c.replyHeaders...)
	}
	c.answer, c.response.Body, c.result, c.output = answer{}, nil, nil, nil // they may be large, and the proxy slow
	c.sent.request, c.response.Request = nil, nil
	c.releaseSlots()
	c.record.ended = time.Now()
	return reply
}

// errEndedByProxy reports a response to a request that the gate never forwarded.
func (c *call) errEndedByProxy(status int) *mcpcore.Error {
	switch {
	case status == http.StatusRequestEntityTooLarge:
		return c.errTooLarge()
	case status < http.StatusBadRequest: // nothing unchecked may pass for a result
		status = http.StatusBadGateway
	}
	kind := mcpcore.InvalidRequest
	kind.Status = status
	return kind.Errorf("the proxy ended the request before it was read: %s", http.StatusText(status))
}
