package replicas

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

// checkSharedState checks that a session, a quota and a claim made on one replica
// hold on the other, for a new actor.
func (p *pair) checkSharedState(t *testing.T, actor string) {
	t.Helper()
	p.up.Grant(actor, fake.Actor{ID: actor})
	a, b := p.a.Client().Key(actor), p.b.Client().Key(actor)

	session := sessionID(t, a.RPC(t, "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`))
	p.b.Client().With("Mcp-Session-Id", session).Post(t, rig.ToolCall("look", `{}`)).OK(t)
	p.up.One(t)

	for _, c := range []rig.Client{a, b, a} {
		c.Call(t, "sample", `{}`).OK(t)
	}
	b.Call(t, "sample", `{}`).Fails(t, http.StatusOK, "rate_limited")
	if n := len(p.up.Take()); n != 3 {
		t.Errorf("a quota of 3 admitted %d", n)
	}

	call := order("buy", "shared")
	first := a.Post(t, call).OK(t)
	checkReplay(t, b.Post(t, call), first)
	p.checkDeliveries(t, "shared", 1)
}

func TestRedisWithAPasswordAndTLS(t *testing.T) {
	t.Parallel()
	const password = "p@ss/w0rd#"
	cert := testkit.NewCertificate(t, "127.0.0.1")
	redis := redistest.StartTLSServer(t, cert.CertFile, cert.KeyFile, "--requirepass", password)
	address := func(password, caFile string) string {
		return fmt.Sprintf("rediss://%s@%s?ca_file=%s", url.UserPassword("", password), redis.Addr, url.QueryEscape(caFile))
	}
	p := startPair(t, address(password, cert.CertFile))
	p.checkSharedState(t, "alice")

	for cause, wrong := range map[string]string{
		"WRONGPASS":   address("w0rd", cert.CertFile),
		"certificate": address(password, testkit.NewCertificate(t, "127.0.0.1").CertFile),
	} {
		p := rig.Start(t, "extproc", "--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0", "--redis", wrong)
		testkit.Eventually(t, "the log says "+cause, func() bool { return strings.Contains(p.Log(), cause) })
		if strings.Contains(p.Log()+p.Stdout(), "w0rd") {
			t.Errorf("the password is in the log:\n%s", p.Log())
		}
	}
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t, 3)
	p := startPair(t, "redis+cluster://"+nodes[0].Addr+"?addr="+nodes[1].Addr)
	for i := range 8 {
		p.checkSharedState(t, fmt.Sprint("actor-", i))
	}
	for _, node := range nodes {
		if keys := node.Do("KEYS", "*"); !strings.Contains(keys, ":records") {
			t.Errorf("%s holds no actor's records, so it was not tested: %s", node.Addr, keys)
		}
	}
}

// eachMasterFailure runs a test for a master that closes its connections, and for one
// that falls silent, as when its host is lost.
func eachMasterFailure(t *testing.T, test func(t *testing.T, fail func(*redistest.Server))) {
	t.Parallel()
	for name, fail := range map[string]func(*redistest.Server){"killed": (*redistest.Server).Kill, "silent": (*redistest.Server).Freeze} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, fail)
		})
	}
}

func TestAClaimSurvivesASentinelFailover(t *testing.T) {
	eachMasterFailure(t, func(t *testing.T, fail func(*redistest.Server)) {
		master := redistest.StartServer(t)
		redistest.StartReplica(t, master)
		sentinel := redistest.StartSentinel(t, "main", master)
		p := startPair(t, "redis+sentinel://"+sentinel.Addr+"?master_name=main", shortRedisTimeout)
		p.checkClaimSurvives(t, func() { fail(master) })
		p.checkSharedState(t, "alice") // The promoted master has no replica.
	})
}

func TestAClaimSurvivesAClusterFailover(t *testing.T) {
	eachMasterFailure(t, func(t *testing.T, fail func(*redistest.Server)) {
		nodes := redistest.StartCluster(t, 3)
		var replicas []*redistest.Server
		for _, node := range nodes {
			replicas = append(replicas, redistest.StartClusterReplica(t, nodes, node))
		}
		p := startPair(t, "redis+cluster://"+nodes[0].Addr, shortRedisTimeout)
		p.checkClaimSurvives(t, func() {
			holder := slices.IndexFunc(nodes, func(node *redistest.Server) bool { return strings.Contains(node.Do("KEYS", "*"), ":records") })
			fail(nodes[holder])
			replicas[holder].Do("CLUSTER", "FAILOVER", "TAKEOVER")
		})
	})
}

// checkClaimSurvives checks that a call in flight during a failover is delivered once, and recorded.
func (p *pair) checkClaimSurvives(t *testing.T, failover func()) {
	t.Helper()
	b, call := agentAt(p.b), order("buy", "failover")
	f := p.hold(t, agentAt(p.a), call)
	awaitInProgress(t, b, call) // Now both replicas know the old master.
	failover()
	awaitInProgress(t, b, call)
	result := f.finish().OK(t)
	checkReplay(t, postAfterOutage(t, b, call), result)
	p.checkDeliveries(t, "failover", 1)
}

func TestEachMasterOfAClusterWaitsForItsOwnReplica(t *testing.T) {
	t.Parallel()
	nodes := redistest.StartCluster(t, 2)
	replica := redistest.StartClusterReplica(t, nodes, nodes[0])
	p := startPair(t, "redis+cluster://"+nodes[0].Addr, "--redis-timeout=1s")
	agentAt(p.a).Post(t, rig.ToolCall("look", `{}`)).OK(t) // It learns the cluster's layout.
	replica.Freeze()

	const actors = 8
	replies := burst(t, actors, actors, func(n int) rig.Reply {
		actor := fmt.Sprint("actor-", n)
		p.up.Grant(actor, fake.Actor{ID: actor})
		return p.a.Client().Key(actor).Post(t, order("buy", "k"))
	})
	alone := strings.Count(nodes[1].Do("KEYS", "*:records"), ":records")
	if alone == 0 || alone == actors || replies[""] != alone || replies["idempotency_unavailable"] != actors-alone {
		t.Errorf("%d of %d actors are on the master with no replica, and the replies were %v", alone, actors, replies)
	}
}

func TestAWriteWaitsForARedisReplica(t *testing.T) {
	t.Parallel()
	master := redistest.StartServer(t)
	p := startPair(t, master.Addr, shortRedisTimeout, "--redis-wait-replicas", "1")
	a, b := agentAt(p.a), agentAt(p.b)

	a.Post(t, order("buy", "alone")).Fails(t, http.StatusOK, "idempotency_unavailable")
	p.up.None(t)
	a.Post(t, rig.ToolCall("look", `{}`)).OK(t)
	p.up.One(t)
	replica := redistest.StartReplica(t, master)
	postAfterOutage(t, b, order("buy", "alone")).OK(t)
	p.checkDeliveries(t, "alone", 1)

	// A replica that is connected but behind is no better than none.
	replica.Freeze()
	b.Post(t, order("buy", "behind")).Fails(t, http.StatusOK, "idempotency_unavailable")
	p.up.None(t)
	replica.Thaw()
	postAfterOutage(t, a, order("buy", "behind")).OK(t)
	p.checkDeliveries(t, "behind", 1)
}
