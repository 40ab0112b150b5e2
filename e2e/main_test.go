// Package e2e tests the mcpgate binary from outside, through a real Envoy.
package e2e

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

const (
	search   = "kenwea.marketplace.search"
	purchase = "kenwea.marketplace.purchase"
	balance  = "kenwea.wallet.getBalance"

	aVersion = `{"productVersionId":"v1"}`
)

// A runner starts a gateway from the arguments of `mcpgate run`. A test that
// takes one is also run against the Helm chart's pod, by TestPod.
type runner func(t testing.TB, args ...string) *rig.Gateway

// A fixture is a gateway with its own upstream and Redis. Its subtests must not run in parallel.
type fixture struct {
	*rig.Gateway
	up *fake.Upstream
	// agent is a stock client that may call every tool.
	agent rig.Client
}

func newFixture(t *testing.T, run runner, args ...string) fixture {
	t.Helper()
	up := fake.NewUpstream(t)
	gw := run(t, append(args, "--api-url", up.URL, "--redis", redistest.Start(t))...)
	return fixture{gw, up, gw.Client().Key(fake.AgentKey)}
}

// step runs a subtest that starts with no recorded requests.
func (w fixture) step(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	w.up.Take()
	w.up.TakeIdentifies()
	t.Run(name, test)
}

// once adds a new idempotency key.
func once(c rig.Client) rig.Client { return c.With("Idempotency-Key", rand.Text()) }

func sameJSON(t *testing.T, got, want string) {
	t.Helper()
	canonical := func(text string) string {
		value := jsontext.Value(text)
		if value.Format(jsontext.ReorderRawObjects(true)) != nil {
			return text
		}
		return string(value)
	}
	if canonical(got) != canonical(want) {
		t.Errorf("got  %.500s\nwant %.500s", got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %.500s", part, text)
		}
	}
}

func hasStatus(t *testing.T, r rig.Reply, want int) {
	t.Helper()
	if r.Status != want {
		t.Errorf("got %v, want status %d", r, want)
	}
}

func get(t *testing.T, url string) rig.Reply {
	t.Helper()
	return rig.NewClient(url).Kenwea().Do(t, http.MethodGet, nil)
}
