package gate

import (
	"context"
	"fmt"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// reserve takes a slot of the caller's and of the source's, and counts the call
// against the tool's quotas. It is the last check, so that a refused call uses no quota.
func reserve(ctx context.Context, c *call) *mcpcore.Reply {
	// Once a write has run, its reply has to be sent, however many are unread.
	if c.tool.Write && !c.gate.memory.replies.awaitCaller(ctx, c.waitDeadline(), c.caller.ID) {
		return c.refuse(errNoMemory(c))
	}
	var ok bool
	c.upstreamSlot, ok = c.endpoint.slots.upstream.acquire(ctx, noWait, c.mount.Name+" "+c.caller.ID, 1)
	if !ok {
		return c.refuse(errTooManyAtOnce(c.endpoint.Limits))
	}
	if len(c.endpoint.Sources) > 1 {
		if c.sourceSlot, ok = c.endpoint.slots.acquireShare(c.mount.Name); !ok {
			return c.refuse(errShed())
		}
	}

	quotas, limits := quotasOf(c)
	if len(limits) == 0 {
		return nil
	}
	exhausted, wait, err := c.endpoint.Store.Take(ctx, "tool "+c.tool.Name, limits...)
	if err != nil {
		return c.refuse(mcpcore.StateUnavailable.Errorf("the quota of %s cannot be counted just now, so the call was not sent", c.tool.Name).After(time.Second))
	}
	if wait > 0 {
		quota := quotas[exhausted]
		return c.refuse(mcpcore.RateLimited.Errorf("the quota of %s, %s (%s), is used up", c.tool.Name, quota.Rate, quota.Per).After(wait))
	}
	return nil
}

// quotasOf returns the quotas that apply to a call, and the store's limit for each.
func quotasOf(c *call) (quotas []catalog.Quota, limits []store.Limit) {
	for _, quota := range c.tool.Quotas {
		subject := fmt.Sprint(quota.Per, " ", quota.Rate.Window, " ")
		switch {
		case quota.Per == catalog.PerActor:
			subject += c.caller.ID
		case quota.Per == catalog.PerAddress:
			subject += identity.Network(c.request.Address)
		case quota.Per == catalog.PerAnonymous && !c.caller.IsAnonymous():
			continue
		}
		quotas = append(quotas, quota)
		limits = append(limits, store.Limit{Subject: subject, Count: quota.Rate.Count, Window: quota.Rate.Window})
	}
	return quotas, limits
}
