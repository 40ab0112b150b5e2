// Package extproc serves Envoy's external processing stream. It only
// translates: Envoy's messages into calls on a [gate.Exchange], and the gate's
// verdicts into Envoy's mutations.
package extproc

import (
	"log/slog"
	"runtime/debug"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"mcpgate/gate"
)

// NewServer returns a gRPC server that puts Envoy's requests to g.
func NewServer(g *gate.Gate, log *slog.Logger) *grpc.Server {
	server := NewTransport()
	extprocv3.RegisterExternalProcessorServer(server, &service{gate: g, log: log})
	return server
}

type service struct {
	extprocv3.UnimplementedExternalProcessorServer
	gate *gate.Gate
	log  *slog.Logger
}

// Process handles one HTTP request, with exactly one reply to each message.
//
// Envoy takes a stream that ends without an error as leave to carry on
// unchecked, so only a final reply may end it that way.
func (s *service) Process(envoy extprocv3.ExternalProcessor_ProcessServer) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			s.log.Error("a request caused a panic; please report it", "panic", fault, "stack", string(debug.Stack()))
			err = status.Error(codes.Internal, "the processor failed")
		}
	}()
	st := &stream{envoy: envoy, exchange: s.gate.Begin()}
	defer st.close()

	for more := true; more && err == nil; {
		message, recvErr := envoy.Recv()
		if recvErr != nil {
			return status.Error(codes.Canceled, "the request ended before its reply")
		}
		more, err = st.step(message)
	}
	return err
}
