package gate

import (
	"context"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// findTool looks the tool up among the caller's, by its name or an alias.
func findTool(ctx context.Context, c *call) *mcpcore.Reply {
	tools, err := c.tools(ctx)
	if err != nil {
		return c.refuse(err)
	}
	if c.direct {
		err = findByMethod(c, tools)
	} else {
		err = findByParams(c, tools)
	}
	if err != nil {
		return c.refuse(err)
	}
	c.replier.ToolCall = true
	return nil
}

// findByParams reads tools/call. In the modern protocol, a header that mirrors an
// argument must agree with it, since other proxies may have routed on the header.
func findByParams(c *call, tools *catalog.Catalog) *mcpcore.Error {
	name, arguments, err := c.message.ToolCall()
	if err != nil {
		return err
	}
	tool := tools.Lookup(name)
	if tool == nil {
		return mcpcore.UnknownTool.Errorf("there is no tool named %s; tools/list shows those there are", mcpcore.Quote(name))
	}
	if c.replier.Version.Modern() {
		for _, mirrored := range tool.Mirrored {
			if err := mirrored.Check(c.request.Headers, arguments); err != nil {
				return err
			}
		}
	}
	c.tool, c.calledAs, c.arguments = tool, name, arguments
	return nil
}

// findByMethod reads Kenwea's direct call, whose params are the arguments.
func findByMethod(c *call, tools *catalog.Catalog) *mcpcore.Error {
	tool := tools.Lookup(c.message.Method)
	if tool == nil {
		c.record.method = methodOther // it was no tool call after all
		return errNoSuchMethod(c)
	}
	c.tool, c.calledAs, c.arguments = tool, c.message.Method, c.message.Params
	c.replier.Form = mcpcore.KenweaDirect
	return nil
}
