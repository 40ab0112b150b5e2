package gate

import (
	"context"
	"strings"

	"mcpgate/mcpcore"
)

// parse reads the JSON-RPC message, and decides the protocol version of the reply.
func parse(ctx context.Context, c *call) *mcpcore.Reply {
	message, err := parseInQueue(ctx, c)
	c.message, c.replier.ID = message, message.ID
	if err != nil {
		return c.refuse(err)
	}

	// Even with an error there is a version, which decides how the error is rendered.
	c.replier.Version, err = mcpcore.Negotiate(&c.message, c.request.Headers)
	if c.replier.Version.Modern() {
		c.replier.Form = mcpcore.StandardClient
	} else {
		c.direct = c.endpoint.Kenwea && mayNameTool(message.Method)
	}
	c.recordMethod()
	c.startSpan(ctx)
	if err == nil && !c.callsTool() {
		err = c.checkUpload()
	}
	if err != nil {
		return c.refuse(err)
	}
	return nil
}

func parseInQueue(ctx context.Context, c *call) (mcpcore.Message, *mcpcore.Error) {
	if len(c.body) > c.requestLimit() {
		return mcpcore.Message{}, c.errTooLarge()
	}
	// The caller is still anonymous, so the queue is fair among addresses.
	slot, ok := c.gate.parsing.acquire(ctx, c, len(c.body))
	if !ok {
		start, _ := mcpcore.Parse(c.body[:smallBodyBytes]) // for the id, if it comes early
		return start, errShed()
	}
	defer slot.release()
	return mcpcore.Parse(c.body)
}

// mayNameTool is false for MCP's own methods. No tool has such a name.
func mayNameTool(method string) bool {
	return method != "" && method != mcpcore.MethodInitialize && method != mcpcore.MethodPing && !strings.Contains(method, "/")
}
