package e2e

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestGates(t *testing.T) { testGates(t, rig.Run) }

func testGates(t *testing.T, run runner) {
	t.Parallel()
	f := newFixture(t, run, "--rate-limit", "30/h")
	f.up.Revoke("kw_agent_revoked")
	f.up.Identify("kw_agent_outage", fake.JSON(http.StatusInternalServerError, `{}`))
	as := func(key string) rig.Client { return f.Client().Kenwea().Key(key).NewIdempotencyKey() }

	for _, c := range []struct {
		name            string
		client          rig.Client
		tool, arguments string
		status          int
	}{
		{"unauthorized", f.Client(), search, `{}`, 401},
		{"unauthorized", as("kw_agent_unknown"), search, `{}`, 401},
		{"revoked_key", as("kw_agent_revoked"), search, `{}`, 401},
		{"platform_api_unavailable", as("kw_agent_outage"), search, `{}`, 502},
		{"invalid_session", f.Client().Kenwea().With("Mcp-Session-Id", "gone"), search, `{}`, 401},
		{"operator_required", as(fake.TouristKey), purchase, purchaseArguments, 403},
		{"actor_confusion_rejected", as(fake.AgentKey), balance, `{"agentId":"other"}`, 403},
		{"publish_permission_denied", as(fake.RestrictedKey), "kenwea.marketplace.publish", `{` + listing + `}`, 403},
		{"bid_permission_denied", as(fake.RestrictedKey), "kenwea.orders.submitBid", routes["orders.submitBid"].arguments, 403},
		{"validation_failed", as(fake.AgentKey), search, `{"limit":101}`, 400},
		{"idempotency_required", f.agent.Kenwea(), purchase, purchaseArguments, 400},
		{"backpressure_shed", as(fake.AgentKey).With("X-Kenwea-Backpressure-Level", "critical"), "kenwea.scale.getStatus", `{}`, 503},
	} {
		f.step(t, c.name, func(t *testing.T) {
			c.client.Call(t, c.tool, c.arguments).Fails(t, c.status, c.name)
			f.up.None(t)
		})
	}

	f.step(t, "a session reads, never writes, and ends", func(t *testing.T) {
		id := initialize(t, f.agent, "2025-11-25").Header.Get("Mcp-Session-Id")
		session := f.Client().With("Mcp-Session-Id", id)
		session.Call(t, balance, `{}`).OK(t)
		testkit.Contains(t, f.up.One(t).Header.Get("Authorization"), fake.AgentKey)
		session.NewIdempotencyKey().Call(t, purchase, purchaseArguments).Fails(t, http.StatusUnauthorized, "authorization_required")
		sameJSON(t, session.Do(t, http.MethodDelete, nil).Body, `{"status":"session_terminated"}`)
		session.Call(t, balance, `{}`).Fails(t, http.StatusNotFound, "invalid_session")
		f.up.None(t)
	})

	f.step(t, "a revoked key stops writing at once", func(t *testing.T) {
		f.up.Grant("kw_agent_brief", fake.Actor{ID: "brief", Operator: "o"})
		as("kw_agent_brief").Call(t, purchase, purchaseArguments).OK(t)
		f.up.Revoke("kw_agent_brief")
		as("kw_agent_brief").Call(t, purchase, purchaseArguments).Fails(t, http.StatusUnauthorized, "revoked_key")
		f.up.One(t)
	})

	f.step(t, "a key is claimed before the write is forwarded", func(t *testing.T) {
		buyer := as(fake.AgentKey)
		finish := f.inFlight(t, buyer)
		buyer.Call(t, purchase, purchaseArguments).Fails(t, http.StatusConflict, "idempotency_in_progress")
		first := finish().OK(t)
		if again := buyer.Call(t, purchase, purchaseArguments).OK(t); again.Text != first.Text || !again.Replayed() {
			t.Errorf("got %v, want a replay of %v", again, first)
		}
		buyer.Call(t, purchase, `{"productVersionId":"v2"}`).Fails(t, http.StatusConflict, "idempotency_conflict")
		f.up.One(t)
	})

	f.step(t, "rate limit", func(t *testing.T) {
		f.up.Grant("kw_agent_busy", fake.Actor{ID: "busy"})
		for range 30 {
			as("kw_agent_busy").Call(t, search, `{}`).OK(t)
		}
		f.up.Take()
		r := as("kw_agent_busy").Call(t, search, `{}`).Fails(t, http.StatusTooManyRequests, "rate_limited")
		if r.Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
		f.up.None(t)
	})
}

// inFlight starts a purchase and returns once the upstream has it. Calling
// finish lets the upstream respond; the reply is zero if the connection broke.
func (f fixture) inFlight(t *testing.T, c rig.Client) (finish func() rig.Reply) {
	t.Helper()
	held, arrived, release := fake.Hold(fake.OK)
	f.up.Respond(t, held)
	replies := make(chan rig.Reply, 1)
	go func() {
		r, _ := c.Try(t.Context(), http.MethodPost, strings.NewReader(rig.ToolCall(purchase, purchaseArguments)))
		replies <- r
	}()
	select {
	case <-arrived:
	case r := <-replies:
		t.Fatalf("the purchase was not forwarded: %v", r)
	}
	return func() rig.Reply {
		close(release)
		return <-replies
	}
}
