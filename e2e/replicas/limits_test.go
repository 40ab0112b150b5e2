package replicas

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"mcpgate/e2e/rig"
)

const fleetForwardToken = "KENWEA_INTERNAL_FORWARD_TOKEN=forward-token-value"

// fleetAdmitsTwenty registers sixty times at once, and checks that the quota
// lets twenty through, each from the given address.
func fleetAdmitsTwenty(t *testing.T, f *fleet, address string, client func(n int) rig.Client) {
	t.Helper()
	counts := fleetBurst(t, 60, 60, func(n int) rig.Reply { return client(n).Call(t, fleetRegister, fleetName) })
	delivered := f.up.Take()
	// A call whose count timed out is refused, but may have been counted.
	unsure := counts["state_unavailable"]
	if len(delivered) > 20 || len(delivered)+unsure < 20 || counts["rate_limited"] != 60-len(delivered)-unsure {
		t.Errorf("%d deliveries under a quota of 20; replies: %v", len(delivered), counts)
	}
	for _, request := range delivered {
		if got := request.Header.Values("X-Kenwea-Client-IP"); len(got) != 1 || got[0] != address {
			t.Fatalf("the upstream was told of the address %q, want %s", got, address)
		}
	}
}

func TestAQuotaIsExactOverReplicasWhateverAddressIsClaimed(t *testing.T) {
	f := fleetOf(t, 2, fleetForwardToken)
	fleetAdmitsTwenty(t, f, "127.0.0.1", func(n int) rig.Client {
		claimed := fmt.Sprint("192.0.2.", n)
		return f.client(n).With("X-Forwarded-For", claimed).With("X-Kenwea-Client-IP", claimed).
			With("X-Real-IP", claimed).With("X-Envoy-External-Address", claimed)
	})
}

func TestOnlyTheTrustedHopNamesTheAddress(t *testing.T) {
	f := fleetOf(t, 2, fleetForwardToken, "--trusted-hops", "1")
	for _, address := range []string{"198.51.100.1", "198.51.100.2"} {
		fleetAdmitsTwenty(t, f, address, func(n int) rig.Client {
			claimed := fmt.Sprint("192.0.2.", n)
			return f.client(n).With("X-Forwarded-For", claimed+", "+address).With("X-Kenwea-Client-IP", claimed)
		})
	}
}

func TestAFloodOfBadKeysSparesIdentifyAndKeysInUse(t *testing.T) {
	f := fleetOf(t, 2)
	usedHere, usedElsewhere := f.newKey(), f.newKey()
	fleetCall(t, f.client(0).Key(usedHere), fleetWrite, fleetOrder).OK(t)
	fleetCall(t, f.client(1).Key(usedElsewhere), fleetWrite, fleetOrder).OK(t)
	f.up.TakeIdentifies()

	started := time.Now()
	counts := fleetBurst(t, 400, 8, func(n int) rig.Reply {
		if n > 100 && n%50 == 0 { // writes, which no cached answer can serve
			return fleetCall(t, f.client(0).Key([]string{usedHere, usedElsewhere}[n/50%2]), fleetWrite, fleetOrder)
		}
		return f.client(0).Key(fmt.Sprint("kw_agent_bad", n)).Call(t, fleetRead, `{}`)
	})
	if counts[""] != 5 || counts["rate_limited"] == 0 || counts["rate_limited"]+counts["unauthorized"] != 395 {
		t.Errorf("replies to 5 good keys among 395 bad ones: %v", counts)
	}
	asked := 0
	for _, request := range f.up.TakeIdentifies() {
		if key := request.Header.Get("Authorization"); key != "Bearer "+usedHere && key != "Bearer "+usedElsewhere {
			asked++
		}
	}
	// Twenty at once and one a second, and one for each worker that was already asking.
	if allowed := 20 + 8 + int(time.Since(started).Seconds()) + 1; asked > allowed {
		t.Errorf("identify was asked about %d bad keys, want at most %d", asked, allowed)
	}
}

func TestACallersRateIsSharedByReplicas(t *testing.T) {
	f := fleetOf(t, 2, "--rate-limit", "10/h")
	key := f.newKey()
	for n := range 10 {
		f.client(n).Key(key).Call(t, fleetRead, `{}`).OK(t)
	}
	for n := range 2 {
		fleetSaysWhen(t, f.client(n).Key(key).Call(t, fleetRead, `{}`).Fails(t, http.StatusTooManyRequests, "rate_limited"))
	}
	f.client(0).Key(f.newKey()).Call(t, fleetRead, `{}`).OK(t)
}
