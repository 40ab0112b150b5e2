package gate

import (
	"net/netip"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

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
	// ChoosesCluster says that the proxy forwards to the cluster that a request names, and not by the client's path.
	ChoosesCluster bool
}

// A Response is the head of what came back, from the upstream or from the proxy itself.
type Response struct {
	Status  int
	Headers mcpcore.Headers
	// NoBody is set if the response ended with its headers.
	NoBody bool
	// Details is the proxy's account of where the response came from: see [upstream.DeliveryOf].
	Details string
}

// A Proxy carries out the gate's decisions on one request. An adapter implements
// it. The exchange calls one method at a time: one decision for each headers,
// whole body or trailers that it is given, and Reply if the upstream misses its deadline.
//
// Strip is always the headers that the proxy received. None may be passed on.
type Proxy interface {
	// ReadRequestBody replaces the request's headers, and goes on to its body.
	ReadRequestBody(strip, set mcpcore.Headers) error
	// Forward sends a request upstream in place of the client's. An error must
	// mean that it was not sent. The JSON-RPC id is for any error of the proxy's own.
	Forward(request *upstream.Request, id jsontext.Value) error
	// StripTrailers removes the trailers of a request that is being forwarded.
	StripTrailers(strip mcpcore.Headers) error
	// ReadResponseBody holds back the response's headers, and goes on to its body.
	ReadResponseBody() error
	// ReplaceResponse answers the client in place of a response that has been read whole.
	ReplaceResponse(strip mcpcore.Headers, reply *mcpcore.Reply) error
	// Reply answers the client at any other time, and cancels what was forwarded.
	Reply(*mcpcore.Reply) error

	// AllowTime says that the decision on this part may take as long as given. It may come before any other method.
	AllowTime(time.Duration) error
}
