package gate

import (
	"cmp"
	"context"
	"slices"

	"mcpgate/catalog"
	"mcpgate/mcpcore"
)

// readCall reads the name of the tool and its arguments, from any of the three
// forms of a call. Later stages see no difference between them.
func readCall(_ context.Context, c *call) *mcpcore.Reply {
	var err *mcpcore.Error
	switch {
	case !c.callsTool():
	case c.direct: // Kenwea's direct call, whose params are the arguments
		c.calledAs, c.arguments = c.message.Method, c.message.Params
	default:
		c.calledAs, c.arguments, err = c.message.ToolCall()
	}
	c.takeKeyArgument()
	if err == nil && c.endpoint.Search && c.calledAs == mcpcore.CallTool {
		c.replier.ToolCall = true // the model wrote the inner call, and must see what is wrong with it
		err = unwrapCall(c)
		c.takeKeyArgument()
	}
	if err = cmp.Or(err, c.checkUpload()); err != nil {
		return c.refuse(err)
	}
	return nil
}

// callsTool is false for a request that reads a prompt or a resource.
func (c *call) callsTool() bool { return c.record.method == mcpcore.MethodCallTool }

// unwrapCall replaces a call of call_tool with the call that it holds.
func unwrapCall(c *call) *mcpcore.Error {
	if err := c.unquoteArguments(&catalog.Tool{}); err != nil {
		return err
	}
	outer := c.arguments
	fromHost := catalog.AddedByHost(func(name string) bool { return mcpcore.Select(outer, []string{name}) != nil })
	c.calledAs, c.arguments, c.wrapped = "", []byte("{}"), true
	for name, value := range mcpcore.Members(outer) {
		switch name, kind := string(name), value.Kind(); {
		case kind == 'n' || name == "_meta" || slices.Contains(fromHost, name):
		case name == "name" && kind == '"':
			c.calledAs = mcpcore.SelectText(value, nil)
		case name == "arguments" && (kind == '{' || kind == '"'):
			c.arguments = value
		case name == "idempotencyKey" && kind == '"':
			c.wrapperKey = mcpcore.SelectText(value, nil)
		case name == "arguments":
			return c.errArgumentsNotAnObject()
		case name == "name" || name == "idempotencyKey":
			return mcpcore.ValidationFailed.Errorf("%s must be a string", name)
		default: // ignoring it would run the tool without that argument
			return mcpcore.ValidationFailed.Errorf("%s takes name and arguments: put %s inside arguments", mcpcore.CallTool, mcpcore.Quote(name))
		}
	}
	if c.calledAs == "" || c.calledAs == mcpcore.CallTool {
		return mcpcore.ValidationFailed.Errorf("name must be that of a tool which %s found", mcpcore.SearchTools)
	}
	return nil
}
