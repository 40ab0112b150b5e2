package gate

import (
	"context"

	"mcpgate/gate/source"
	"mcpgate/gate/store"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// settleApproval spends the approval of a call that may have been sent, unless its
// server only asked for input. Any other call keeps it for its next try.
func settleApproval(ctx context.Context, c *call) *mcpcore.Reply {
	if c.approval == nil || c.approval.State != store.ApprovalClaimed {
		return nil
	}
	answeredHere := c.tool.Local() && c.record.outcome == outcomeOK
	askedForInput := c.result != nil && c.result.Form == source.MCPInputRequest
	c.endpoint.Approval.Settle(ctx, c.approval, answeredHere || c.delivery != upstream.NotSent && !askedForInput)
	return nil
}
