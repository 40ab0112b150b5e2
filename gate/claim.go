package gate

import (
	"context"
	"time"

	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// claim locks the call's idempotency key in the store, until [settle] records the
// outcome. If an earlier attempt used the key, it replays that attempt's result,
// or says why it cannot.
func claim(ctx context.Context, c *call) *mcpcore.Reply {
	if c.idempotencyKey == "" {
		return nil
	}
	attempt := store.Attempt{
		Actor:        c.caller.ID,
		Key:          c.idempotencyKey,
		Fingerprint:  c.fingerprint,
		Lease:        c.tool.Timeout,
		Deduplicates: c.endpoint.Source.Deduplicates(),
	}
	if c.tool.SecretResult {
		attempt.SealingSecret = c.caller.SealingSecret
	}
	found, err := c.endpoint.Store.Claim(ctx, attempt)
	if err != nil {
		c.countClaim(stateUnavailable)
		return c.refuse(mcpcore.IdempotencyUnavailable.Errorf("the idempotency key cannot be claimed just now, so this try was not sent; retry with the same key").After(time.Second))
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
		c.record.outcome = outcomeReplayed
		return new(c.replier.Replay(found.Result))
	case store.StateInProgress:
		return c.refuse(mcpcore.IdempotencyInProgress.Errorf("a call with the idempotency key %s is under way; retry with the same key to get its result", key).After(min(found.Wait, time.Second)))
	case store.StateConflict:
		return c.refuse(mcpcore.IdempotencyConflict.Errorf("the idempotency key %s was used with another tool or other arguments; a new call needs a new key", key))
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
	case c.endpoint.Source.Deduplicates():
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; retry with the same idempotency key, %s, and never with a new one", cause, key)
	default:
		return mcpcore.OutcomeUnknown.Errorf("%s, so this call may have run; a retry with its idempotency key, %s, is safe but will not be sent again, so find out whether it ran before you use a new key", cause, key)
	}
}
