package gate

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"mcpgate/catalog"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// limitRate holds each caller to one rate over all of the endpoint's tools.
func limitRate(ctx context.Context, c *call) *mcpcore.Reply {
	switch {
	case c.counted || c.endpoint.Store.CountLeased(c.caller.ID, c.endpoint.Limits.Rate):
		c.counted = true
	case c.noWait:
		return wouldWait
	case !deferCount(ctx, c):
		if err := c.countCall(ctx); err != nil {
			return c.refuse(err)
		}
	}
	return nil
}

// deferCount leaves a write to be counted by [claim] or [detectRetry], which take it to the store anyway. Until
// then it may reach identify. So a caller has only one such write at a time, and none for a window after a refusal.
func deferCount(ctx context.Context, c *call) bool {
	if c.tool.Idempotency == catalog.IdempotencyNone || c.tool.Local() || c.caller.IsAnonymous() || c.needsApproval() || c.mount.Tokens != nil {
		return false
	}
	c.uncountedSlot, _ = c.endpoint.slots.uncounted.acquire(ctx, noWait, c.caller.ID, 1)
	if _, refusedLately := c.gate.localRates.refusals.GetIfPresent(c.rateKey()); refusedLately {
		c.uncountedSlot.release()
	}
	return c.uncountedSlot.held()
}

// askAndCount makes a write's trip to the store, which also counts the call if that is still to do.
func (c *call) askAndCount(ctx context.Context, attempt store.Attempt, ask func(store.Attempt) (*store.Claim, error)) (_ *store.Claim, refusal *mcpcore.Reply, _ error) {
	if !c.counted {
		counting := attempt
		counting.Rate = c.endpoint.Limits.Rate
		found, err := ask(counting)
		if err != nil || found.State != store.StateUncounted {
			if err == nil {
				c.counted = true
				c.uncountedSlot.release()
			}
			return found, nil, err
		}
		if reply := c.countIfDeferred(ctx); reply != nil {
			return nil, reply, nil
		}
	}
	found, err := ask(attempt)
	return found, nil, err
}

// countIfDeferred is for a write that goes on, or is answered, although no trip has counted it.
func (c *call) countIfDeferred(ctx context.Context) *mcpcore.Reply {
	if !c.uncountedSlot.held() {
		return nil
	}
	defer c.uncountedSlot.release()
	if err := c.countCall(ctx); err != nil {
		return c.refuse(err)
	}
	return nil
}

// countCall counts the call once, however many stages ask.
func (c *call) countCall(ctx context.Context) *mcpcore.Error {
	if c.counted {
		return nil
	}
	if wait := takeRate(ctx, c); wait > 0 {
		return mcpcore.RateLimited.Errorf("you are over the limit of %s calls", c.endpoint.Limits.Rate).After(wait)
	}
	c.counted = true
	return nil
}

// takeRate counts one call and returns 0, or returns how long the caller must wait.
func takeRate(ctx context.Context, c *call) (wait time.Duration) {
	key, refusals := c.rateKey(), c.gate.localRates.refusals
	if last, ok := refusals.GetIfPresent(key); ok && time.Since(last.asked) < time.Second {
		if wait := last.wait - time.Since(last.asked); wait > 0 {
			return wait
		}
	}
	asked := time.Now()
	wait, err := c.endpoint.Store.Count(ctx, c.caller.ID, key.limit)
	refusal := rateRefusal{asked, wait}
	if err != nil {
		wait = c.takeLocalRate(c.caller.ID)
	}
	if wait > 0 {
		refusals.Set(key, refusal)
	}
	return wait
}

func (c *call) rateKey() localRate {
	return localRate{endpoint: c.endpoint.Name, subject: c.caller.ID, limit: c.endpoint.Limits.Rate}
}

// takeLocalRate is [takeRate] for any subject, counted on this replica alone.
func (c *call) takeLocalRate(subject string) (wait time.Duration) {
	return c.gate.localRates.take(localRate{endpoint: c.endpoint.Name, subject: subject, limit: c.endpoint.Limits.Rate})
}

// localRates are the limits that cost the store nothing.
type localRates struct {
	// buckets limit callers while the store is unreachable, so that reads can go on,
	// and limit the requests that reach the store without being tool calls.
	buckets *otter.Cache[localRate, *rate.Limiter]
	// refusals has each caller's last, for as long as its window.
	refusals *otter.Cache[localRate, rateRefusal]
}

// A rateRefusal is believed for a second. By then another replica may have given back a lease.
type rateRefusal struct {
	asked time.Time
	wait  time.Duration // zero if the store did not answer
}

type localRate struct {
	endpoint, subject string
	limit             catalog.Rate
}

func newLocalRates() localRates {
	const size = 50_000
	return localRates{
		buckets: otter.Must(&otter.Options[localRate, *rate.Limiter]{
			MaximumSize:      size,
			ExpiryCalculator: otter.ExpiryAccessingFunc(func(e otter.Entry[localRate, *rate.Limiter]) time.Duration { return e.Key.limit.Window }),
		}),
		refusals: otter.Must(&otter.Options[localRate, rateRefusal]{
			MaximumSize:      size,
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[localRate, rateRefusal]) time.Duration { return e.Key.limit.Window }),
		}),
	}
}

func (l localRates) take(key localRate) (wait time.Duration) {
	interval := key.limit.Window / time.Duration(key.limit.Count)
	bucket, _ := l.buckets.ComputeIfAbsent(key, func() (*rate.Limiter, bool) {
		return rate.NewLimiter(rate.Every(interval), key.limit.Count), false
	})
	if bucket.Allow() {
		return 0
	}
	return interval
}
