package extproc

import (
	"net/http"
	"time"

	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"

	"mcpgate/extproc/gate"
	"mcpgate/mcpcore"
)

// A tool's time limit reaches Envoy as an x-envoy header, which Envoy Gateway
// forbids a processor to set. So the stream keeps the time too, and answers by
// itself once an Envoy that knew the limit would have.
const deadlineGrace = time.Second

// receive returns Envoy's next message, or nil if the forwarded call is overdue.
func (s *stream) receive(envoy extprocv3.ExternalProcessor_ProcessServer) (*extprocv3.ProcessingRequest, error) {
	if s.deadline.IsZero() {
		return envoy.Recv()
	}
	var message *extprocv3.ProcessingRequest
	received := make(chan error, 1)
	go func() { // it ends with the stream, at the latest
		var err error
		message, err = envoy.Recv()
		received <- err
	}()
	select {
	case err := <-received:
		return message, err
	case <-time.After(max(time.Until(s.deadline), 0) + deadlineGrace):
		return nil, nil
	}
}

// overdue ends the call. Envoy takes an immediate response at any time, and resets the upstream's request.
func (s *stream) overdue() *extprocv3.ProcessingResponse {
	if s.phase == awaitingResponseBody {
		return s.refuse(mcpcore.OutcomeUnknown.Errorf("the API's answer did not end in time; if this was a write, it may have run: retry with the same idempotency key"))
	}
	if reply := s.exchange.ResponseHead(gate.Response{Status: http.StatusGatewayTimeout, Delivery: gate.TimedOut}); reply != nil {
		return s.answer(reply)
	}
	return s.answer(s.exchange.ResponseBody(nil))
}
