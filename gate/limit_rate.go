package gate

import (
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/time/rate"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// A rateLimiter holds each caller to one rate over all of an endpoint's tools.
type rateLimiter struct {
	// local stands in while Redis is away, so that reads go on.
	local *otter.Cache[localCaller, *rate.Limiter]
}

type localCaller struct {
	endpoint, id string
	rate         catalog.Rate
}

func newRateLimiter() *rateLimiter {
	return &rateLimiter{otter.Must(&otter.Options[localCaller, *rate.Limiter]{
		MaximumSize:      50_000,
		ExpiryCalculator: otter.ExpiryAccessingFunc(func(e otter.Entry[localCaller, *rate.Limiter]) time.Duration { return e.Key.rate.Window }),
	})}
}

func (l *rateLimiter) admit(e *Endpoint, caller *identity.Caller) *mcpcore.Error {
	r := e.Limits.Rate
	_, wait, err := e.Store.Take(caller.ID, store.Limit{Subject: "calls", Count: r.Count, Window: r.Window})
	if err != nil {
		wait = l.takeLocal(localCaller{e.Name, caller.ID, r})
	}
	if wait > 0 {
		return mcpcore.RateLimited.Errorf("you are over the limit of %s calls", r).After(wait)
	}
	return nil
}

func (l *rateLimiter) takeLocal(caller localCaller) (wait time.Duration) {
	interval := caller.rate.Window / time.Duration(caller.rate.Count)
	bucket, _ := l.local.ComputeIfAbsent(caller, func() (*rate.Limiter, bool) {
		return rate.NewLimiter(rate.Every(interval), caller.rate.Count), false
	})
	if bucket.Allow() {
		return 0
	}
	return interval
}

// takeQuotas counts the call against its tool's quotas. It is the last check,
// so that a call which is refused for another reason costs nothing.
func (c *call) takeQuotas() *mcpcore.Error {
	var quotas []catalog.Quota
	var limits []store.Limit
	for _, quota := range c.tool.Quotas {
		subject := fmt.Sprint(quota.Per, " ", quota.Rate.Window, " ")
		switch {
		case quota.Per == catalog.PerActor:
			subject += c.caller.ID
		case quota.Per == catalog.PerAddress:
			subject += identity.Network(c.request.Address)
		case quota.Per == catalog.PerAnonymous && !c.caller.Anonymous():
			continue
		}
		quotas, limits = append(quotas, quota), append(limits, store.Limit{Subject: subject, Count: quota.Rate.Count, Window: quota.Rate.Window})
	}
	if len(limits) == 0 {
		return nil
	}
	switch spent, wait, err := c.endpoint.Store.Take("tool "+c.tool.Name, limits...); {
	case err != nil:
		return mcpcore.StateUnavailable.Errorf("the quota of %s cannot be counted just now, so the call was not sent", c.tool.Name).After(time.Second)
	case wait > 0:
		return mcpcore.RateLimited.Errorf("the quota of %s, %s (%s), is used up", c.tool.Name, quotas[spent].Rate, quotas[spent].Per).After(wait)
	}
	return nil
}
