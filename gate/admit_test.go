package gate

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"mcpgate/mcpcore"
)

var largePurchase = `{"jsonrpc":"2.0","id":1,"method":"shop.buy","params":{"idempotencyKey":"k","note":"` + strings.Repeat("x", 2*smallBytes) + `"}}`

func TestACallersBacklogStaysInItsOwnShare(t *testing.T) {
	b := newBench(t, Limits{Rate: roomy.Rate, InFlight: 8, CallerInFlight: 2})
	load := (*b.gate.endpoints.Load())["/mcp"].load
	// No large arguments can be decoded, so the calls pile up.
	b.gate.decoding.TryAcquire(largeBytesAtOnce)

	var backlog sync.WaitGroup
	for range 20 {
		backlog.Go(func() {
			x, _ := b.send("POST", "/mcp", mcpcore.Headers{{Name: "authorization", Value: "Bearer alice"}}, largePurchase)
			x.Close()
		})
	}
	for waiting, deadline := 0, time.Now().Add(longestWait); waiting < 20 && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		load.mu.Lock()
		if share := load.shares[`actor "" alice`]; share != nil {
			waiting = share.calls
		}
		load.mu.Unlock()
	}
	b.expect("bob", "search", "{}", "forwarded").Close()
	load.mu.Lock()
	if load.total > 2 {
		t.Errorf("a caller with a cap of 2 holds %d places", load.total)
	}
	load.mu.Unlock()

	b.gate.decoding.Release(largeBytesAtOnce)
	backlog.Wait()
	if load.total != 0 || len(load.shares) != 0 {
		t.Errorf("%d places and %d shares outlive their calls", load.total, len(load.shares))
	}
}

func TestAStalledUpstreamHoldsUpNoOtherEndpoint(t *testing.T) {
	b := newBench(t, Limits{Rate: roomy.Rate, InFlight: 1, CallerInFlight: 1})
	b.expect("alice", "search", "{}", "forwarded")
	b.expect("bob", "search", "{}", "backpressure_shed")
	if _, v := b.send("POST", "/open", nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"shop.search"}}`); v.Forward == nil {
		t.Errorf("the other endpoint answered %s", v.Reply.Body)
	}
}

func TestAPlaceIsFreeBeforeItsReplyLeaves(t *testing.T) {
	b := newBench(t, Limits{Rate: roomy.Rate, InFlight: 1, CallerInFlight: 1})
	respond(b.expect("alice", "buy", `{"idempotencyKey":"k"}`, "forwarded"), Response{Status: 200}, `{}`)
	b.expect("alice", "buy", `{"idempotencyKey":"k"}`, "answered")
	b.expect("alice", "search", "{}", "forwarded")
}

func TestALargeBodyWithNoTurnIsShedWhileSmallOnesPass(t *testing.T) {
	b := newBench(t, roomy)
	b.gate.parsing.TryAcquire(largeBytesAtOnce)
	b.expect("alice", "search", "{}", "forwarded")

	x, _ := b.send("POST", "/mcp", nil, "")
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	reply := x.Body(impatient, []byte(largePurchase)).Reply
	if body := string(reply.Body); !strings.Contains(body, "backpressure_shed") || !strings.Contains(body, `"id":1`) {
		t.Errorf("got %d %s", reply.Status, body)
	}
}
