package replicas

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestNoSecretIsInRedisLogsOrMetrics(t *testing.T) {
	const (
		argument, issued  = "an-argument-to-keep-quiet", "kw_agent_newly_issued"
		badKey, deadID    = "kw_agent_never_granted", "a-session-that-never-was"
		ordinary          = "an-ordinary-result"
		order, name, find = `{"productVersionId":"` + argument + `"}`, `{"agentName":"` + argument + `"}`, `{"q":"` + argument + `"}`
		search            = "kenwea.marketplace.search"
	)
	f := fleetOf(t, 2, fleetForwardToken)
	key, unlucky := f.newKey(), f.newKey()
	session := f.session(t, key)
	shared := fleetSharedSession(t, f.client(1).Key(key))
	f.up.Identify(unlucky, fake.Reset)

	for n := range f.replicas {
		agent := f.client(n).Key(key)
		f.up.Respond(t, fake.JSON(http.StatusCreated, `{"data":{"apiKey":{"rawKey":"`+issued+`"}}}`))
		for _, reply := range []rig.Reply{
			fleetCall(t, agent, "kenwea.onboarding.startOperatorAgent", name),
			fleetCall(t, agent, fleetRegister, name),
			fleetCall(t, f.client(n), fleetRegister, name),
		} {
			if !strings.Contains(reply.Body, issued) {
				t.Fatalf("no key was issued: %v", reply)
			}
		}
		f.up.Respond(t, fake.JSON(http.StatusOK, `{"data":"`+ordinary+`"}`))
		fleetCall(t, agent, fleetWrite, order).OK(t)
		fleetCall(t, f.client(n).With("Mcp-Session-Id", session), search, find).OK(t)

		f.client(n).Key(badKey).Call(t, search, find).Fails(t, http.StatusUnauthorized, "unauthorized")
		f.client(n).Key(unlucky).Call(t, search, find).Fails(t, http.StatusBadGateway, "platform_api_unavailable")
		fleetCall(t, f.client(n).With("Mcp-Session-Id", deadID), search, find).Fails(t, http.StatusUnauthorized, "invalid_session")
		agent.Call(t, search, `{"limit":"`+argument+`"}`).Fails(t, http.StatusBadRequest, "validation_failed")
		agent.Post(t, `{"jsonrpc":"`+argument)
		echo := `{"error":{"code":"refused","message":"` + key + argument + `"}}`
		for _, failure := range []http.HandlerFunc{fake.Reset, fake.JSON(http.StatusInternalServerError, echo), fake.JSON(http.StatusConflict, echo)} {
			f.up.Respond(t, failure)
			fleetCall(t, agent, fleetWrite, order)
			agent.Call(t, search, find)
		}
	}

	credentials := []string{key, unlucky, badKey, issued, session, shared, deadID, "forward-token-value"}
	dump := fleetDump(t, f.redis.Addr)
	if !strings.Contains(dump, ordinary) {
		t.Errorf("the dump misses a stored result: %q", dump)
	}
	fleetHides(t, "Redis", dump, credentials)

	f.redis.Kill()
	for n, replica := range f.replicas {
		f.client(n).Key(key).With("Idempotency-Key", "k").Call(t, fleetWrite, order)
		f.client(n).With("Mcp-Session-Id", session).Call(t, search, find)
		metrics := fleetGet(t, replica.OpsURL+"/metrics").Body
		replica.Signal(syscall.SIGTERM)
		replica.Wait(t)
		if !strings.Contains(metrics, "# TYPE") || !strings.Contains(replica.Log(), "identify failed") {
			t.Errorf("the metrics or the log of the failures are missing: %.100q, %q", metrics, replica.Log())
		}
		fleetHides(t, "the metrics", metrics, append(credentials, argument))
		fleetHides(t, "the log", replica.Log()+replica.Stdout(), append(credentials, argument))
	}
}

func fleetSharedSession(t *testing.T, c rig.Client) (id string) {
	testkit.Eventually(t, "a direct call is given a session", func() bool {
		id = c.RPC(t, fleetRead, `{}`).OK(t).Header.Get("Mcp-Session-Id")
		return id != ""
	})
	return id
}

func fleetHides(t *testing.T, where, text string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		for _, spelling := range []string{secret, hex.EncodeToString([]byte(secret)), base64.RawURLEncoding.EncodeToString([]byte(secret))} {
			if strings.Contains(text, spelling) {
				t.Errorf("%s can be read in %s", secret, where)
			}
		}
	}
}

// fleetDump returns every key and value, and checks that each key expires.
func fleetDump(t *testing.T, address string) string {
	t.Helper()
	client, ctx := redis.NewClient(&redis.Options{Addr: address}), t.Context()
	defer client.Close()
	var dump strings.Builder
	for _, key := range client.Keys(ctx, "*").Val() {
		if client.PTTL(ctx, key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
		read := map[string][]any{
			"string": {"GET", key}, "hash": {"HGETALL", key}, "list": {"LRANGE", key, 0, -1}, "zset": {"ZRANGE", key, 0, -1},
		}[client.Type(ctx, key).Val()]
		value, err := client.Do(ctx, read...).Result()
		if err != nil {
			t.Fatalf("read %s: %v", key, err)
		}
		fmt.Fprintln(&dump, key, value)
	}
	return dump.String()
}
