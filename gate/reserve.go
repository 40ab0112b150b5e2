package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// reserve takes a slot of the caller's and of the source's, and counts the call
// against the tool's quotas. It is the last check, so that a refused call uses no quota.
func reserve(ctx context.Context, c *call) *mcpcore.Reply {
	if reply := c.countIfDeferred(ctx); reply != nil {
		return reply
	}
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

	quotas, group, limits := quotasOf(c)
	if len(limits) == 0 {
		return nil
	}
	exhausted, wait, err := c.endpoint.Store.Take(ctx, group, limits...)
	if err != nil {
		return c.refuse(mcpcore.StateUnavailable.Errorf("the quota of %s cannot be counted just now, so the call was not sent", c.tool.Name).After(time.Second))
	}
	if wait > 0 {
		quota, of := quotas[exhausted], c.tool.Name
		if quota.Shared != "" {
			of += " and any tools that share it"
		}
		return c.refuse(mcpcore.RateLimited.Errorf("the quota of %s, %s (%s), is used up", of, quota.Rate, quota.Per).After(wait))
	}
	return nil
}

// quotasOf returns the quotas that apply to a call, and the store's limit for each, in one group.
func quotasOf(c *call) (quotas []catalog.Quota, group string, limits []store.Limit) {
	if len(c.tool.Quotas) == 0 {
		return nil, "", nil
	}
	tool := "tool " + c.tool.OriginalName()
	if !c.endpoint.Routed { // two sources may have the same name for a tool
		tool += " of " + c.mount.Name
	}
	// An override's quota spans tools. The tool's own join its group, so that a call counts against all or none.
	spans := slices.ContainsFunc(c.tool.Quotas, func(q catalog.Quota) bool { return q.Shared != "" })
	for _, quota := range c.tool.Quotas {
		whose, applies := countedAs(c, quota.Per)
		if !applies {
			continue
		}
		limit := store.Limit{Subject: fmt.Sprint(quota.Per, " ", quota.Rate.Window, " ", whose), Count: quota.Rate.Count, Window: quota.Rate.Window}
		if spans {
			limit.Subject = cmp.Or(quota.Shared, tool) + "\n" + limit.Subject
		}
		// Two limits with one subject would each count the call.
		switch i := slices.IndexFunc(limits, func(other store.Limit) bool { return other.Subject == limit.Subject }); {
		case i < 0:
			quotas, limits = append(quotas, quota), append(limits, limit)
		case limit.Count < limits[i].Count:
			quotas[i], limits[i] = quota, limit
		}
	}
	if spans {
		return quotas, "overrides", limits
	}
	return quotas, tool, limits
}

// countedAs names the callers whose calls a scope counts together with this one's.
// A caller who lacks the scope's attribute is counted alone.
func countedAs(c *call, per catalog.Scope) (whose string, applies bool) {
	name, byAttribute := per.Attribute()
	switch {
	case byAttribute && c.caller.Actor[name] != "":
		return "value " + c.caller.Actor[name], true
	case byAttribute:
		return "caller " + c.caller.ID, true
	case per == catalog.PerActor:
		return c.caller.ID, true
	case per == catalog.PerAddress:
		return identity.Network(c.request.Address), true
	}
	return "", per == catalog.PerAll || c.caller.IsAnonymous()
}
