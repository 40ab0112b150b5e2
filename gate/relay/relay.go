// Package relay sends the requests that Envoy's one hop cannot serve. Envoy
// cancels a request when its client leaves, and a write must finish regardless.
//
// A relay sends each request at most once.
package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// Envoy picks a cluster by the first header. Its private listener says in the
// second where the response came from.
const (
	ClusterHeader = "x-mcpgate-cluster"
	DetailsHeader = "x-mcpgate-details"
)

// A Relay sends requests to one upstream.
type Relay struct {
	transport    http.RoundTripper
	scheme, host string
	viaEnvoy     bool
}

// Direct returns a relay that connects to the upstream itself.
func Direct(transport http.RoundTripper, base *url.URL) *Relay {
	return &Relay{transport: transport, scheme: base.Scheme, host: base.Host}
}

// ViaEnvoy returns a relay that sends through each request's cluster, so that
// TLS, DNS, connection pools and their metrics stay in one place. The transport
// comes from [EnvoyTransport].
func ViaEnvoy(transport http.RoundTripper) *Relay {
	return &Relay{transport: transport, scheme: "http", host: "envoy", viaEnvoy: true}
}

// EnvoyTransport connects to Envoy's private listener on a Unix socket.
func EnvoyTransport(socket string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
		MaxIdleConnsPerHost: 256,
	}
}

// A Response is the head of what came back, or the reason why nothing did.
type Response struct {
	Delivery upstream.Delivery
	// Cause explains any delivery but [upstream.Answered], for the log.
	Cause   string
	Status  int
	Headers mcpcore.Headers
	// Body must be closed. It is never nil.
	Body io.ReadCloser
}

// Send returns when the response's headers have arrived. The context covers the body too.
func (r *Relay) Send(ctx context.Context, request *upstream.Request) Response {
	var connected atomic.Bool
	body := bytes.NewReader(request.Body)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn:      func(httptrace.GotConnInfo) { connected.Store(true) },
		WroteRequest: func(httptrace.WroteRequestInfo) { body.Reset(nil) }, // it may be large, and the upstream slow
	})
	response, err := r.roundTrip(ctx, request, body) //nolint:bodyclose // the caller closes it
	switch {
	case err == nil:
		return r.read(response)
	case !connected.Load():
		return failure(upstream.NotSent, err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return failure(upstream.TimedOut, err)
	}
	return failure(upstream.Broken, err)
}

func failure(delivery upstream.Delivery, err error) Response {
	return Response{Delivery: delivery, Cause: err.Error(), Body: http.NoBody}
}

func (r *Relay) roundTrip(ctx context.Context, from *upstream.Request, body *bytes.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, from.Method, r.scheme+"://"+r.host+from.Target, nil)
	if err != nil {
		return nil, errors.New("the request has no valid URL") // err would quote the arguments
	}
	for _, header := range from.Headers {
		request.Header.Add(header.Name, header.Value)
	}
	if r.viaEnvoy {
		request.Header.Set(ClusterHeader, from.Cluster)
	}

	// When a reused connection fails, net/http sends a GET, or any request with an
	// Idempotency-Key, a second time, unless it has a body that it cannot rewind.
	request.Body, request.ContentLength = io.NopCloser(body), body.Size()
	if body.Size() == 0 {
		// net/http takes such a body to be of unknown length. This stops it from sending
		// chunks, and a name in lower case gets past its own handling of the header.
		request.TransferEncoding = []string{"identity"}
		request.Header["content-length"] = []string{"0"}
	}
	return r.transport.RoundTrip(request)
}

func (r *Relay) read(from *http.Response) Response {
	response := Response{Delivery: upstream.Answered, Status: from.StatusCode, Body: from.Body}
	if r.viaEnvoy {
		response.Cause = from.Header.Get(DetailsHeader)
		response.Delivery = upstream.DeliveryOf(response.Cause)
	}
	for name, values := range from.Header {
		for _, value := range values {
			response.Headers.Add(strings.ToLower(name), value)
		}
	}
	return response
}
