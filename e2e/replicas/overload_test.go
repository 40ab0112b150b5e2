package replicas

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestOverloadShedsInOrderAndRecovers(t *testing.T) {
	f := fleetOf(t, 1, "--max-in-flight", "8", "--max-caller-in-flight", "2")
	stalled, arrived, release := fake.Hold(fake.OK)
	f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/wallet") {
			stalled(w, r)
		} else {
			fake.OK(w, r)
		}
	})
	var calls sync.WaitGroup
	resume := sync.OnceFunc(func() { close(release); calls.Wait() })
	defer resume()
	stallTwo := func() rig.Client {
		caller, want := f.client(0).Key(f.newKey()), len(arrived)+2
		for range 2 {
			calls.Go(func() {
				if reply := caller.Call(t, fleetRead, `{}`); reply.Error != "" {
					t.Errorf("a call that was admitted: %v", reply)
				}
			})
		}
		testkit.Eventually(t, "two more calls are at the upstream", func() bool { return len(arrived) == want })
		return caller
	}
	const normal = "kenwea.marketplace.search"
	other := f.client(0).Key(f.newKey())

	greedy := stallTwo()
	if counts := fleetBurst(t, 40, 40, func(int) rig.Reply { return greedy.Call(t, normal, `{}`) }); counts["rate_limited"] != 40 {
		t.Errorf("replies to a caller at its cap: %v", counts)
	}
	other.Call(t, fleetLowRead, `{}`).OK(t)

	stallTwo()
	stallTwo()
	fleetSaysWhen(t, other.Call(t, fleetLowRead, `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed"))
	other.Call(t, normal, `{}`).OK(t)

	stallTwo()
	fleetSaysWhen(t, other.Call(t, normal, `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed"))

	resume()
	other.Call(t, fleetLowRead, `{}`).OK(t)
	greedy.Call(t, normal, `{}`).OK(t)
}

func TestWritesStuckAtIdentifyStarveNobodyElse(t *testing.T) {
	f := fleetOf(t, 1, "--max-in-flight", "8", "--max-caller-in-flight", "2")
	key := f.newKey()
	greedy, other := f.client(0).Key(key), f.client(0).Key(f.newKey())
	greedy.Call(t, fleetRead, `{}`).OK(t)
	stalled, arrived, release := fake.Hold(fake.JSON(http.StatusBadGateway, `{}`))
	f.up.Identify(key, stalled)

	var writes sync.WaitGroup
	var ended atomic.Bool
	defer writes.Wait()
	defer close(release)
	for range 40 {
		writes.Go(func() {
			greedy.With("Idempotency-Key", "k").Call(t, fleetWrite, fleetOrder)
			ended.Store(true)
		})
	}
	testkit.Eventually(t, "the writes reach identify", func() bool { return len(arrived) > 0 })
	for range 20 {
		other.Call(t, fleetLowRead, `{}`).OK(t)
	}
	if asking := len(arrived); asking > 2 && !ended.Load() {
		t.Errorf("%d writes of a caller with a cap of 2 are at identify", asking)
	}
}
