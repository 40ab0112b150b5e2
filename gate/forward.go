package gate

import (
	"context"
	"time"

	"mcpgate/mcpcore"
)

// forward finishes the upstream request, which the [Exchange] then gives to the
// proxy or the relay. A local tool has no request, and gets its result here.
func forward(ctx context.Context, c *call) *mcpcore.Reply {
	if c.tool.Local() {
		return new(c.replier.Result(c.localResult))
	}
	// This is the last moment at which a client's leaving still frees its idempotency key.
	if ctx.Err() != nil {
		return c.refuse(mcpcore.InternalError.Errorf("the request was canceled before it was sent"))
	}
	c.checkSlot.release()
	c.sent = remember(c)
	c.body, c.message, c.arguments = nil, mcpcore.Message{}, nil // they may be large, and the upstream slow

	c.record.sent = time.Now()
	c.deadline = c.record.sent.Add(c.upstream.Timeout)
	c.startUpstreamSpan(ctx)
	c.upstream.Headers = append(c.traceHeaders(), c.upstream.Headers...)
	return nil
}
