package module

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/envoy"
	"mcpgate/gate"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// decisionTime is how long the gate may take over a part of a request, unless it asks for longer.
const decisionTime = 10 * time.Second

const grpcUnknown, grpcUnimplemented = "2", "12"

// A need is what the gate has asked to be given next.
type need int

const (
	nothing need = iota
	requestBody
	responseHeaders
	responseBody
)

// A Filter handles one request. Its exported methods are Envoy's events. It holds every
// part of the request and the response back, so whatever goes wrong, nothing passes unchecked.
type Filter struct {
	adapter *Adapter
	stream  Stream
	mailbox mailbox

	// These are set when the request's headers arrive.
	exchange *gate.Exchange
	client   context.Context
	hangUp   context.CancelFunc

	// The rest belongs to the worker's thread.
	needs                       need
	requestEnded, responseEnded bool
	clientHeaders               mcpcore.Headers
	rpcID                       jsontext.Value // from when the request is forwarded until the gate replies
	heldReply                   *mcpcore.Reply
	response                    *gate.Response
	unreadResponse              bool // Envoy holds a part of the body, or its end
	inRequestEvent, forwarded   bool
	fromGRPC                    bool
	busy                        bool        // a goroutine is in the exchange
	overdue                     *time.Timer // while that is so, for a part of the request
	finished                    bool        // the client has had its reply, or is gone
}

// NewFilter is for each stream that Envoy opens.
func (a *Adapter) NewFilter(s Stream) *Filter {
	return &Filter{adapter: a, stream: s, mailbox: mailbox{stream: s}}
}

// RequestHeaders begins the exchange.
func (f *Filter) RequestHeaders(end bool) {
	f.handleRequest(func() {
		if !f.adapter.add(f) {
			f.fail("module_stopping")
			return
		}
		f.client, f.hangUp = context.WithCancel(context.Background())
		f.exchange, f.requestEnded = f.adapter.gate.Begin(proxy{f}), end
		headers := f.stream.Headers(Request)
		f.fromGRPC = strings.HasPrefix(headers.Get("content-type"), "application/grpc")
		address, _ := netip.ParseAddrPort(f.stream.Attribute(ClientAddress)) // the gate refuses a request with none
		request := gate.Request{
			Method: headers.Get(":method"), Target: headers.Get(":path"), Headers: headers, NoBody: end,
			Address: address.Addr(), Peer: f.stream.Attribute(PeerURI), Buffered: true, ChoosesCluster: true,
		}
		f.deliver(func(ctx context.Context) error { return f.exchange.RequestHeaders(ctx, request) })
	})
}

// RequestEnded is for the last part of the body, or the trailers. It reports whether Envoy is to go on with the request.
func (f *Filter) RequestEnded() (forward bool) {
	f.handleRequest(func() { f.requestEnded = true })
	return f.forwarded && !f.finished
}

func (f *Filter) handleRequest(event func()) {
	f.inRequestEvent = true
	f.handle(event)
	f.inRequestEvent = false
}

// ResponseHeaders reports whether Envoy is to pass the response on. That is so for the filter's own, and for one
// to a request that was never forwarded. That can only be Envoy's, such as a 408 for a body that did not arrive.
func (f *Filter) ResponseHeaders(end bool) (pass bool) {
	if !f.forwarded || f.finished {
		f.finish()
		return true
	}
	f.handle(func() {
		headers := f.stream.Headers(Response)
		status, _ := strconv.Atoi(headers.Get(":status"))
		f.response = &gate.Response{Status: status, Headers: headers, NoBody: end, Details: f.stream.Attribute(ResponseDetails)}
	})
	return false
}

// ResponseBody is for each part of the body, and for the trailers. Its result is that of ResponseHeaders.
// What the gate is not ready for stays in Envoy, which then stops reading from the upstream.
func (f *Filter) ResponseBody(end bool) (pass bool) {
	if !f.forwarded || f.finished {
		return true
	}
	f.handle(func() { f.unreadResponse, f.responseEnded = true, end })
	return false
}

// LocalReply comes before Envoy makes a reply. Its configuration gives an error of its own the JSON-RPC id.
func (f *Filter) LocalReply() {
	if f.rpcID != nil {
		f.stream.SetMetadata(envoy.MetadataNamespace, envoy.MetadataID, string(f.rpcID))
	}
}

// Woken follows [Stream.Wake].
func (f *Filter) Woken() {
	f.handle(func() {
		if f.heldReply != nil && !f.finished {
			f.reply(f.heldReply)
		}
	})
}

// Destroy is the last event, however the stream ended.
func (f *Filter) Destroy() {
	f.mailbox.close()
	f.finish()
}

// handle takes an event, and then goes on for as long as the gate has decisions, or Envoy has what it needs.
func (f *Filter) handle(event func()) {
	defer func() {
		if fault := recover(); fault != nil {
			f.adapter.gate.LogPanic(fault)
			f.fail(errPanic.Error())
		}
	}()
	f.mailbox.enter()
	for work := event; work != nil; work = f.mailbox.next() {
		work()
		if !f.busy && !f.finished {
			f.deliverNext()
		}
	}
}

// deliverNext gives the gate what it needs, if Envoy has that.
func (f *Filter) deliverNext() {
	switch {
	case f.needs == requestBody && f.requestEnded:
		f.needs = nothing
		body := f.stream.TakeBody(Request)
		f.deliver(func(ctx context.Context) error { return f.exchange.RequestBody(ctx, body) })
	case f.needs == responseHeaders && f.response != nil:
		f.needs = nothing
		response := *f.response
		part := func(ctx context.Context) error { return f.exchange.ResponseHeaders(ctx, response) }
		if upstream.DeliveryOf(response.Details) == upstream.Answered {
			f.deliver(part)
		} else { // Envoy is in the middle of a reply of its own
			f.deliverLater(part)
		}
	case f.needs == responseBody && f.unreadResponse:
		f.unreadResponse = false
		part, last := f.stream.TakeBody(Response), f.responseEnded
		f.deliver(func(ctx context.Context) error { return f.exchange.ResponseBody(ctx, part, last) })
	}
}

// deliver calls a method of the exchange here if that takes no waiting, and otherwise in a goroutine.
func (f *Filter) deliver(part func(context.Context) error) {
	if err := part(gate.NoWait(f.client)); errors.Is(err, gate.ErrWouldWait) {
		f.deliverLater(part)
	} else if err != nil {
		f.fail(err.Error())
	}
}

func (f *Filter) deliverLater(part func(context.Context) error) {
	f.busy = true
	if !f.forwarded { // after that, the gate and the route each have a deadline
		f.overdue = time.AfterFunc(decisionTime, func() { f.post(func() { f.fail("module_timeout") }) })
	}
	overdue := f.overdue
	f.adapter.helpers.do(func() {
		err := f.guard(part)
		if overdue != nil {
			overdue.Stop()
		}
		f.post(func() {
			f.busy = false
			if err != nil {
				f.fail(err.Error())
			}
		})
	})
}

var errPanic = errors.New("module_panic")

// guard runs a part off the worker's thread, where a panic would end Envoy.
func (f *Filter) guard(part func(context.Context) error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			f.adapter.gate.LogPanic(fault)
			err = errPanic
		}
	}()
	return part(f.client)
}

// post has the worker do some work. It may be called on any thread.
func (f *Filter) post(work func()) { f.mailbox.post(work) }

// fail has Envoy make an error of its own, which its configuration turns into JSON-RPC and logs with the cause.
func (f *Filter) fail(cause string) {
	if !f.finished {
		f.adapter.failures.Inc()
		f.respond(&mcpcore.Reply{Status: http.StatusInternalServerError}, cause)
	}
}

func (f *Filter) respond(reply *mcpcore.Reply, details string) {
	if f.fromGRPC { // Envoy answers it with a 200, and would add the gRPC status OK
		status := grpcUnknown
		if reply.Status == http.StatusNotFound {
			status = grpcUnimplemented
		}
		reply.Headers.Add("grpc-status", status)
	}
	f.finished = true // Envoy may send the stream's last events from inside Respond
	f.stream.Respond(reply, details)
	f.closeExchange()
}

// reply is [Filter.respond] for the gate's own replies.
func (f *Filter) reply(reply *mcpcore.Reply) {
	if f.inRequestEvent { // Envoy would take a second to close an HTTP/1 connection that is not kept alive
		f.heldReply = reply
		f.stream.Wake()
		return
	}
	f.rpcID = nil
	f.respond(reply, envoy.ModuleReply)
}

// finish is for a stream that ends without the gate.
func (f *Filter) finish() {
	if !f.finished {
		f.finished = true
		f.closeExchange()
	}
}

func (f *Filter) closeExchange() {
	if f.exchange == nil {
		return
	}
	f.hangUp()
	if f.closeAtOnce() {
		f.adapter.remove(f)
		return
	}
	f.adapter.helpers.do(func() {
		defer f.adapter.remove(f)
		_ = f.guard(f.exchange.Close) // a panic is logged, and there is no client left to tell
	})
}

func (f *Filter) closeAtOnce() bool {
	return !errors.Is(f.guard(func(ctx context.Context) error { return f.exchange.Close(gate.NoWait(ctx)) }), gate.ErrWouldWait)
}
