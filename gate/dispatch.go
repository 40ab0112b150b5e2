package gate

import (
	"context"
	"net/http"

	"mcpgate/mcpcore"
)

// dispatch passes on a tool call, and replies to every other message.
func dispatch(ctx context.Context, c *call) *mcpcore.Reply {
	method, modern := c.message.Method, c.replier.Version.Modern()
	switch {
	case c.message.ID == nil || method == "": // a notification, or a response
		if method == mcpcore.MethodCancelled {
			noteCancellation(ctx, c)
		}
		return &mcpcore.Reply{Status: http.StatusAccepted}
	case method == mcpcore.MethodCallTool || c.direct:
		return nil
	}

	tools, err := c.tools(ctx)
	if err != nil {
		return c.refuse(err)
	}
	switch {
	case method == mcpcore.MethodListTools:
		return listTools(c, tools)
	case method == mcpcore.MethodDiscover && modern:
		return new(c.replier.Discovered(instructions(tools, c.query)))
	case method == mcpcore.MethodInitialize && !modern:
		return initialize(ctx, c, instructions(tools, c.query))
	case method == mcpcore.MethodPing && !modern:
		return ping(c)
	case tools.Lookup(method) != nil:
		return c.refuse(mcpcore.MethodNotFound.Errorf("%s is a tool, not a method; call it with tools/call", mcpcore.Quote(method)))
	}
	return c.refuse(errNoSuchMethod(c))
}

func initialize(ctx context.Context, c *call, instructions string) *mcpcore.Reply {
	if c.authErr.BlamesCredential() {
		return c.refuse(c.authErr)
	}
	// A session is only a convenience, so without one the handshake still succeeds.
	if c.wantsSession() && takeRate(ctx, c) == 0 {
		if id, err := c.endpoint.Store.NewSession(ctx, c.caller.Credential); err == nil {
			c.replyHeaders.Add(mcpcore.HeaderSession, id)
		}
	}
	return new(c.replier.Initialized(instructions))
}

// ping is how a client learns whether its session is still alive.
func ping(c *call) *mcpcore.Reply {
	if c.authErr.BlamesCredential() || c.authErr != nil && c.authErr.Kind == mcpcore.RateLimited {
		return c.refuse(c.authErr)
	}
	return new(c.replier.Pong())
}

func errNoSuchMethod(c *call) *mcpcore.Error {
	return mcpcore.MethodNotFound.Errorf("%s is not a method of this server in %s; it serves tools, which tools/list shows", mcpcore.Quote(c.message.Method), c.replier.Version)
}
