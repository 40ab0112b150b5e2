package gate_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/internal/testkit"
)

func withSlots(endpoint, caller int) gate.Limits {
	limits := gatetest.HighLimits()
	limits.InFlight, limits.CallerInFlight = endpoint, caller
	return limits
}

var largePurchase = directCall("buy", `{"idempotencyKey":"k","note":"`+strings.Repeat("x", 2*gate.SmallBodyBytes)+`"}`)

func TestOverloadShedsLowPriorityFirstAndRecovers(t *testing.T) {
	s := newShop(t, withSlots(4, 4))
	first := s.expect("alice", "feed", "{}", "forwarded")
	second := s.expect("alice", "search", "{}", "forwarded")
	s.expect("alice", "search", "{}", "forwarded")
	s.expect("bob", "feed", "{}", "backpressure_shed")
	s.expect("bob", "search", "{}", "forwarded")
	s.expect("bob", "search", "{}", "backpressure_shed")
	first.close()
	second.close()
	s.expect("bob", "feed", "{}", "forwarded")
}

func TestOneCallerCannotStarveTheRest(t *testing.T) {
	s := newShop(t, withSlots(100, 1))
	first := s.expect("alice", "search", "{}", "forwarded")
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "rate_limited")
	s.expect("bob", "search", "{}", "forwarded")
	first.close()
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "forwarded") // the refusal left the key unused
}

func TestACallersBacklogWaitsInItsOwnQueue(t *testing.T) {
	s := newShop(t, withSlots(8, 2))
	unblock := s.gate.BlockDecoding()
	var backlog sync.WaitGroup
	for range 20 {
		backlog.Go(func() { s.post("/mcp", largePurchase, bearer("alice")).close() })
	}
	var admitted, queued int
	testkit.Eventually(t, "all of alice's calls are queued", func() bool {
		admitted, queued = s.gate.Load("/mcp")
		return queued == 20
	})
	if admitted > 2 {
		t.Errorf("a caller with a cap of 2 holds %d of the endpoint's slots", admitted)
	}
	s.expect("bob", "search", "{}", "forwarded").close()

	unblock()
	backlog.Wait()
	if admitted, queued := s.gate.Load("/mcp"); admitted != 0 || queued != 0 {
		t.Errorf("%d endpoint slots and %d caller slots outlive their calls", admitted, queued)
	}
}

func TestAStalledUpstreamBlocksNoOtherEndpoint(t *testing.T) {
	s := newShop(t, withSlots(1, 1))
	s.expect("alice", "search", "{}", "forwarded")
	s.expect("bob", "search", "{}", "backpressure_shed")
	if got := s.post("/open", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop.search"}}`).outcome(); got != "forwarded" {
		t.Errorf("the other endpoint: %s", got)
	}
}

func TestASlotIsFreeBeforeTheReplyLeaves(t *testing.T) {
	s := newShop(t, withSlots(1, 1))
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "forwarded").respond(t.Context(), gate.Response{Status: 200}, `{}`)
	s.expect("alice", "buy", `{"idempotencyKey":"k"}`, "answered")
	s.expect("alice", "search", "{}", "forwarded")
}

func TestALargeBodyIsShedWhileSmallOnesPass(t *testing.T) {
	s := newShop(t, gatetest.HighLimits())
	s.gate.BlockParsing()
	s.expect("alice", "search", "{}", "forwarded")

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	x := begin(t, s.gate).send(impatient, gatetest.NewRequest("POST", "/mcp"), largePurchase)
	if x.outcome() != "backpressure_shed" || !strings.Contains(string(x.reply.Body), `"id":1`) {
		t.Errorf("got %d %s", x.reply.Status, x.reply.Body)
	}
}
