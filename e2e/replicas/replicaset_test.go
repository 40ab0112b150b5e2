package replicas

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

const (
	fleetRead     = "kenwea.wallet.getBalance"
	fleetLowRead  = "kenwea.observer.getFeed"
	fleetWrite    = "kenwea.marketplace.purchase"
	fleetRegister = "kenwea.onboarding.registerSelf"

	fleetOrder = `{"productVersionId":"v1"}`
	fleetName  = `{"agentName":"a"}`
)

// A fleet is gateways that share one upstream and one Redis.
type fleet struct {
	up       *fake.Upstream
	redis    *redistest.Server
	replicas []*rig.Gateway
	args     []string
}

func fleetOf(t testing.TB, replicas int, args ...string) *fleet {
	t.Helper()
	f := &fleet{up: fake.NewUpstream(t), redis: redistest.StartServer(t)}
	f.args = slices.Concat(args, []string{"--api-url", f.up.URL, "--redis", f.redis.Addr})
	for range replicas {
		f.replicas = append(f.replicas, rig.Run(t, f.args...))
	}
	return f
}

// client returns a client of replica n, counting round and round. It gets
// errors in Kenwea's form, whose HTTP status tells them apart.
func (f *fleet) client(n int) rig.Client { return f.replicas[n%len(f.replicas)].Client().Kenwea() }

// newKey returns the key of a new actor that may call every tool.
func (f *fleet) newKey() string {
	key := "kw_agent_" + rand.Text()
	f.up.Grant(key, fake.Actor{ID: rand.Text(), Operator: "operator", Permitted: true})
	return key
}

// session returns a session id for key.
func (f *fleet) session(t testing.TB, key string) (id string) {
	t.Helper()
	testkit.Eventually(t, "a session is issued", func() bool {
		id = f.client(0).Key(key).RPC(t, "initialize", `{}`).OK(t).Header.Get("Mcp-Session-Id")
		return id != ""
	})
	return id
}

// fleetCall calls a tool under a new idempotency key. It retries the safe
// refusals that follow when a busy machine makes Redis miss a deadline.
func fleetCall(t testing.TB, c rig.Client, tool, arguments string) rig.Reply {
	t.Helper()
	c = c.With("Idempotency-Key", rand.Text())
	for tries := 1; ; tries++ {
		reply := c.Call(t, tool, arguments)
		if tries == 100 || !slices.Contains([]string{"state_unavailable", "idempotency_unavailable", "idempotency_in_progress"}, reply.Error) {
			return reply
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// fleetBurst makes calls from several workers at once, and counts the replies
// by their error, which is "" for a success. Any that is worth a retry must say when.
func fleetBurst(t testing.TB, calls, workers int, call func(n int) rig.Reply) map[string]int {
	t.Helper()
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		counts  = map[string]int{}
	)
	for worker := range workers {
		running.Go(func() {
			for n := worker; n < calls; n += workers {
				reply := call(n)
				if reply.Status == http.StatusTooManyRequests || reply.Status == http.StatusServiceUnavailable {
					fleetSaysWhen(t, reply)
				}
				if reply.Error == "" && reply.Result == nil {
					reply.Error = "no result"
				}
				mu.Lock()
				counts[reply.Error]++
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return counts
}

func fleetSaysWhen(t testing.TB, refusal rig.Reply) {
	t.Helper()
	if refusal.Header.Get("Retry-After") == "" {
		t.Errorf("no Retry-After on %v", refusal)
	}
}

func fleetGet(t testing.TB, url string) rig.Reply {
	t.Helper()
	return rig.NewClient(url).Do(t, http.MethodGet, nil)
}
