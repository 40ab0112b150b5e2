package replicas

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"mcpgate/e2e/rig"
)

// checkQuotaAdmitsTwenty registers sixty times at once, and checks that the quota
// lets twenty through, each from the given address.
func checkQuotaAdmitsTwenty(t *testing.T, rs *replicaSet, address string, client func(n int) rig.Client) {
	t.Helper()
	counts := burst(t, 60, 60, func(n int) rig.Reply { return client(n).Call(t, registerTool, registerArguments) })
	delivered := rs.up.Take()
	if len(delivered) != 20 || counts["rate_limited"] != 40 {
		t.Errorf("%d deliveries under a quota of 20; replies: %v", len(delivered), counts)
	}
	for _, request := range delivered {
		if got := request.Header.Values("X-Kenwea-Client-IP"); len(got) != 1 || got[0] != address {
			t.Fatalf("the upstream was given the address %q, want %s", got, address)
		}
	}
}

func TestAQuotaIsExactOverReplicasWhateverAddressIsClaimed(t *testing.T) {
	rs := startReplicas(t, 2)
	checkQuotaAdmitsTwenty(t, rs, "127.0.0.1", func(n int) rig.Client {
		claimed := fmt.Sprint("192.0.2.", n)
		return rs.client(n).With("X-Forwarded-For", claimed).With("X-Kenwea-Client-IP", claimed).
			With("X-Real-IP", claimed).With("X-Envoy-External-Address", claimed)
	})
}

func TestOnlyTheTrustedHopNamesTheAddress(t *testing.T) {
	rs := startReplicas(t, 2, "--trusted-hops", "1")
	for _, address := range []string{"198.51.100.1", "198.51.100.2"} {
		checkQuotaAdmitsTwenty(t, rs, address, func(n int) rig.Client {
			claimed := fmt.Sprint("192.0.2.", n)
			return rs.client(n).With("X-Forwarded-For", claimed+", "+address).With("X-Kenwea-Client-IP", claimed)
		})
	}
}

func TestAFloodOfBadKeysIsLimitedAndKeysInUseStillWork(t *testing.T) {
	rs := startReplicas(t, 2)
	usedHere, usedElsewhere := rs.newKey(), rs.newKey()
	keyedCall(t, rs.client(0).Key(usedHere), writeTool, writeArguments).OK(t)
	keyedCall(t, rs.client(1).Key(usedElsewhere), writeTool, writeArguments).OK(t)
	rs.up.TakeIdentifies()

	started := time.Now()
	counts := burst(t, 400, 8, func(n int) rig.Reply {
		if n > 100 && n%50 == 0 { // writes, which no cached identity can serve
			return keyedCall(t, rs.client(0).Key([]string{usedHere, usedElsewhere}[n/50%2]), writeTool, writeArguments)
		}
		return rs.client(0).Key(fmt.Sprint("kw_agent_bad", n)).Call(t, readTool, `{}`)
	})
	if counts[""] != 5 || counts["rate_limited"] == 0 || counts["rate_limited"]+counts["unauthorized"] != 395 {
		t.Errorf("replies to 5 good keys among 395 bad ones: %v", counts)
	}
	identifies := 0
	for _, request := range rs.up.TakeIdentifies() {
		if key := request.Header.Get("Authorization"); key != "Bearer "+usedHere && key != "Bearer "+usedElsewhere {
			identifies++
		}
	}
	// Twenty at once and one a second, and one for each worker that already had a request in flight.
	if allowed := 20 + 8 + int(time.Since(started).Seconds()) + 1; identifies > allowed {
		t.Errorf("identify was called for %d bad keys, want at most %d", identifies, allowed)
	}
}

func TestACallersRateIsSharedByReplicas(t *testing.T) {
	rs := startReplicas(t, 2, "--rate-limit", "10/h")
	key := rs.newKey()
	for n := range 10 {
		rs.client(n).Key(key).Call(t, readTool, `{}`).OK(t)
	}
	for n := range 2 {
		checkRetryAfter(t, rs.client(n).Key(key).Call(t, readTool, `{}`).Fails(t, http.StatusTooManyRequests, "rate_limited"))
	}
	rs.client(0).Key(rs.newKey()).Call(t, readTool, `{}`).OK(t)
}
