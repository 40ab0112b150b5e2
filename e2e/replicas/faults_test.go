package replicas

import (
	"net/http"
	"testing"
	"time"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit"
	"mcpgate/internal/testkit/fake"
	"mcpgate/internal/testkit/redistest"
)

// A fault is injected into a call to replica a, after the upstream has received it.
type fault struct {
	name string
	// tool is rush where only the time limit can end the try.
	tool   string
	inject func(t *testing.T, p *pair, c rig.Client, call string)
}

func upstreamFault(respond http.HandlerFunc) func(*testing.T, *pair, rig.Client, string) {
	return func(t *testing.T, p *pair, c rig.Client, call string) {
		p.up.Respond(t, respond)
		defer p.up.Respond(t, receipt)
		if r := c.Post(t, call); r.Error != "outcome_unknown" {
			t.Errorf("got %v, want outcome_unknown", r)
		}
	}
}

var faults = []fault{
	{"the client hangs up, and the upstream never responds", "rush", func(t *testing.T, p *pair, c rig.Client, call string) {
		p.hold(t, c, call).hangUp()
	}},
	{"the upstream times out", "rush", upstreamFault(fake.Hang)},
	{"the upstream resets", "buy", upstreamFault(fake.Reset)},
	{"the upstream returns 500", "buy", upstreamFault(fake.JSON(http.StatusInternalServerError, `{}`))},
	// The status that Envoy itself gives a request that it never sent.
	{"the upstream returns 503", "buy", upstreamFault(fake.JSON(http.StatusServiceUnavailable, `{}`))},
	{"the upstream redirects", "buy", upstreamFault(fake.JSON(http.StatusFound, `{}`))},
	{"Envoy is killed", "rush", func(t *testing.T, p *pair, c rig.Client, call string) {
		p.hold(t, c, call)
		p.a.KillEnvoy(t)
	}},
	{"the processor is killed", "rush", func(t *testing.T, p *pair, c rig.Client, call string) {
		f := p.hold(t, c, call)
		killProcessor(t, p.a)
		// In process, Envoy goes too, and the client's connection breaks.
		if r := f.finish(); r.Error != "outcome_unknown" && (!rig.InProcess() || r.Status != 0) {
			t.Errorf("got %v, want outcome_unknown", r)
		}
	}},
}

// eachFault runs check after each fault, on the replica that did not fail.
func eachFault(t *testing.T, endpoint func(rig.Client) rig.Client, check func(t *testing.T, p *pair, c rig.Client, call, key string)) {
	p := startPair(t, redistest.StartServer(t).Addr)
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			call := order(f.tool, f.name)
			f.inject(t, p, endpoint(agentAt(p.a)), call)
			check(t, p, endpoint(agentAt(p.b)), call, f.name)
		})
		if f.name == "Envoy is killed" {
			p.a.StartEnvoy(t)
		}
	}
}

func TestAWriteIsNeverDeliveredAgainAfterAFault(t *testing.T) {
	t.Parallel()
	eachFault(t, func(c rig.Client) rig.Client { return c }, func(t *testing.T, p *pair, c rig.Client, call, key string) {
		postUntilNot(t, c, call, "idempotency_in_progress").Fails(t, http.StatusOK, "outcome_unknown")
		for range 2 {
			c.Post(t, call).Fails(t, http.StatusOK, "outcome_unknown")
		}
		c.Post(t, order("sell", key)).Fails(t, http.StatusOK, "idempotency_conflict")
		p.checkDeliveries(t, key, 1)
	})
}

func TestADeduplicatingUpstreamGetsTheSameKeyUntilItSucceeds(t *testing.T) {
	t.Parallel()
	eachFault(t, deduplicating, func(t *testing.T, p *pair, c rig.Client, call, key string) {
		c.Post(t, order("sell", key)).Fails(t, http.StatusOK, "idempotency_conflict")
		second := postUntilNot(t, c, call, "idempotency_in_progress").OK(t)
		checkReplay(t, c.Post(t, call), second)
		p.checkDeliveries(t, key, 2)
	})
}

func TestAWriteFinishesAfterItsClientHangsUp(t *testing.T) {
	t.Parallel()
	p := startPair(t, redistest.StartServer(t).Addr)
	b, call := agentAt(p.b), order("buy", "left")
	f := p.hold(t, agentAt(p.a), call)
	f.hangUp()
	<-f.reply
	awaitInProgress(t, b, call)
	close(f.release)
	if r := postUntilNot(t, b, call, "idempotency_in_progress"); !r.Replayed() {
		t.Errorf("got %v, want a replay", r)
	}
	p.checkDeliveries(t, "left", 1)
}

func TestNoKeyIsInProgressPastItsTimeLimit(t *testing.T) {
	t.Parallel()
	p := startPair(t, redistest.StartServer(t).Addr)
	call := order("rush", "orphan")
	p.hold(t, agentAt(p.a), call)
	limit := time.Now().Add(rushTimeout) // The claim was made before now.
	killProcessor(t, p.a)

	testkit.Eventually(t, "the outcome is unknown", func() bool {
		sent := time.Now()
		r := agentAt(p.b).Post(t, call)
		if r.Error == "idempotency_in_progress" && sent.After(limit) {
			t.Fatalf("still in progress %s past the limit", sent.Sub(limit))
		}
		return r.Error == "outcome_unknown"
	})
	p.checkDeliveries(t, "orphan", 1)
}

func TestRedisFailsAroundAClaim(t *testing.T) {
	t.Parallel()
	redis := durableRedis(t)
	p := startPair(t, redis.Addr, shortRedisTimeout)
	a, b := agentAt(p.a), agentAt(p.b)

	t.Run("a claim survives a restart", func(t *testing.T) {
		call := order("buy", "restart")
		f := p.hold(t, a, call)
		redis.Kill()
		redis.Restart()
		awaitInProgress(t, b, call)
		result := f.finish().OK(t)
		checkReplay(t, postAfterOutage(t, b, call), result)
		p.checkDeliveries(t, "restart", 1)
	})

	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"frozen", redis.Freeze, redis.Thaw},
		{"down", redis.Kill, redis.Restart},
	} {
		t.Run("the caller gets its result while Redis is "+outage.name, func(t *testing.T) {
			call := order("buy", outage.name)
			f := p.hold(t, a, call)
			outage.begin()
			result := f.finish()
			b.Post(t, call).Fails(t, http.StatusOK, "idempotency_unavailable")
			outage.end()
			checkReplay(t, postAfterOutage(t, b, call), result.OK(t))
			p.checkDeliveries(t, outage.name, 1)
		})
	}
}

// awaitInProgress repeats a call until Redis is reachable and reports it as in progress.
func awaitInProgress(t *testing.T, c rig.Client, call string) {
	t.Helper()
	postUntilNot(t, c, call, "idempotency_unavailable").Fails(t, http.StatusOK, "idempotency_in_progress")
}
