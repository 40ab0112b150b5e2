package replicas

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestWithoutRedisReadsGoOnAndReplicasStayReady(t *testing.T) {
	rs := startReplicas(t, 2, shortRedisTimeout, "--rate-limit", "20/h")
	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"frozen", rs.redis.Freeze, rs.redis.Thaw},
		{"gone", rs.redis.Kill, rs.redis.Restart},
	} {
		t.Run(outage.name, func(t *testing.T) {
			key := rs.newKey()
			session := rs.session(t, key)
			outage.begin()
			for n, replica := range rs.replicas {
				agent := rs.client(n).Key(key)
				rs.up.Take()
				for want, refusal := range map[string][]rig.Reply{
					"idempotency_unavailable": {agent.With("Idempotency-Key", "k").Call(t, writeTool, writeArguments)},
					"state_unavailable": {
						rs.client(n).Call(t, registerTool, registerArguments),
						rs.client(n).With("Mcp-Session-Id", session).Call(t, readTool, `{}`),
					},
				} {
					for _, reply := range refusal {
						checkRetryAfter(t, reply.Fails(t, http.StatusServiceUnavailable, want))
					}
				}
				rs.up.None(t)

				if id := agent.RPC(t, "initialize", `{}`).OK(t).Header.Get("Mcp-Session-Id"); id != "" {
					t.Error("a session was issued that is stored nowhere")
				}
				reader := rs.client(n).Key(rs.newKey())
				if counts := burst(t, 22, 2, func(int) rig.Reply { return reader.Call(t, readTool, `{}`) }); counts[""] != 20 || counts["rate_limited"] != 2 {
					t.Errorf("replies to 22 reads under a limit of 20: %v", counts)
				}
				awaitReadyz(t, replica, "degraded")
			}

			outage.end()
			for n, replica := range rs.replicas {
				awaitReadyz(t, replica, "ok")
				keyedCall(t, rs.client(n).Key(key), writeTool, writeArguments).OK(t)
			}
		})
	}
}

func awaitReadyz(t *testing.T, replica *rig.Gateway, state string) {
	t.Helper()
	testkit.Eventually(t, "/readyz says "+state, func() bool {
		reply := rig.Get(t, replica.OpsURL+"/readyz")
		if reply.Status != http.StatusOK {
			t.Fatalf("/readyz: %v", reply)
		}
		return strings.HasPrefix(reply.Body, state)
	})
}
