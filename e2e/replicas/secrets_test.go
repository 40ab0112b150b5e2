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
	rs := startReplicas(t, 2)
	key, failing := rs.newKey(), rs.newKey()
	session := rs.session(t, key)
	shared := sessionID(t, rs.client(1).Key(key).RPC(t, readTool, `{}`))
	rs.up.Identify(failing, fake.Reset)

	for n := range rs.replicas {
		agent := rs.client(n).Key(key)
		rs.up.Respond(t, fake.JSON(http.StatusCreated, `{"data":{"apiKey":{"rawKey":"`+issued+`"}}}`))
		for _, reply := range []rig.Reply{
			keyedCall(t, agent, "kenwea.onboarding.startOperatorAgent", name),
			keyedCall(t, agent, registerTool, name),
			keyedCall(t, rs.client(n), registerTool, name),
		} {
			if !strings.Contains(reply.Body, issued) {
				t.Fatalf("no key was issued: %v", reply)
			}
		}
		rs.up.Respond(t, fake.JSON(http.StatusOK, `{"data":"`+ordinary+`"}`))
		keyedCall(t, agent, writeTool, order).OK(t)
		keyedCall(t, rs.client(n).With("Mcp-Session-Id", session), search, find).OK(t)

		rs.client(n).Key(badKey).Call(t, search, find).Fails(t, http.StatusUnauthorized, "unauthorized")
		rs.client(n).Key(failing).Call(t, search, find).Fails(t, http.StatusBadGateway, "platform_api_unavailable")
		keyedCall(t, rs.client(n).With("Mcp-Session-Id", deadID), search, find).Fails(t, http.StatusUnauthorized, "invalid_session")
		agent.Call(t, search, `{"limit":"`+argument+`"}`).Fails(t, http.StatusBadRequest, "validation_failed")
		agent.Post(t, `{"jsonrpc":"`+argument)
		echo := `{"error":{"code":"refused","message":"` + key + argument + `"}}`
		for _, failure := range []http.HandlerFunc{fake.Reset, fake.JSON(http.StatusInternalServerError, echo), fake.JSON(http.StatusConflict, echo)} {
			rs.up.Respond(t, failure)
			keyedCall(t, agent, writeTool, order)
			agent.Call(t, search, find)
		}
	}

	credentials := []string{key, failing, badKey, issued, session, shared, deadID, "forward-token-value"}
	dump := dumpRedis(t, rs.redis.Addr)
	if !strings.Contains(dump, ":results") {
		t.Errorf("the dump misses a stored result: %q", dump)
	}
	checkNoSecrets(t, "Redis", dump, append(credentials, argument, ordinary))

	rs.redis.Kill()
	for n, replica := range rs.replicas {
		rs.client(n).Key(key).With("Idempotency-Key", "k").Call(t, writeTool, order)
		rs.client(n).With("Mcp-Session-Id", session).Call(t, search, find)
		metrics := rig.Get(t, replica.OpsURL+"/metrics").Body
		replica.Signal(syscall.SIGTERM)
		replica.Wait(t)
		if !strings.Contains(metrics, "# TYPE") || !strings.Contains(replica.Log(), "identify failed") {
			t.Errorf("the metrics or the log of the failures are missing: %.100q, %q", metrics, replica.Log())
		}
		checkNoSecrets(t, "the metrics", metrics, append(credentials, argument))
		checkNoSecrets(t, "the log", replica.Log()+replica.Stdout(), append(credentials, argument))
	}
}

func checkNoSecrets(t *testing.T, where, text string, secrets []string) {
	t.Helper()
	for _, secret := range secrets {
		for _, spelling := range []string{secret, hex.EncodeToString([]byte(secret)), base64.RawURLEncoding.EncodeToString([]byte(secret))} {
			if strings.Contains(text, spelling) {
				t.Errorf("%s can be read in %s", secret, where)
			}
		}
	}
}

// dumpRedis returns every key and value, and checks that each key expires.
func dumpRedis(t *testing.T, address string) string {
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
