package replicas

import (
	"net/http"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
)

func TestWithoutRedisReadsGoOnAndReplicasStayReady(t *testing.T) {
	f := fleetOf(t, 2, "--rate-limit", "20/h")
	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"frozen", f.redis.Freeze, f.redis.Thaw},
		{"gone", f.redis.Kill, f.redis.Restart},
	} {
		t.Run(outage.name, func(t *testing.T) {
			key := f.newKey()
			session := f.session(t, key)
			outage.begin()
			for n, replica := range f.replicas {
				agent := f.client(n).Key(key)
				f.up.Take()
				for want, refusal := range map[string][]rig.Reply{
					"idempotency_unavailable": {agent.With("Idempotency-Key", "k").Call(t, fleetWrite, fleetOrder)},
					"state_unavailable": {
						f.client(n).Call(t, fleetRegister, fleetName),
						f.client(n).With("Mcp-Session-Id", session).Call(t, fleetRead, `{}`),
					},
				} {
					for _, reply := range refusal {
						fleetSaysWhen(t, reply.Fails(t, http.StatusServiceUnavailable, want))
					}
				}
				f.up.None(t)

				if id := agent.RPC(t, "initialize", `{}`).OK(t).Header.Get("Mcp-Session-Id"); id != "" {
					t.Error("a session was issued that nothing remembers")
				}
				reader := f.client(n).Key(f.newKey())
				if counts := fleetBurst(t, 22, 2, func(int) rig.Reply { return reader.Call(t, fleetRead, `{}`) }); counts[""] != 20 || counts["rate_limited"] != 2 {
					t.Errorf("replies to 22 reads under a limit of 20: %v", counts)
				}
				fleetAwaitReadyz(t, replica, "degraded")
			}

			outage.end()
			for n, replica := range f.replicas {
				fleetAwaitReadyz(t, replica, "ok")
				fleetCall(t, f.client(n).Key(key), fleetWrite, fleetOrder).OK(t)
			}
		})
	}
}

func fleetAwaitReadyz(t *testing.T, replica *rig.Gateway, word string) {
	t.Helper()
	testkit.Eventually(t, "/readyz says "+word, func() bool {
		reply := fleetGet(t, replica.OpsURL+"/readyz")
		if reply.Status != http.StatusOK {
			t.Fatalf("/readyz: %v", reply)
		}
		return strings.HasPrefix(reply.Body, word)
	})
}
