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
	if wait := takeRate(ctx, c); wait > 0 {
		return c.refuse(mcpcore.RateLimited.Errorf("you are over the limit of %s calls", c.endpoint.Limits.Rate).After(wait))
	}
	return nil
}

// takeRate counts one call and returns 0, or returns how long the caller must wait.
func takeRate(ctx context.Context, c *call) (wait time.Duration) {
	limit := c.endpoint.Limits.Rate
	_, wait, err := c.endpoint.Store.Take(ctx, c.caller.ID, store.Limit{Subject: "calls", Count: limit.Count, Window: limit.Window})
	if err != nil {
		return c.gate.localRates.take(localRate{endpoint: c.endpoint.Name, caller: c.caller.ID, limit: limit})
	}
	return wait
}

// localRates are token buckets on this replica alone. They limit callers while
// the store is unreachable, so that reads can go on.
type localRates struct {
	buckets *otter.Cache[localRate, *rate.Limiter]
}

type localRate struct {
	endpoint, caller string
	limit            catalog.Rate
}

func newLocalRates() localRates {
	return localRates{otter.Must(&otter.Options[localRate, *rate.Limiter]{
		MaximumSize:      50_000,
		ExpiryCalculator: otter.ExpiryAccessingFunc(func(e otter.Entry[localRate, *rate.Limiter]) time.Duration { return e.Key.limit.Window }),
	})}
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
