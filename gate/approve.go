package gate

import (
	"context"
	"crypto/sha256"
	"fmt"

	"mcpgate/gate/approval"
	"mcpgate/mcpcore"
)

// approve lets a call that needs a person's approval pass only by using that up.
// Otherwise it asks for one. [settleApproval] gives it back if the call is never sent.
func approve(ctx context.Context, c *call) *mcpcore.Reply {
	if !c.needsApproval() {
		return nil
	}
	service := c.endpoint.Approval
	if service == nil {
		return c.refuse(mcpcore.InternalError.Errorf("%s needs a person's approval, and this endpoint has no approvers", c.tool.Name))
	}
	// Otherwise an approver could call a public tool without its key, and approve its own call.
	if challenge := c.endpoint.Auth.Challenge(c.tool.Scopes...); challenge != nil && c.caller.IsAnonymous() {
		challenge.Detail = c.tool.Name + " needs approval, and so a credential; " + challenge.Detail
		return c.refuse(challenge)
	}

	asking := approval.Call{Caller: c.caller, Source: c.mount.Name, Tool: c.tool.Name, Effect: c.effect(), Arguments: c.checkedArguments, Headers: c.request.Headers}
	for _, condition := range c.tool.Approvers {
		asking.By = append(asking.By, condition.Text)
	}
	if c.mount.Source.Deduplicates() {
		asking.Key, asking.Resending = c.idempotencyKey, c.resending
	}
	var err *mcpcore.Error
	c.approval, err = service.Ask(ctx, asking)
	c.checkedArguments = nil
	if c.approval != nil {
		c.approval.Arguments = nil // they may be large, and the upstream slow
	}
	if err != nil {
		return c.refuse(err)
	}
	return claimKey(ctx, c, false)
}

// effect is a digest of what the call's tool does, and where.
func (c *call) effect() string {
	pinned := c.mount.Lock.pinOf(c.tool.UpstreamName)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%x %q %q", c.mount.Destination, c.tool.Effect(), pinned)))
}

func (c *call) needsApproval() bool { return c.callsTool() && len(c.tool.Approvers) > 0 }

// approvalAttributes tie a call's audit line to its request for approval, and to whoever decided on that.
func (c *call) approvalAttributes() (reference, approver string) {
	switch a := c.approval; {
	case a == nil:
		return "", ""
	case a.Decision == nil:
		return a.Reference(), ""
	default:
		return a.Reference(), a.Decision.By
	}
}
