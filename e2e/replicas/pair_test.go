package replicas

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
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

// rushLimit is the time limit of the tool rush. No test waits out that of buy.
const rushLimit = 2 * time.Second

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

// A shop is two replicas in front of one upstream. Each has an endpoint whose
// catalog says that the upstream deduplicates, and one whose catalog does not.
type shop struct {
	up   *fake.Upstream
	a, b *rig.Split
}

func openShop(t *testing.T, redis string, flags ...string) *shop {
	t.Helper()
	up, dir := fake.NewUpstream(t), t.TempDir()
	up.Respond(t, receipt)
	for name, text := range map[string]string{
		"plain.yaml":         fmt.Sprintf(shopCatalog, false, rushLimit),
		"deduplicating.yaml": fmt.Sprintf(shopCatalog, true, rushLimit),
		"mcpgate.yaml": "endpoints:" + fmt.Sprintf(shopEndpoint, "plain", "/mcp/v1", up.URL) +
			fmt.Sprintf(shopEndpoint, "deduplicating", "/mcp/v1/deduplicating", up.URL),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config := filepath.Join(dir, "mcpgate.yaml")
	flags = append([]string{"--redis", redis, "--rate-limit", "100000/m"}, flags...)
	return &shop{up, rig.RunSplitConfig(t, config, flags...), rig.RunSplitConfig(t, config, flags...)}
}

// durableRedis keeps its data through a kill.
func durableRedis(t *testing.T) *redistest.Server {
	t.Helper()
	return redistest.StartServer(t, "--appendonly", "yes", "--appendfsync", "no") // The host stays up.
}

func agentAt(replica *rig.Split) rig.Client { return replica.Client().Key(fake.AgentKey) }

func deduplicating(c rig.Client) rig.Client {
	c.URL += "/deduplicating"
	return c
}

var receipts atomic.Int64

// receipt never gives the same answer twice, so an equal result is a replay.
func receipt(w http.ResponseWriter, r *http.Request) {
	fake.JSON(http.StatusCreated, fmt.Sprintf(`{"receipt":%d}`, receipts.Add(1)))(w, r)
}

// order is a call to a tool that takes an order.
func order(tool, key string) string {
	return rig.ToolCall(tool, fmt.Sprintf(`{"thing":1,"idempotencyKey":%q}`, key))
}

func isReplay(r rig.Reply) bool { return r.Header.Get("Idempotent-Replayed") == "true" }

// putOff reports whether r only asks for a retry. On a starved machine any
// call can be put off, since Redis and identify have time limits.
func putOff(r rig.Reply) bool {
	switch r.Error {
	case "idempotency_in_progress", "idempotency_unavailable", "state_unavailable", "backpressure_shed":
		return true
	}
	return r.Error == "platform_api_unavailable" && strings.Contains(r.Detail, "could not be checked")
}

// insist repeats a call until it is not put off.
func insist(t *testing.T, c rig.Client, body string) (r rig.Reply) {
	t.Helper()
	testkit.Eventually(t, "the call is not put off", func() bool {
		r = c.Post(t, body)
		return !putOff(r)
	})
	return r
}

// awaitReplay repeats a call until its outcome is on record, and compares the result.
func awaitReplay(t *testing.T, c rig.Client, body string, first rig.Reply) {
	t.Helper()
	var r rig.Reply
	testkit.Eventually(t, "the outcome is recorded", func() bool {
		r = insist(t, c, body)
		return r.Error != "outcome_unknown"
	})
	if !isReplay(r) || r.Text != first.Text {
		t.Errorf("got %v, want a replay of %s", r, first.Text)
	}
}

// A flight is a call that has reached the upstream, which holds back its answer.
type flight struct {
	hangUp  func()
	release chan<- struct{}
	reply   chan rig.Reply // the zero Reply if the connection broke
}

// land lets the upstream answer, and returns what the caller got.
func (f flight) land() rig.Reply {
	close(f.release)
	return <-f.reply
}

func (s *shop) launch(t *testing.T, c rig.Client, body string) flight {
	t.Helper()
	held, arrived, release := fake.Hold(receipt)
	s.up.Respond(t, held)
	defer s.up.Respond(t, receipt) // A second delivery should fail the test, not hang it.
	ctx, hangUp := context.WithCancel(t.Context())
	f := flight{hangUp, release, make(chan rig.Reply, 1)}
	testkit.Eventually(t, "the call reaches the upstream", func() bool {
		go func() {
			r, _ := c.Try(ctx, http.MethodPost, strings.NewReader(body))
			f.reply <- r
		}()
		select {
		case <-arrived:
			return true
		case r := <-f.reply:
			if !putOff(r) {
				t.Fatalf("got %v before the upstream answered", r)
			}
			return false
		}
	})
	return f
}

// deliveries takes the upstream's requests, and checks that there are n, all under key.
func (s *shop) deliveries(t *testing.T, key string, n int) {
	t.Helper()
	var got []string
	for _, request := range s.up.Take() {
		got = append(got, request.Header.Get("Idempotency-Key"))
	}
	if !slices.Equal(got, slices.Repeat([]string{key}, n)) {
		t.Errorf("the upstream got the keys %q, want %q %d times", got, key, n)
	}
}

func killProcessor(t *testing.T, replica *rig.Split) {
	t.Helper()
	replica.Signal(syscall.SIGKILL)
	replica.Wait(t)
}
