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
	limit := c.endpoint.Limits.Rate
	key := localRate{endpoint: c.endpoint.Name, subject: c.caller.ID, limit: limit}
	if until, ok := c.gate.localRates.exhausted.GetIfPresent(key); ok {
		if wait := time.Until(until); wait > 0 {
			return wait
		}
	}
	asked := time.Now()
	_, wait, err := c.endpoint.Store.Take(ctx, c.caller.ID, store.Limit{Subject: "calls", Count: limit.Count, Window: limit.Window})
	if err != nil {
		return c.takeLocalRate(c.caller.ID)
	}
	if wait > 0 {
		c.gate.localRates.exhausted.Set(key, asked.Add(wait))
	}
	return wait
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
	// exhausted says until when the store would refuse a caller.
	exhausted *otter.Cache[localRate, time.Time]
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
		exhausted: otter.Must(&otter.Options[localRate, time.Time]{
			MaximumSize:      size,
			ExpiryCalculator: otter.ExpiryWriting[localRate, time.Time](time.Second),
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
