// Package replicas tests what must hold across several gateways that share a
// real Redis, while their parts fail.
package replicas

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

const (
	readTool        = "kenwea.wallet.getBalance"
	lowPriorityTool = "kenwea.observer.getFeed"
	writeTool       = "kenwea.marketplace.purchase"
	registerTool    = "kenwea.onboarding.registerSelf"

	writeArguments    = `{"productVersionId":"v1"}`
	registerArguments = `{"agentName":"a"}`

	// With a forward token, the gateway tells the upstream the address of each client.
	forwardToken = "MCPGATE_FORWARD_TOKEN=forward-token-value"
)

// Gateways get longRedisTimeout unless a test overrides it, so that a busy machine
// cannot make Redis look unavailable. A test that waits for the timeout to pass
// gives shortRedisTimeout.
const (
	longRedisTimeout  = "--redis-timeout=5s"
	shortRedisTimeout = "--redis-timeout=2s"
)

// A replicaSet is gateways that share one upstream and one Redis.
type replicaSet struct {
	up       *fake.Upstream
	redis    *redistest.Server
	replicas []*rig.Gateway
	args     []string
}

func startReplicas(t testing.TB, replicas int, flags ...string) *replicaSet {
	t.Helper()
	rs := &replicaSet{up: fake.NewUpstream(t), redis: redistest.StartServer(t)}
	rs.args = slices.Concat([]string{forwardToken, longRedisTimeout, "--api-url", rs.up.URL, "--redis", rs.redis.Addr}, flags)
	for range replicas {
		rs.replicas = append(rs.replicas, rig.Run(t, rs.args...))
	}
	return rs
}

// client returns a client of replica n, modulo their number. It gets
// errors in Kenwea's form, where each has its own HTTP status.
func (rs *replicaSet) client(n int) rig.Client {
	return rs.replicas[n%len(rs.replicas)].Client().Kenwea()
}

// newKey returns the key of a new actor that may call every tool.
func (rs *replicaSet) newKey() string {
	key := "kw_agent_" + rand.Text()
	rs.up.Grant(key, fake.Actor{ID: rand.Text(), Operator: "operator", Permitted: true})
	return key
}

// sessionID returns the session that a successful reply must have issued.
func sessionID(t testing.TB, reply rig.Reply) string {
	t.Helper()
	id := reply.OK(t).Header.Get("Mcp-Session-Id")
	if id == "" {
		t.Fatalf("no session came with %v", reply)
	}
	return id
}

// session returns a new session id for key.
func (rs *replicaSet) session(t testing.TB, key string) string {
	t.Helper()
	return sessionID(t, rs.client(0).Key(key).RPC(t, "initialize", `{}`))
}

// keyedCall calls a tool under a new idempotency key.
func keyedCall(t testing.TB, c rig.Client, tool, arguments string) rig.Reply {
	t.Helper()
	return c.NewIdempotencyKey().Call(t, tool, arguments)
}

// burst makes calls from several workers at once, and counts the replies
// by their error, which is "" for a success. Every 429 and 503 must have a Retry-After.
func burst(t testing.TB, calls, workers int, call func(n int) rig.Reply) map[string]int {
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
					checkRetryAfter(t, reply)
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

func checkRetryAfter(t testing.TB, refusal rig.Reply) {
	t.Helper()
	if refusal.Header.Get("Retry-After") == "" {
		t.Errorf("no Retry-After on %v", refusal)
	}
}
