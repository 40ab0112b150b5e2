package replicas

import (
	"net/http"
	"slices"
	"strings"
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
	// If every one of them was shed, this is the one delivery.
	final := clients[0].Post(t, call).OK(t)

	fresh, tally := 0, map[string]int{}
	for _, r := range append(replies, final) {
		tally[r.Error]++
		// So many calls at once can overload the gateway, or make identify time out.
		if slices.Contains([]string{"idempotency_in_progress", "backpressure_shed"}, r.Error) || strings.Contains(r.Detail, "could not be checked") {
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
	first := a.Post(t, call).OK(t)
	p.checkDeliveries(t, "k", 1)

	t.Run("replayed with the tool routes down", func(t *testing.T) {
		p.up.Respond(t, fake.Reset)
		checkReplay(t, a.Post(t, call), first)
		checkReplay(t, b.Post(t, call), first)
		p.up.None(t)
	})

	t.Run("the same call in other words is replayed", func(t *testing.T) {
		for _, same := range []string{
			rig.ToolCall("buy", `{"idempotencyKey":"k","note":"é","thing":10}`),
			rig.ToolCall("buy", "{ \"thing\" : 1e1,\r\n\t\"note\" : \"\\u00e9\", \"idempotencyKey\" : \"k\" }"),
			rig.ToolCall("purchase", `{"thing":10,"note":"é","idempotencyKey":"k"}`),
			rig.Message("tools/call", `{"name":"buy","arguments":{"thing":10,"note":"é"},"_meta":{"idempotencyKey":"k","progressToken":7}}`),
		} {
			checkReplay(t, b.Post(t, same), first)
		}
		checkReplay(t, b.With("Idempotency-Key", "k").Post(t, rig.ToolCall("buy", `{"thing":10,"note":"é"}`)), first)
		checkReplay(t, b.With("Idempotency-Key", "new each time").Post(t, call), first)
		p.up.None(t)
	})

	t.Run("another call is a conflict", func(t *testing.T) {
		for _, other := range []string{
			rig.ToolCall("sell", `{"thing":10,"note":"é","idempotencyKey":"k"}`),
			rig.ToolCall("buy", `{"thing":11,"note":"é","idempotencyKey":"k"}`),
			rig.ToolCall("buy", `{"thing":10,"idempotencyKey":"k"}`),
		} {
			b.Post(t, other).Fails(t, http.StatusOK, "idempotency_conflict")
		}
		p.up.None(t)
	})

	t.Run("two actors never share a key", func(t *testing.T) {
		theirs := b.Key(fake.TouristKey).Post(t, call).OK(t)
		if theirs.Text == first.Text {
			t.Errorf("both actors got %s", first.Text)
		}
		checkReplay(t, a.Key(fake.TouristKey).Post(t, call), theirs)
		checkReplay(t, b.Post(t, call), first)
		p.checkDeliveries(t, "k", 1)
	})

	t.Run("an actor keeps its keys under a new credential", func(t *testing.T) {
		p.up.Grant("rotated", fake.Actor{ID: "bound"})
		checkReplay(t, b.Key("rotated").Post(t, call), first)
		p.up.None(t)
	})

	t.Run("a key on a read is ignored", func(t *testing.T) {
		for _, c := range []rig.Client{a, b} {
			c.With("Idempotency-Key", "k").Post(t, rig.ToolCall("look", `{}`)).OK(t)
		}
		p.checkDeliveries(t, "", 2)
	})

	t.Run("a refusal frees the key", func(t *testing.T) {
		p.up.Respond(t, fake.JSON(http.StatusPaymentRequired, `{}`))
		a.Post(t, order("buy", "refused")).Fails(t, http.StatusOK, "platform_rejected")
		p.up.Respond(t, receipt)
		b.Post(t, order("buy", "refused")).OK(t)
		p.checkDeliveries(t, "refused", 2)
	})
}
