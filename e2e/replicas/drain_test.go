package replicas

import (
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

// A loadBalancer sends each call to the next replica that says it is ready.
type loadBalancer struct {
	replicas [2]atomic.Pointer[rig.Gateway]
	served   [2]atomic.Int64
	next     atomic.Int64
}

func (b *loadBalancer) pick(t *testing.T) (rig.Client, *atomic.Int64) {
	for {
		n := b.next.Add(1) % 2
		replica := b.replicas[n].Load()
		if ready, _ := rig.NewClient(replica.OpsURL+"/readyz").Try(t.Context(), http.MethodGet, nil); ready.Status == http.StatusOK || t.Failed() {
			return replica.Client(), &b.served[n]
		}
	}
}

func (b *loadBalancer) awaitTraffic(t *testing.T, n int) {
	want := b.served[n].Load() + 20
	testkit.Eventually(t, "the replica serves calls", func() bool { return b.served[n].Load() >= want })
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	rs := startReplicas(t, 2, "--drain-delay", "2s", "--rate-limit", "100000/m")
	rs.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond) // so that every signal finds calls in flight
		fake.OK(w, r)
	})
	var balancer loadBalancer
	for n, replica := range rs.replicas {
		balancer.replicas[n].Store(replica)
	}

	var workers sync.WaitGroup
	var done atomic.Bool
	stop := func() {
		done.Store(true)
		workers.Wait()
	}
	defer stop()
	for worker := range 8 {
		key, tool, arguments := rs.newKey(), readTool, `{}`
		if worker%2 == 0 {
			tool, arguments = writeTool, writeArguments
		}
		workers.Go(func() {
			for !done.Load() && !t.Failed() {
				client, served := balancer.pick(t)
				if reply := keyedCall(t, client.Key(key), tool, arguments); reply.Result == nil || reply.Error != "" {
					t.Errorf("%s failed: %v", tool, reply)
				}
				served.Add(1)
			}
		})
	}

	for n, old := range rs.replicas {
		balancer.awaitTraffic(t, n)
		old.Signal(syscall.SIGTERM)
		if code := old.Wait(t); code != 0 {
			t.Errorf("a drained replica exited with %d", code)
		}
		balancer.replicas[n].Store(rig.Run(t, rs.args...))
		balancer.awaitTraffic(t, n)
	}
	stop()
	if delivered, served := len(rs.up.Take()), balancer.served[0].Load()+balancer.served[1].Load(); int64(delivered) != served {
		t.Errorf("%d deliveries for %d calls", delivered, served)
	}
}
