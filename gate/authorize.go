package gate

import (
	"context"

	"mcpgate/mcpcore"
)

// authorize applies the tool's access rules, and then its OAuth scopes.
//
// A failed access rule also hides the tool from tools/list. A missing scope does
// not, because calling the tool is how a client comes to ask for the scope.
func authorize(_ context.Context, c *call) *mcpcore.Reply {
	if err := c.tool.Admit(c.caller.Caller); err != nil {
		if c.isStranger() { // the tool is public, and an override asks who is calling
			return refuseStranger(c)
		}
		return c.refuse(err)
	}
	if err := c.endpoint.Auth.CheckScopes(c.caller, c.tool.Scopes); err != nil {
		return c.refuse(err)
	}
	return nil
}
