// Package extproc adapts the gate to Envoy's external processing stream. It only
// translates: Envoy's messages into calls on a [gate.Exchange] (this file), and
// the gate's decisions into Envoy's mutations (proxy.go).
package extproc

import (
	"context"
	"net/netip"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"mcpgate/gate"
	"mcpgate/gate/relay"
	"mcpgate/mcpcore"
)

// NewServer returns a gRPC server that passes Envoy's requests to g.
func NewServer(g *gate.Gate) *grpc.Server {
	server := NewTransport()
	extprocv3.RegisterExternalProcessorServer(server, &service{gate: g})
	return server
}

type service struct {
	extprocv3.UnimplementedExternalProcessorServer
	gate *gate.Gate
}

// Process handles one HTTP request and its response.
//
// If the stream ends without an error, Envoy goes on without the gate and
// forwards the request unchecked. So only an exchange that has ended returns nil.
func (s *service) Process(stream extprocv3.ExternalProcessor_ProcessServer) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			s.gate.LogPanic(fault)
			err = status.Error(codes.Internal, "the processor failed")
		}
	}()
	ctx := stream.Context()
	envoy := &proxy{stream: stream, choosesCluster: len(metadata.ValueFromIncomingContext(ctx, relay.ClusterHeader)) > 0}
	exchange := s.gate.Begin(envoy)
	defer func() { _ = exchange.Close(ctx) }() // it declines only under gate.NoWait

	for !exchange.Ended() {
		message, err := stream.Recv()
		if err != nil {
			return status.Error(codes.Canceled, "the request ended before its reply")
		}
		if err := deliver(ctx, envoy, exchange, message); err != nil {
			return err
		}
	}
	if exchange.HasLargeReply() {
		for err == nil { // Envoy closes the stream when it has taken the reply
			_, err = stream.Recv()
		}
	}
	return nil
}

func deliver(ctx context.Context, p *proxy, x *gate.Exchange, m *extprocv3.ProcessingRequest) error {
	switch {
	case m.GetRequestHeaders() != nil:
		p.streamsResponse = m.GetProtocolConfig().GetResponseBodyMode() == filterv3.ProcessingMode_FULL_DUPLEX_STREAMED
		request := readRequest(m)
		request.ChoosesCluster = p.choosesCluster
		return x.RequestHeaders(ctx, request)
	case m.GetRequestBody() != nil:
		return x.RequestBody(ctx, m.GetRequestBody().GetBody())
	case m.GetRequestTrailers() != nil:
		return x.RequestTrailers(ctx, readHeaders(m.GetRequestTrailers().GetTrailers()))
	case m.GetResponseHeaders() != nil:
		return x.ResponseHeaders(ctx, readResponse(m))
	case m.GetResponseBody() != nil:
		return x.ResponseBody(ctx, m.GetResponseBody().GetBody(), !p.streamsResponse || m.GetResponseBody().GetEndOfStream())
	case m.GetResponseTrailers() != nil && p.streamsResponse:
		return x.ResponseBody(ctx, nil, true)
	}
	return x.Unexpected(ctx)
}

func readRequest(m *extprocv3.ProcessingRequest) gate.Request {
	headers := readHeaders(m.GetRequestHeaders().GetHeaders())
	source, _ := netip.ParseAddrPort(attribute(m, "source.address")) // the gate refuses a request with none
	modes := m.GetProtocolConfig()
	return gate.Request{
		Method:  headers.Get(":method"),
		Target:  headers.Get(":path"),
		Headers: headers,
		NoBody:  m.GetRequestHeaders().GetEndOfStream(),
		Address: source.Addr(),
		Peer:    attribute(m, "connection.uri_san_peer_certificate"),
		// In any other mode, Envoy silently ignores the rewritten method and path, or passes on the API's response.
		Buffered: modes.GetRequestBodyMode() == filterv3.ProcessingMode_BUFFERED && holdsResponse(modes.GetResponseBodyMode()),
	}
}

// holdsResponse accepts two modes. Only in the second can an answer wait for memory outside Envoy.
func holdsResponse(mode filterv3.ProcessingMode_BodySendMode) bool {
	return mode == filterv3.ProcessingMode_BUFFERED || mode == filterv3.ProcessingMode_FULL_DUPLEX_STREAMED
}

func readResponse(m *extprocv3.ProcessingRequest) gate.Response {
	headers := readHeaders(m.GetResponseHeaders().GetHeaders())
	status, _ := strconv.Atoi(headers.Get(":status"))
	return gate.Response{
		Status:  status,
		Headers: headers,
		NoBody:  m.GetResponseHeaders().GetEndOfStream(),
		Details: attribute(m, "response.code_details"),
	}
}

func readHeaders(m *corev3.HeaderMap) mcpcore.Headers {
	headers := make(mcpcore.Headers, len(m.GetHeaders()))
	for i, header := range m.GetHeaders() {
		headers[i] = mcpcore.Header{Name: header.GetKey(), Value: string(header.GetRawValue())}
	}
	return headers
}

func attribute(m *extprocv3.ProcessingRequest, name string) string {
	return m.GetAttributes()["envoy.filters.http.ext_proc"].GetFields()[name].GetStringValue()
}
