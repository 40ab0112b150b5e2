package replicas

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

// rushTimeout is the time limit of the tool rush. That of buy is longer than any test.
const rushTimeout = 2 * time.Second

const shopCatalog = `
name: shop
deduplicates: %t
timeout: 5m
x-order: &order {type: object, properties: {thing: {type: integer}, note: {type: string}}}
tools:
  - {name: buy, description: Buys., route: POST /orders, input: *order, idempotency: required, aliases: [purchase]}
  - {name: sell, description: Sells., route: POST /offers, input: *order, idempotency: required}
  - {name: rush, description: Buys fast., route: POST /orders, input: *order, idempotency: required, timeout: %s}
  - {name: look, description: Reads., route: GET /things}
  - {name: sample, description: Reads seldom., route: GET /samples, quotas: [{per: actor, rate: 3/h}]}
`

const shopEndpoint = `
  - name: %s
    path: %s
    catalog: %[1]s.yaml
    upstream: {url: %[3]q}
    auth: {identify: {path: /internal/mcp/identify, actor: {id: data.actor.id}}}
    sessions: true
`

// A pair is two replicas in front of one upstream. Each has an endpoint whose
// catalog says that the upstream deduplicates, and one whose catalog does not.
type pair struct {
	up   *fake.Upstream
	a, b *rig.SplitGateway
	dir  string // of the config that both read
}

func startPair(t *testing.T, redis string, flags ...string) *pair {
	t.Helper()
	up, dir := fake.NewUpstream(t), t.TempDir()
	up.Respond(t, receipt)
	writeCatalogs(t, dir, shopCatalog)
	config := testkit.WriteFile(t, dir, "mcpgate.yaml", shopConfig(up.URL))
	flags = append([]string{"--redis", redis, longRedisTimeout, "--rate-limit", "100000/m"}, flags...)
	return &pair{up, rig.RunSplitConfig(t, config, flags...), rig.RunSplitConfig(t, config, flags...), dir}
}

func shopConfig(upstream string) string {
	return "endpoints:" + fmt.Sprintf(shopEndpoint, "plain", "/mcp/v1", upstream) +
		fmt.Sprintf(shopEndpoint, "deduplicating", "/mcp/v1/deduplicating", upstream)
}

func writeCatalogs(t testing.TB, dir, catalog string) {
	t.Helper()
	testkit.WriteFile(t, dir, "plain.yaml", fmt.Sprintf(catalog, false, rushTimeout))
	testkit.WriteFile(t, dir, "deduplicating.yaml", fmt.Sprintf(catalog, true, rushTimeout))
}

// durableRedis keeps its data through a kill.
func durableRedis(t *testing.T) *redistest.Server {
	t.Helper()
	return redistest.StartServer(t, "--appendonly", "yes", "--appendfsync", "no") // The host stays up.
}

func agentAt(replica *rig.SplitGateway) rig.Client { return replica.Client().Key(fake.AgentKey) }

func deduplicating(c rig.Client) rig.Client {
	c.URL += "/deduplicating"
	return c
}

var receipts atomic.Int64

// receipt never gives the same response twice, so an equal result is a replay.
func receipt(w http.ResponseWriter, r *http.Request) {
	fake.JSON(http.StatusCreated, fmt.Sprintf(`{"receipt":%d}`, receipts.Add(1)))(w, r)
}

// order is a call to a tool that takes an order.
func order(tool, key string) string {
	return rig.ToolCall(tool, fmt.Sprintf(`{"thing":1,"idempotencyKey":%q}`, key))
}

// postUntilNot repeats a call for as long as it gets one of the given errors.
func postUntilNot(t *testing.T, c rig.Client, body string, errors ...string) (r rig.Reply) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the reply is none of ", errors), func() bool {
		r = c.Post(t, body)
		return !slices.Contains(errors, r.Error)
	})
	return r
}

// postAfterOutage repeats a call until Redis is back, and the gateways have
// settled the claims that they could not settle during the outage.
func postAfterOutage(t *testing.T, c rig.Client, body string) rig.Reply {
	t.Helper()
	return postUntilNot(t, c, body, "idempotency_unavailable", "idempotency_in_progress")
}

func checkReplay(t *testing.T, r, first rig.Reply) {
	t.Helper()
	if !r.Replayed() || r.Text != first.Text {
		t.Errorf("got %v, want a replay of %s", r, first.Text)
	}
}

// A heldCall is a call that has reached the upstream, which delays its response.
type heldCall struct {
	hangUp  func()
	release chan<- struct{}
	reply   chan rig.Reply // the zero Reply if the connection broke
}

// finish lets the upstream respond, and returns what the caller got.
func (f heldCall) finish() rig.Reply {
	close(f.release)
	return <-f.reply
}

func (p *pair) hold(t *testing.T, c rig.Client, body string) heldCall {
	t.Helper()
	held, arrived, release := fake.Hold(receipt)
	p.up.Respond(t, held)
	defer p.up.Respond(t, receipt) // A second delivery should fail the test, not hang it.
	ctx, hangUp := context.WithCancel(t.Context())
	f := heldCall{hangUp, release, make(chan rig.Reply, 1)}
	go func() {
		r, _ := c.Try(ctx, http.MethodPost, strings.NewReader(body))
		f.reply <- r
	}()
	select {
	case <-arrived:
	case r := <-f.reply:
		t.Fatalf("got %v before the upstream responded", r)
	}
	return f
}

// checkDeliveries takes the upstream's requests, and checks that there are n, all under key.
func (p *pair) checkDeliveries(t *testing.T, key string, n int) {
	t.Helper()
	var got []string
	for _, request := range p.up.Take() {
		got = append(got, request.Header.Get("Idempotency-Key"))
	}
	if !slices.Equal(got, slices.Repeat([]string{key}, n)) {
		t.Errorf("the upstream got the keys %q, want %q %d times", got, key, n)
	}
}

func killProcessor(t *testing.T, replica *rig.SplitGateway) {
	t.Helper()
	replica.Signal(syscall.SIGKILL)
	replica.Wait(t)
}
