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
	if result.Err == nil {
		return passOn(c, &result)
	}

	c.record.cause = causeOf(c, &result)
	earlierMayHaveRun := c.claim != nil && c.claim.EarlierOutcomeUnknown
	switch {
	case result.Outcome == source.Unknown && c.tool.Write, c.delivery == upstream.NotSent && earlierMayHaveRun:
		return c.refuse(errOutcomeUnknown(c, result.Err.Detail).After(result.Err.RetryAfter))
	case c.delivery == upstream.NotSent:
		result.Err.Detail += ", so the call was not sent"
	case result.Outcome == source.Refused && earlierMayHaveRun:
		result.Err.Detail += " (An earlier try with this idempotency key may have run; find out before you use a new key.)"
	}
	return c.refuse(result.Err)
}

// passOn replies with a result's value.
func passOn(c *call, result *source.Result) *mcpcore.Reply {
	switch {
	case result.Form == source.PlainJSON:
		return new(c.replier.Result(result.Value))
	case result.Form == source.MCPInputRequest && !c.replier.Version.Modern():
		return c.refuse(mcpcore.InputRequired.Errorf("%s needs more input, which only a client of MCP %s can give, so the call did not run", c.mount.upstreamTitle(), mcpcore.V20260728))
	}
	c.recordServerResult(result)
	result.Value = withReadableURIs(c, result.Value)
	return new(c.replier.Pass(c.record.method, result.Value))
}

// resultOf says what is known so far of whether the call ran. The source reads
// the upstream's own responses. A failed delivery means the same for any source.
func resultOf(c *call) source.Result {
	failure := func(outcome source.Outcome, format string, args ...any) source.Result {
		return source.Result{Outcome: outcome, Err: mcpcore.UpstreamUnavailable.Errorf(format, args...)}
	}
	switch c.delivery {
	case upstream.Answered:
		return c.mount.Source.Interpret(c.tool, c.mount.shown(c.caller), c.response)
	case upstream.NotSent:
		return failure(source.Refused, "%s cannot be reached", c.mount.upstreamTitle())
	case upstream.TimedOut:
		return failure(source.Unknown, "%s did not answer within %s", c.mount.upstreamTitle(), c.sent.timeout)
	default:
		return failure(source.Unknown, "the connection to %s broke", c.mount.upstreamTitle())
	}
}
