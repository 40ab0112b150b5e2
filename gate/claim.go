package gate

import (
	"cmp"
	"context"
	"iter"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// claim locks the call's idempotency key in the store, until [settle] records the
// outcome. If an earlier attempt used the key, it replays that attempt's result,
// or says why it cannot. For a call that needs approval it only looks, so that
// asking writes no record, and [approve] locks the key.
func claim(ctx context.Context, c *call) *mcpcore.Reply {
	return claimKey(ctx, c, c.needsApproval())
}

func claimKey(ctx context.Context, c *call, lookOnly bool) *mcpcore.Reply {
	if c.idempotencyKey == "" {
		return nil
	}
	attempt := newAttempt(ctx, c, c.idempotencyKey)
	attempt.LookOnly = lookOnly
	found, refusal, err := c.askAndCount(ctx, attempt, func(a store.Attempt) (*store.Claim, error) { return c.endpoint.Store.Claim(ctx, a) })
	if refusal != nil {
		return refusal
	}
	if err != nil {
		c.countClaim(stateUnavailable)
		return c.refuse(mcpcore.IdempotencyUnavailable.Errorf("the idempotency key cannot be claimed just now, so this try was not sent; retry with the same key").After(time.Second))
	}
	if lookOnly {
		c.resending = found.State == store.StateUnknown && attempt.Deduplicates
		if c.resending || found.State == store.StateUnused {
			return nil
		}
	}
	return applyClaim(c, found)
}

// newAttempt describes a validated write to the store, under the given key.
func newAttempt(ctx context.Context, c *call, key string) store.Attempt {
	return store.Attempt{
		Actor:        c.caller.ID,
		DelegatedKey: c.caller.DelegatedKey,
		Key:          key,
		Fingerprints: c.fingerprints,
		Earlier:      earlierFingerprints(ctx, c),
		Lease:        c.tool.Timeout,
		Deduplicates: c.mount.Source.Deduplicates(),
		Credential:   c.caller.SealingSecret,
		SecretResult: c.tool.SecretResult,
		Origin: store.Origin{
			Actor:     cmp.Or(c.caller.Actor["id"], c.caller.ID),
			Tool:      c.tool.Name,
			RequestID: c.replier.RequestID,
			Time:      c.arrived,
		},
	}
}

// earlierFingerprints decodes the arguments again, so it waits its turn as [validate] does.
func earlierFingerprints(ctx context.Context, c *call) iter.Seq[catalog.Fingerprint] {
	return func(yield func(catalog.Fingerprint) bool) {
		slot, ok := c.gate.decoding.acquire(ctx, c, len(c.arguments))
		if !ok {
			c.comparisonShed = true
			return
		}
		defer slot.release()
		c.tool.EarlierFingerprints(c.arguments)(yield)
	}
}

// applyClaim keeps a claim that the store granted. Otherwise it returns the reply.
func applyClaim(c *call, found *store.Claim) *mcpcore.Reply {
	if found.State == store.StateConflict && c.comparisonShed {
		return c.refuse(errShed())
	}
	c.countClaim(found.State)
	switch key := mcpcore.Quote(c.idempotencyKey); found.State {
	case store.StateClaimed:
		c.claim = found
		return nil
	case store.StateDone:
		if found.Result == nil {
			return c.refuse(mcpcore.AlreadyDone.Errorf("the call with the idempotency key %s succeeded, but its result cannot be given again; do not repeat it", key))
		}
		return c.replay(found.Result)
	case store.StateInProgress:
		return c.refuse(mcpcore.IdempotencyInProgress.Errorf("a call with the idempotency key %s is under way; retry with the same key to get its result", key).After(min(found.Wait, time.Second)))
	case store.StateConflict:
		return c.refuse(mcpcore.IdempotencyConflict.Errorf("the idempotency key %s was used with another tool or other arguments, in a call that may have run; use a new key only for a new call, and never to retry that one", key))
	case store.StateFull:
		return c.refuse(mcpcore.RateLimited.Errorf("you have used as many idempotency keys as can be remembered at once").After(found.Wait))
	default:
		return c.refuse(errOutcomeUnknown(c, "an earlier try got no definite answer"))
	}
}

// errOutcomeUnknown spells out what to do next, because an agent that retries
// under a new key pays twice.
func errOutcomeUnknown(c *call, cause string) *mcpcore.Error {
	switch key := mcpcore.Quote(c.idempotencyKey); {
	case c.idempotencyKey == "":
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; find out whether it did before you repeat it", cause)
	case c.mount.Source.Deduplicates():
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; retry with the same idempotency key, %s, and never with a new one", cause, key)
	default:
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; a retry with its idempotency key, %s, is safe but will not be sent again, so find out whether it ran before you use a new key", cause, key)
	}
}
