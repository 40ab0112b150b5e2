package gate

import (
	"context"
	"time"

	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// interpret turns the response, or the lack of one, into the reply. It always replies.
func interpret(_ context.Context, c *call) *mcpcore.Reply {
	c.record.returned = time.Now()
	result := resultOf(c)
	c.result = &result
	if result.TokenRejected {
		c.endpoint.Auth.Forget(c.caller.Credential)
	}

	if result.Err != nil {
		c.record.cause = causeOf(c, &result)
	}

	earlierMayHaveRun := c.claim != nil && c.claim.EarlierOutcomeUnknown
	switch {
	case result.Outcome == source.Done:
		return new(c.replier.Result(result.Value))
	case result.Outcome == source.Unknown && c.tool.Write, c.delivery == upstream.NotSent && earlierMayHaveRun:
		return c.refuse(errOutcomeUnknown(c, result.Err.Detail).After(result.Err.RetryAfter))
	case c.delivery == upstream.NotSent:
		result.Err.Detail += ", so the call was not sent"
	case result.Outcome == source.Refused && earlierMayHaveRun:
		result.Err.Detail += " (An earlier try with this idempotency key may have run; find out before you use a new key.)"
	}
	return c.refuse(result.Err)
}

// resultOf says what is known so far of whether the call ran. The source reads
// the upstream's own responses. A failed delivery means the same for any source.
func resultOf(c *call) source.Result {
	switch c.delivery {
	case upstream.Answered:
		return c.endpoint.Source.Interpret(c.tool, c.caller, c.response)
	case upstream.NotSent:
		return source.Result{Outcome: source.Refused, Err: mcpcore.UpstreamUnavailable.Errorf("the API cannot be reached")}
	case upstream.TimedOut:
		return source.Result{Outcome: source.Unknown, Err: mcpcore.UpstreamUnavailable.Errorf("the API did not answer within %s", c.tool.Timeout)}
	default:
		return source.Result{Outcome: source.Unknown, Err: mcpcore.UpstreamUnavailable.Errorf("the connection to the API broke")}
	}
}
