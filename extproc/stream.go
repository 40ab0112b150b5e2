package extproc

import (
	"context"
	"sync"
	"time"

	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"mcpgate/gate"
	"mcpgate/mcpcore"
)

// A phase says what a stream is waiting for.
type phase int

const (
	opened phase = iota
	awaitingBody
	forwarded
	awaitingResponseBody
	finished
)

// A stream is the state of one Process call.
type stream struct {
	envoy extprocv3.ExternalProcessor_ProcessServer

	mu       sync.Mutex // against the deadline
	exchange *gate.Exchange
	phase    phase
	deadline *time.Timer // set once the call is forwarded
	// responseHeaders are the upstream's, none of which may reach the client.
	responseHeaders mcpcore.Headers
}

// step replies to one message, and reports whether another is due.
func (s *stream) step(m *extprocv3.ProcessingRequest) (more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == finished { // the deadline has answered
		return false, nil
	}
	if err = s.envoy.Send(s.handle(s.envoy.Context(), m)); err != nil && s.phase == forwarded && m.GetRequestBody() != nil {
		s.exchange.NotForwarded()
	}
	return s.phase != finished, err
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase = finished; s.deadline != nil {
		s.deadline.Stop()
	}
	s.exchange.Close()
}

func (s *stream) handle(ctx context.Context, m *extprocv3.ProcessingRequest) *extprocv3.ProcessingResponse {
	switch {
	case m.GetRequestHeaders() != nil && s.phase == opened:
		return s.requestHeaders(ctx, m)
	case m.GetRequestBody() != nil && s.phase == awaitingBody:
		return s.requestBody(ctx, m.GetRequestBody().GetBody())
	case m.GetRequestTrailers() != nil && s.phase == awaitingBody:
		// Trailers straight after the headers: Envoy would forward the request as it came.
		return s.requestBody(ctx, nil)
	case m.GetRequestTrailers() != nil && s.phase == forwarded:
		return dropTrailers(m.GetRequestTrailers())
	case m.GetResponseHeaders() != nil && s.phase <= forwarded:
		// Envoy's own refusals, such as a 413, can come in any earlier phase.
		return s.response(m)
	case m.GetResponseBody() != nil && s.phase == awaitingResponseBody:
		s.phase = finished
		return replaceResponse(s.exchange.ResponseBody(m.GetResponseBody().GetBody()), s.responseHeaders)
	}
	return s.refuse(errMisconfigured())
}

func (s *stream) requestHeaders(ctx context.Context, m *extprocv3.ProcessingRequest) *extprocv3.ProcessingResponse {
	request := readRequest(m)
	if reply := s.exchange.Head(request); reply != nil {
		return s.answer(reply)
	}
	if !buffered(m.GetProtocolConfig()) || !request.Address.IsValid() {
		return s.refuse(errMisconfigured())
	}
	if name := steeringHeader(request.Headers); name != "" {
		return s.refuse(mcpcore.InvalidRequest.Errorf("the header %s would steer the proxy; leave it out", mcpcore.Quote(name)))
	}
	// Envoy Gateway sends no trailers, and would forward an empty request that has some.
	if m.GetRequestHeaders().GetEndOfStream() || request.Headers.Get("content-length") == "0" {
		return s.requestBody(ctx, nil) // which the gate can only refuse
	}
	s.phase = awaitingBody
	return stripRequest(request.Headers, s.exchange.RequestID())
}

func (s *stream) requestBody(ctx context.Context, body []byte) *extprocv3.ProcessingResponse {
	verdict := s.exchange.Body(ctx, body)
	if verdict.Reply != nil {
		return s.answer(verdict.Reply)
	}
	s.phase, s.deadline = forwarded, time.AfterFunc(verdict.Forward.Timeout+deadlineGrace, s.overdue)
	return replaceRequest(verdict.Forward)
}

func (s *stream) response(m *extprocv3.ProcessingRequest) *extprocv3.ProcessingResponse {
	response := readResponse(m)
	if reply := s.exchange.ResponseHead(response); reply != nil {
		return s.answer(reply)
	}
	if m.GetResponseHeaders().GetEndOfStream() { // no body message follows a 204
		return s.answer(s.exchange.ResponseBody(nil))
	}
	s.phase, s.responseHeaders = awaitingResponseBody, response.Headers
	return continueResponse
}

func (s *stream) answer(reply *mcpcore.Reply) *extprocv3.ProcessingResponse {
	s.phase = finished
	return immediate(reply)
}

func (s *stream) refuse(err *mcpcore.Error) *extprocv3.ProcessingResponse {
	return s.answer(s.exchange.Fail(err))
}

// buffered reports whether Envoy holds the headers until the body has been
// judged. In any other mode it drops the rewritten route without a word.
func buffered(modes *extprocv3.ProtocolConfiguration) bool {
	return modes.GetRequestBodyMode() == filterv3.ProcessingMode_BUFFERED && modes.GetResponseBodyMode() == filterv3.ProcessingMode_BUFFERED
}

func errMisconfigured() *mcpcore.Error {
	return mcpcore.InternalError.Errorf("Envoy's ext_proc filter must send headers, BUFFERED bodies and the attribute source.address; compare it with the output of mcpgate envoy-config")
}
