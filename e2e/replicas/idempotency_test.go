package replicas

import (
	"net/http"
	"sync"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

func TestFiveHundredCallsAtOnceMakeOneDelivery(t *testing.T) {
	p := startPair(t, redistest.StartServer(t).Addr)
	clients, call := []rig.Client{agentAt(p.a), agentAt(p.b)}, order("buy", "crowd")

	replies, start := make([]rig.Reply, 500), make(chan struct{})
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() {
			<-start
			replies[i] = clients[i%2].Post(t, call)
		})
	}
	close(start)
	calls.Wait()
	// If the whole crowd was put off, this is the one delivery.
	final := insist(t, clients[0], call).OK(t)

	fresh, tally := 0, map[string]int{}
	for _, r := range append(replies, final) {
		tally[r.Error]++
		if isRetryable(r) {
			continue
		}
		if r.OK(t).Text != final.Text {
			t.Errorf("got both %s and %s", r.Text, final.Text)
		}
		if !r.Replayed() {
			fresh++
		}
	}
	t.Logf("replies by error: %v", tally)
	if fresh != 1 {
		t.Errorf("%d results are not marked as replays, want 1", fresh)
	}
	p.checkDeliveries(t, "crowd", 1)
}

func TestOneKeyAcrossReplicas(t *testing.T) {
	t.Parallel()
	p := startPair(t, redistest.StartServer(t).Addr)
	a, b := agentAt(p.a), agentAt(p.b)
	call := rig.ToolCall("buy", `{"thing":10,"note":"é","idempotencyKey":"k"}`)
	first := insist(t, a, call).OK(t)
	p.checkDeliveries(t, "k", 1)

	t.Run("replayed with the tool routes down", func(t *testing.T) {
		p.up.Respond(t, fake.Reset)
		awaitReplay(t, a, call, first)
		awaitReplay(t, b, call, first)
		p.up.None(t)
	})

	t.Run("the same call in other words is replayed", func(t *testing.T) {
		for _, same := range []string{
			rig.ToolCall("buy", `{"idempotencyKey":"k","note":"é","thing":10}`),
			rig.ToolCall("buy", "{ \"thing\" : 1e1,\r\n\t\"note\" : \"\\u00e9\", \"idempotencyKey\" : \"k\" }"),
			rig.ToolCall("purchase", `{"thing":10,"note":"é","idempotencyKey":"k"}`),
			rig.Message("tools/call", `{"name":"buy","arguments":{"thing":10,"note":"é"},"_meta":{"idempotencyKey":"k","progressToken":7}}`),
		} {
			awaitReplay(t, b, same, first)
		}
		awaitReplay(t, b.With("Idempotency-Key", "k"), rig.ToolCall("buy", `{"thing":10,"note":"é"}`), first)
		awaitReplay(t, b.With("Idempotency-Key", "new each time"), call, first)
		p.up.None(t)
	})

	t.Run("another call is a conflict", func(t *testing.T) {
		for _, other := range []string{
			rig.ToolCall("sell", `{"thing":10,"note":"é","idempotencyKey":"k"}`),
			rig.ToolCall("buy", `{"thing":11,"note":"é","idempotencyKey":"k"}`),
			rig.ToolCall("buy", `{"thing":10,"idempotencyKey":"k"}`),
		} {
			insist(t, b, other).Fails(t, http.StatusOK, "idempotency_conflict")
		}
		p.up.None(t)
	})

	t.Run("two actors never share a key", func(t *testing.T) {
		theirs := insist(t, b.Key(fake.TouristKey), call).OK(t)
		if theirs.Text == first.Text {
			t.Errorf("both actors got %s", first.Text)
		}
		awaitReplay(t, a.Key(fake.TouristKey), call, theirs)
		awaitReplay(t, b, call, first)
		p.checkDeliveries(t, "k", 1)
	})

	t.Run("an actor keeps its keys under a new credential", func(t *testing.T) {
		p.up.Grant("rotated", fake.Actor{ID: "bound"})
		awaitReplay(t, b.Key("rotated"), call, first)
		p.up.None(t)
	})

	t.Run("a key on a read is ignored", func(t *testing.T) {
		for _, c := range []rig.Client{a, b} {
			insist(t, c.With("Idempotency-Key", "k"), rig.ToolCall("look", `{}`)).OK(t)
		}
		p.checkDeliveries(t, "", 2)
	})

	t.Run("a refusal frees the key", func(t *testing.T) {
		p.up.Respond(t, fake.JSON(http.StatusPaymentRequired, `{}`))
		insist(t, a, order("buy", "refused")).Fails(t, http.StatusOK, "platform_rejected")
		p.up.Respond(t, receipt)
		insist(t, b, order("buy", "refused")).OK(t)
		p.checkDeliveries(t, "refused", 2)
	})
}
