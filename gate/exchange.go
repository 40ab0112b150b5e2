package gate

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// A Request is the head of a client's request.
type Request struct {
	Method string
	// Target is the path and the query.
	Target  string
	Headers mcpcore.Headers
	Address netip.Addr
	// Peer is the URI in a client certificate that the proxy verified.
	Peer string
}

// A Verdict is the gate's word on a request. Exactly one field is set.
type Verdict struct {
	Reply   *mcpcore.Reply
	Forward *Forward
}

// An Exchange is one request and its response. Its methods are called in this
// order until one gives a reply: Head, Body, ResponseHead, ResponseBody. Close
// is always called. It is not safe for concurrent use.
type Exchange struct {
	gate     *Gate
	endpoint *Endpoint
	request  Request
	query    string
	arrived  time.Time
	replier  mcpcore.Replier
	// extra holds the headers that any reply to this request carries.
	extra mcpcore.Headers
	// caller is set once it is known, and call once a tool is named.
	caller *identity.Caller
	call   *call
	// bySession is set for a caller that presented only a session.
	bySession bool

	report report
	spans  spans
}

// Begin starts an exchange.
func (g *Gate) Begin() *Exchange {
	x := &Exchange{gate: g, replier: mcpcore.Replier{RequestID: rand.Text()}, report: report{method: methodOther, outcome: outcomeOK}}
	x.extra = append(make(mcpcore.Headers, 0, 4), mcpcore.Header{Name: "x-request-id", Value: x.replier.RequestID})
	return x
}

// RequestID names the exchange in its reply and in the audit log.
func (x *Exchange) RequestID() string { return x.replier.RequestID }

// Head checks what can be checked without the body. It returns nil if the
// body is needed.
func (x *Exchange) Head(r Request) *mcpcore.Reply {
	x.request, x.arrived = r, time.Now()
	path, query, _ := strings.Cut(r.Target, "?")
	e, door := x.gate.route(path)
	if e == nil {
		return x.Fail(mcpcore.NotFound.Errorf("there is no endpoint at %s", mcpcore.Quote(path)))
	}
	x.endpoint, x.query = e, query
	x.replier.Server = mcpcore.Server{Name: e.Catalog.Name, Version: x.gate.Version}
	modern := mcpcore.Version(r.Headers.Single(mcpcore.HeaderVersion)).Modern()
	if e.Kenwea && !modern && !r.Headers.AcceptsEventStream() {
		x.replier.Form = mcpcore.KenweaClient
	}
	if door == metadataDoor {
		return x.resourceMetadata()
	}
	if err := x.checkOrigin(); err != nil {
		return x.Fail(err)
	}

	switch {
	case r.Method == http.MethodOptions:
		return x.preflight()
	case door == healthDoor && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		return x.health()
	case door == healthDoor:
		return x.refuseMethod("GET")
	case r.Method == http.MethodPost:
		return x.checkPost()
	case r.Method == http.MethodGet && x.replier.Form == mcpcore.KenweaClient:
		// Only for Kenwea's clients: a 200 sends stock ones into an endless loop of GETs.
		return x.status(`{"status":"stream_ready","mode":"poll_or_event_stream"}`)
	case r.Method == http.MethodDelete && e.Sessions && !modern:
		return x.endSession()
	}
	return x.refuseMethod("POST")
}

func (x *Exchange) checkPost() *mcpcore.Reply {
	if length, _ := strconv.Atoi(x.request.Headers.Get("content-length")); length > mcpcore.MaxRequestBytes {
		return x.Fail(mcpcore.ErrTooLarge())
	}
	if err := x.request.Headers.CheckContent(); err != nil {
		return x.Fail(err)
	}
	return nil
}

// Body decides on a request whose head has passed. The context is the client's.
func (x *Exchange) Body(ctx context.Context, body []byte) Verdict {
	x.arrived = time.Now() // a slow sender does not stretch how old an identity may be
	verdict, err := x.dispatch(ctx, body)
	if err != nil {
		return Verdict{Reply: x.Fail(err)}
	}
	return verdict
}

// Fail returns the reply that reports err to this exchange's client.
func (x *Exchange) Fail(err *mcpcore.Error) *mcpcore.Reply {
	x.reportFailure(err)
	return x.finish(x.replier.Fail(err))
}

// Close ends the exchange, whether or not it was answered.
func (x *Exchange) Close() {
	x.call.abandon()
	x.publish()
}

// finish frees the call's places before the reply leaves, so that a call made
// on seeing it finds them free.
func (x *Exchange) finish(reply mcpcore.Reply) *mcpcore.Reply {
	x.call.abandon()
	x.report.ended = time.Now()
	reply.Headers = append(reply.Headers, x.extra...)
	return &reply
}

func (x *Exchange) answer(reply mcpcore.Reply) (Verdict, *mcpcore.Error) {
	return Verdict{Reply: x.finish(reply)}, nil
}

func (x *Exchange) status(body string) *mcpcore.Reply {
	return x.finish(mcpcore.JSON(http.StatusOK, []byte(body)))
}

func (x *Exchange) health() *mcpcore.Reply {
	if x.endpoint.Kenwea {
		return x.status(`{"status":"ok"}`)
	}
	name, _ := jsontext.AppendQuote(nil, x.endpoint.Catalog.Name)
	return x.status(`{"status":"ok","server":` + string(name) + `}`)
}

func (x *Exchange) refuseMethod(allowed string) *mcpcore.Reply {
	x.extra.Add("allow", allowed)
	return x.Fail(mcpcore.MethodNotAllowed.Errorf("%s is not served here; use %s", mcpcore.Quote(x.request.Method), allowed))
}
