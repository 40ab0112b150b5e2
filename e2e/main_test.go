// Package e2e tests the mcpgate binary from outside, through a real Envoy.
package e2e

import (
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

	purchaseArguments = `{"productVersionId":"v1"}`
)

// A runner starts a gateway from the arguments of `mcpgate run`. A test that
// takes one is also run against the Helm chart's pod, by TestPod.
type runner func(t testing.TB, args ...string) *rig.Gateway

// A fixture is a gateway with its own upstream and Redis. Its subtests must not run in parallel.
type fixture struct {
	*rig.Gateway
	up *fake.Upstream
	// agent is a standard client that may call every tool.
	agent rig.Client
}

func newFixture(t *testing.T, run runner, args ...string) fixture {
	t.Helper()
	up := fake.NewUpstream(t)
	gw := run(t, append(args, "--api-url", up.URL, "--redis", redistest.Start(t))...)
	return fixture{gw, up, gw.Client().Key(fake.AgentKey)}
}

// step runs a subtest that starts with no recorded requests.
func (f fixture) step(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	f.up.Take()
	f.up.TakeIdentifies()
	t.Run(name, test)
}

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

func hasStatus(t *testing.T, r rig.Reply, want int) {
	t.Helper()
	if r.Status != want {
		t.Errorf("got %v, want status %d", r, want)
	}
}
