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

// A fleetBalancer sends each call to the next replica that says it is ready.
type fleetBalancer struct {
	replicas [2]atomic.Pointer[rig.Gateway]
	served   [2]atomic.Int64
	next     atomic.Int64
}

func (b *fleetBalancer) pick(t *testing.T) (rig.Client, *atomic.Int64) {
	for {
		n := b.next.Add(1) % 2
		replica := b.replicas[n].Load()
		if ready, _ := rig.NewClient(replica.OpsURL+"/readyz").Try(t.Context(), http.MethodGet, nil); ready.Status == http.StatusOK || t.Failed() {
			return replica.Client(), &b.served[n]
		}
	}
}

func (b *fleetBalancer) awaitTraffic(t *testing.T, n int) {
	want := b.served[n].Load() + 20
	testkit.Eventually(t, "the replica serves calls", func() bool { return b.served[n].Load() >= want })
}

func TestARollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	f := fleetOf(t, 2, "--drain-delay", "2s", "--rate-limit", "100000/m")
	f.up.Respond(t, func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(50 * time.Millisecond) // so that every signal finds calls in flight
		fake.OK(w, r)
	})
	var balancer fleetBalancer
	for n, replica := range f.replicas {
		balancer.replicas[n].Store(replica)
	}

	var workers sync.WaitGroup
	var done atomic.Bool
	stop := func() { done.Store(true); workers.Wait() }
	defer stop()
	for worker := range 8 {
		key, tool, arguments := f.newKey(), fleetRead, `{}`
		if worker%2 == 0 {
			tool, arguments = fleetWrite, fleetOrder
		}
		workers.Go(func() {
			for !done.Load() && !t.Failed() {
				client, served := balancer.pick(t)
				if reply := fleetCall(t, client.Key(key), tool, arguments); reply.Result == nil || reply.Error != "" {
					t.Errorf("%s failed: %v", tool, reply)
				}
				served.Add(1)
			}
		})
	}

	for n, old := range f.replicas {
		balancer.awaitTraffic(t, n)
		old.Signal(syscall.SIGTERM)
		if code := old.Wait(t); code != 0 {
			t.Errorf("a drained replica exited with %d", code)
		}
		balancer.replicas[n].Store(rig.Run(t, f.args...))
		balancer.awaitTraffic(t, n)
	}
	stop()
	if delivered, served := len(f.up.Take()), balancer.served[0].Load()+balancer.served[1].Load(); int64(delivered) != served {
		t.Errorf("%d deliveries for %d calls", delivered, served)
	}
}
