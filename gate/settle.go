package gate

import (
	"context"

	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// settle records in the store how a call that holds its idempotency key ended.
// Nothing else in the gate does, and it runs once on every path.
func settle(ctx context.Context, c *call) *mcpcore.Reply {
	if c.claim == nil {
		return nil
	}
	result := c.result
	if result == nil { // the call ended before interpret: it was refused, or the client left
		result = new(resultOf(c))
	}

	outcome := store.OutcomeUnknown
	switch result.Outcome {
	case source.Done, source.DoneWithError:
		outcome = store.OutcomeDone
	case source.Refused:
		outcome = store.OutcomeRefused
	}
	var replay []byte
	if mayStoreResult(c) {
		replay = result.Value
	}
	c.countOutcome(outcome)
	c.endpoint.Store.Settle(ctx, c.claim, outcome, replay)
	return nil
}

// mayStoreResult is false for anonymous callers, who can share an address and must
// not share a result, and for a secret result that there is no secret to seal with.
func mayStoreResult(c *call) bool {
	if c.caller.IsAnonymous() {
		return false
	}
	return !c.tool.SecretResult || c.caller.SealingSecret != ""
}
