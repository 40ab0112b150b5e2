package gate

import (
	"context"
	"strings"
	"time"

	"mcpgate/catalog"
	"mcpgate/gate/store"
	"mcpgate/mcpcore"
)

// detectRetry does for a write without an idempotency key what it can of [claim].
// Most hosts send no key, and simply call again when they have given up waiting.
// So after a call whose client left or canceled, the next identical one is its retry.
func detectRetry(ctx context.Context, c *call) *mcpcore.Reply {
	if c.idempotencyKey != "" || c.tool.Idempotency == catalog.IdempotencyNone || c.caller.IsAnonymous() || c.tool.Local() {
		return nil
	}
	write := store.Keyless{Attempt: newAttempt(ctx, c, c.replier.RequestID), Request: c.requestName(mcpcore.SelectText(c.message.ID, nil))}
	found, refusal, err := c.askAndCount(ctx, write.Attempt, func(a store.Attempt) (*store.Claim, error) {
		return c.endpoint.Store.BeginKeyless(ctx, store.Keyless{Attempt: a, Request: write.Request})
	})
	switch {
	case refusal != nil:
		return refusal
	case err != nil: // the write asked for no guarantee, so an outage does not stop it
		return nil
	case found.State == store.StateClaimed:
		c.keyless = &write
		// A retry can arrive long before the upstream answers, so it must learn at once.
		endpoint := c.endpoint
		c.stopWatchingClient = context.AfterFunc(ctx, func() { endpoint.Store.LeaveKeyless(ctx, write) })
		return nil
	}

	c.countClaim(found.State)
	const earlier = "an identical call, which was given up before its answer came,"
	switch {
	case found.State == store.StateInProgress:
		return c.refuse(mcpcore.IdempotencyInProgress.Errorf("%s is still under way; send the same call again to get its result", earlier).After(time.Second))
	case found.State != store.StateDone:
		return c.refuse(errOutcomeUnknown(c, earlier+" got no definite answer"))
	case found.Result == nil:
		return c.refuse(mcpcore.AlreadyDone.Errorf("%s succeeded, but its result cannot be given again; do not repeat it", earlier))
	}
	return c.replay(found.Result)
}

// noteCancellation handles notifications/cancelled. The call itself goes on.
func noteCancellation(ctx context.Context, c *call) {
	id := mcpcore.SelectText(c.message.Params, []string{"requestId"})
	if id != "" && !c.caller.IsAnonymous() && c.takeLocalRate("cancellations of "+c.caller.ID) == 0 {
		c.endpoint.Store.CancelKeyless(ctx, c.caller.ID, c.requestName(id))
	}
}

// requestName tells a request from those of the caller's other clients, which
// number theirs in the same way, as far as their credentials and headers allow.
func (c *call) requestName(id string) string {
	return strings.Join([]string{c.caller.Credential, c.sessionID() + c.sessionLabel(), c.request.Headers.Get("user-agent"), id}, "\n")
}
