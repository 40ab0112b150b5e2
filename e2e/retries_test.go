package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

// ordersConfig serves one write, `order`, of an API that does not deduplicate.
func ordersConfig(t *testing.T, apiURL, identifyURL string) string {
	dir := t.TempDir()
	testkit.WriteFile(t, dir, "orders.yaml", `
name: orders
tools:
  - {name: order, description: Orders., route: POST /orders, input: &item {type: object, properties: {item: {type: string}}}}
  - {name: ring, description: Rings., route: POST /bell, input: *item, idempotency: none}
`)
	return testkit.WriteFile(t, dir, "mcpgate.yaml", fmt.Sprintf(`
endpoints:
  - name: orders
    path: /mcp/v1
    catalog: orders.yaml
    upstream: {url: %q}
    auth: {identify: {url: %q, actor: {id: data.actor.id}}}
`, apiURL, identifyURL+fake.IdentifyPath))
}

// A heldCall has reached the upstream, which does not answer until told to.
type heldCall struct {
	hangUp, answer func()
	replied        <-chan rig.Reply
}

func hold(t *testing.T, up *fake.Upstream, c rig.Client, tool, arguments string, respond http.HandlerFunc) heldCall {
	t.Helper()
	held, arrived, release := fake.Hold(respond)
	up.Respond(t, held)
	ctx, hangUp := context.WithCancel(t.Context())
	replied := make(chan rig.Reply, 1)
	go func() {
		reply, _ := c.Try(ctx, http.MethodPost, strings.NewReader(rig.ToolCall(tool, arguments)))
		replied <- reply
	}()
	<-arrived
	up.Respond(t, fake.OK)
	return heldCall{hangUp, func() { close(release) }, replied}
}

// retry calls again for as long as the first call is under way.
func retry(t *testing.T, c rig.Client, arguments string) (r rig.Reply) {
	t.Helper()
	testkit.Eventually(t, "the first call has ended", func() bool {
		r = c.Call(t, "order", arguments)
		return r.Error != "idempotency_in_progress"
	})
	return r
}

func TestAWriteOutlivesItsClient(t *testing.T) {
	t.Parallel()
	up, redis := fake.NewUpstream(t), redistest.Start(t)
	config := ordersConfig(t, up.URL, up.URL)
	// The first relays through its Envoy, and the second directly.
	replicas := []*rig.Gateway{rig.Run(t, "--config", config, "--redis", redis), &rig.RunSplitConfig(t, config, "--redis", redis).Gateway}
	first := fake.JSON(http.StatusCreated, `{"order":1}`)
	replays := func(t *testing.T, r rig.Reply) {
		t.Helper()
		if r.OK(t); !r.Replayed() || r.Text != `{"order":1}` {
			t.Errorf("got %v, want the first result", r)
		}
		up.One(t)
	}

	for i, gw := range replicas {
		agent, other := gw.Client().Key(fake.AgentKey), replicas[1-i].Client().Key(fake.AgentKey)
		step := func(name string, test func(t *testing.T, item string)) {
			up.Take()
			t.Run(fmt.Sprint(name, " ", i), func(t *testing.T) { test(t, fmt.Sprintf(`{"item":%q}`, t.Name())) })
		}
		// leave waits until the gateway has noticed, which only its count of operations shows.
		leave := func(t *testing.T, call heldCall) {
			operations := func() string {
				_, rest, _ := strings.Cut(rig.Get(t, gw.OpsURL+"/metrics").Body, `mcpgate_redis_duration_seconds_count{operation="keyless"}`)
				count, _, _ := strings.Cut(rest, "\n")
				return count
			}
			before := operations()
			call.hangUp()
			testkit.Eventually(t, "the hang-up is noted", func() bool { return operations() != before })
		}

		step("with a key", func(t *testing.T, item string) {
			call := hold(t, up, agent.With("Idempotency-Key", t.Name()), "order", item, first)
			call.hangUp()
			<-call.replied
			again := other.With("Idempotency-Key", t.Name())
			again.Call(t, "order", item).Fails(t, http.StatusOK, "idempotency_in_progress")
			call.answer()
			replays(t, retry(t, again, item))
		})
		step("without a key", func(t *testing.T, item string) {
			call := hold(t, up, agent, "order", item, first)
			leave(t, call)
			other.Call(t, "order", item).Fails(t, http.StatusOK, "idempotency_in_progress")
			call.answer()
			replays(t, retry(t, other, item))

			other.Call(t, "order", item).OK(t) // the answer has been delivered, so this is a new call
			up.One(t)
		})
		step("canceled on another replica", func(t *testing.T, item string) {
			call := hold(t, up, agent, "order", item, first)
			hasStatus(t, other.Post(t, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`), http.StatusAccepted)
			other.Call(t, "order", item).Fails(t, http.StatusOK, "idempotency_in_progress")
			call.answer()
			replays(t, retry(t, other, item))
		})
		step("canceled by another client of the actor", func(t *testing.T, item string) {
			up.Grant("second-key", fake.Actor{ID: "bound"})
			call := hold(t, up, agent, "order", item, first)
			other.Key("second-key").Post(t, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
			call.answer()
			(<-call.replied).OK(t)
			up.One(t)
			other.Call(t, "order", item).OK(t)
			up.One(t)
		})
		step("still awaited", func(t *testing.T, item string) {
			call := hold(t, up, agent, "order", item, first)
			up.One(t)
			other.Call(t, "order", item).OK(t)
			call.answer()
			(<-call.replied).OK(t)
			other.Call(t, "order", item).OK(t)
			if n := len(up.Take()); n != 2 {
				t.Errorf("%d of 2 new calls were sent", n)
			}
		})
		step("left, and then lost", func(t *testing.T, item string) {
			call := hold(t, up, agent, "order", item, fake.Reset)
			leave(t, call)
			call.answer()
			retry(t, other, item).Fails(t, http.StatusOK, "outcome_unknown")
			up.One(t)
			other.Call(t, "order", item).OK(t)
			up.One(t)
		})
		step("left, and then refused", func(t *testing.T, item string) {
			call := hold(t, up, agent, "order", item, fake.JSON(http.StatusConflict, `{}`))
			leave(t, call)
			up.One(t)
			gw.Client().Key(fake.TouristKey).Call(t, "order", item).OK(t) // another actor's is no retry
			up.One(t)
			call.answer()
			retry(t, other, item).OK(t)
			up.One(t)
		})
		step("of a tool that takes no key", func(t *testing.T, item string) {
			call := hold(t, up, agent, "ring", item, first)
			call.hangUp()
			<-call.replied
			up.One(t)
			other.Call(t, "ring", item).OK(t)
			up.One(t)
			call.answer()
		})
	}

	t.Run("through a drain", func(t *testing.T) {
		up.Take()
		call := hold(t, up, replicas[0].Client().Key(fake.AgentKey).With("Idempotency-Key", "drain"), "order", `{}`, first)
		call.hangUp()
		replicas[0].Signal(syscall.SIGTERM)
		address := strings.TrimSuffix(strings.TrimPrefix(replicas[0].URL, "http://"), "/mcp/v1")
		testkit.Eventually(t, "the listener has closed", func() bool { return !testkit.Listening(address) })
		time.Sleep(300 * time.Millisecond) // an idle gateway would have stopped by now
		call.answer()
		replicas[0].Wait(t)
		replays(t, replicas[1].Client().Key(fake.AgentKey).With("Idempotency-Key", "drain").Call(t, "order", `{}`))
	})
}

// A request that meets a connection as the API closes it has an unknown outcome.
// So the gateway must always be the first to close one.
func TestAnIdleConnectionIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	var opened atomic.Int64
	api := httptest.NewUnstartedServer(fake.OK)
	api.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	api.Start()
	t.Cleanup(api.Close)
	config := ordersConfig(t, api.URL, fake.NewUpstream(t).URL)
	replicas := []*rig.Gateway{rig.Run(t, "--config", config), &rig.RunSplitConfig(t, config).Gateway}
	for range 2 {
		time.Sleep(900 * time.Millisecond)
		for _, gw := range replicas {
			gw.Client().Key(fake.AgentKey).Call(t, "order", `{}`).OK(t)
		}
	}
	if n := opened.Load(); n != 4 {
		t.Errorf("4 calls opened %d connections", n)
	}
}
