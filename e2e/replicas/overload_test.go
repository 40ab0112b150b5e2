package replicas

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestOverloadShedsInOrderAndRecovers(t *testing.T) {
	rs := startReplicas(t, 1, "--max-in-flight", "8", "--max-caller-in-flight", "2")
	stalled, arrived, release := fake.Hold(fake.OK)
	rs.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/wallet") {
			stalled(w, r)
		} else {
			fake.OK(w, r)
		}
	})
	var calls sync.WaitGroup
	resume := sync.OnceFunc(func() {
		close(release)
		calls.Wait()
	})
	defer resume()
	stallTwo := func() rig.Client {
		caller, want := rs.client(0).Key(rs.newKey()), len(arrived)+2
		for range 2 {
			calls.Go(func() {
				if reply := caller.Call(t, readTool, `{}`); reply.Error != "" {
					t.Errorf("a call that was admitted: %v", reply)
				}
			})
		}
		testkit.Eventually(t, "two more calls are at the upstream", func() bool { return len(arrived) == want })
		return caller
	}
	const normal = "kenwea.marketplace.search"
	other := rs.client(0).Key(rs.newKey())

	heavy := stallTwo()
	if counts := burst(t, 40, 40, func(int) rig.Reply { return heavy.Call(t, normal, `{}`) }); counts["rate_limited"] != 40 {
		t.Errorf("replies to a caller at its cap: %v", counts)
	}
	other.Call(t, lowPriorityTool, `{}`).OK(t)

	stallTwo()
	stallTwo()
	checkRetryAfter(t, other.Call(t, lowPriorityTool, `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed"))
	other.Call(t, normal, `{}`).OK(t)

	stallTwo()
	checkRetryAfter(t, other.Call(t, normal, `{}`).Fails(t, http.StatusServiceUnavailable, "backpressure_shed"))

	resume()
	other.Call(t, lowPriorityTool, `{}`).OK(t)
	heavy.Call(t, normal, `{}`).OK(t)
}

func TestWritesStuckAtIdentifyStarveNobodyElse(t *testing.T) {
	rs := startReplicas(t, 1, "--max-in-flight", "8", "--max-caller-in-flight", "2")
	key := rs.newKey()
	heavy, other := rs.client(0).Key(key), rs.client(0).Key(rs.newKey())
	heavy.Call(t, readTool, `{}`).OK(t)

	// The gateway gives up on identify after five seconds, which frees a slot for
	// another write. Until then, every write that has arrived is still stuck.
	stalled, _, release := fake.Hold(fake.JSON(http.StatusBadGateway, `{}`))
	firstTimeout := time.Now().Add(5 * time.Second)
	var stuck atomic.Int64
	rs.up.Identify(key, func(w http.ResponseWriter, r *http.Request) {
		if time.Now().Before(firstTimeout) {
			stuck.Add(1)
		}
		stalled(w, r)
	})

	var writes sync.WaitGroup
	defer writes.Wait()
	defer close(release)
	for range 40 {
		writes.Go(func() { heavy.With("Idempotency-Key", "k").Call(t, writeTool, writeArguments) })
	}
	testkit.Eventually(t, "the writes reach identify", func() bool { return stuck.Load() > 0 })
	for range 20 {
		other.Call(t, lowPriorityTool, `{}`).OK(t)
	}
	if n := stuck.Load(); n > 2 {
		t.Errorf("%d writes of a caller with a cap of 2 are at identify", n)
	}
}
