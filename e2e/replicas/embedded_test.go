package replicas

import (
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
)

func TestTheEmbeddedStoreSurvivesAKill(t *testing.T) {
	t.Parallel()
	p := startPair(t, "embedded", "--state-dir", t.TempDir())
	first := agentAt(p.a).Post(t, order("buy", "done")).OK(t)
	p.checkDeliveries(t, "done", 1)
	p.hold(t, agentAt(p.a), order("buy", "open"))

	check := func(replica *rig.SplitGateway) {
		t.Helper()
		checkReplay(t, postUntilNot(t, agentAt(replica), order("buy", "done"), "gateway_unavailable"), first)
		agentAt(replica).Post(t, order("buy", "open")).Fails(t, http.StatusOK, "idempotency_in_progress")
	}
	check(p.b) // through a, which owns the store
	killProcessor(t, p.a)
	check(p.b) // as the new owner
	killProcessor(t, p.b)
	p.a.StartProcessor(t)
	check(p.a)
	p.checkDeliveries(t, "open", 1)
}

func TestTheEmbeddedStoreFindsAHome(t *testing.T) {
	t.Parallel()
	unwritable := filepath.Join(testkit.WriteFile(t, t.TempDir(), "file", ""), "home") // even for root
	for name, variables := range map[string][]string{
		"in the state folder":       {"XDG_STATE_HOME=" + t.TempDir()},
		"among the temporary files": {"XDG_STATE_HOME=" + unwritable, "TMPDIR=" + testkit.ShortTempDir(t)},
	} {
		t.Run(name, func(t *testing.T) {
			start := func(up *fake.Upstream) *rig.Gateway {
				config := testkit.WriteFile(t, t.TempDir(), "mcpgate.yaml", shopConfig(up.URL))
				writeCatalogs(t, filepath.Dir(config), shopCatalog)
				up.Respond(t, receipt)
				return rig.Run(t, append(variables, "--config", config, longRedisTimeout)...)
			}
			buy := func(g *rig.Gateway) rig.Reply { return g.Client().Key(fake.AgentKey).Post(t, order("buy", "k")).OK(t) }
			shop, other := fake.NewUpstream(t), fake.NewUpstream(t)
			old := start(shop)
			first := buy(old)
			buy(start(other))
			other.One(t)

			old.Signal(syscall.SIGTERM)
			checkReplay(t, buy(start(shop)), first)
			shop.One(t)
		})
	}

	out, err := rig.Command(t, "extproc", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", "--redis", "embedded", "--state-dir", unwritable).CombinedOutput()
	if err == nil {
		t.Error("a state folder that was asked for and cannot be written was accepted")
	}
	testkit.Contains(t, string(out), "not a directory", "--state-dir")
}
