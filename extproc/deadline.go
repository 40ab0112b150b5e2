package extproc

import (
	"net/http"
	"time"

	"mcpgate/gate"
	"mcpgate/mcpcore"
)

// A tool's time limit reaches Envoy as an x-envoy header, which Envoy Gateway
// forbids a processor to set. So the stream keeps the time too, and answers by
// itself once an Envoy that knew the limit would have.
const deadlineGrace = time.Second

// overdue ends the call. Envoy takes an immediate response at any time, resets
// the upstream's request, and closes the stream.
func (s *stream) overdue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var reply *mcpcore.Reply
	switch s.phase {
	case forwarded:
		if reply = s.exchange.ResponseHead(gate.Response{Status: http.StatusGatewayTimeout, Delivery: gate.TimedOut}); reply == nil {
			reply = s.exchange.ResponseBody(nil)
		}
	case awaitingResponseBody:
		reply = s.exchange.Fail(mcpcore.OutcomeUnknown.Errorf("the API's answer did not end in time; if this was a write, it may have run: retry with the same idempotency key"))
	default:
		return
	}
	_ = s.envoy.Send(s.answer(reply)) // a broken stream ends Process too
}
