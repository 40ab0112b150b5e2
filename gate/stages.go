package gate

import (
	"context"

	"mcpgate/mcpcore"
)

// A stage is one step of a call. It returns nil to pass the call on, or the
// reply that ends it. One that has a result returns [call.deliver].
type stage func(context.Context, *call) *mcpcore.Reply

// An event is a moment at which the [Exchange] runs some of the stages.
type event int

const (
	onRequestHeaders event = iota
	onRequestBody
	onResponse
	onOutput // when a stage of either of those has delivered a result
	onEnd    // however the call ends, and before any reply leaves
	onClose  // however the call ends, and after any reply has left
)

// stages is the whole life of a call. Each stage is in a file of its name, and
// docs/architecture.md has this list as a table. The second column is for [NoWait].
var stages = [...][]struct {
	run     stage
	mayWait func(*call) bool
}{
	onRequestHeaders: {
		{route, forMetadata},
		{checkOrigin, never},
		{checkHTTP, unlessSmallPost},
		{checkProxy, never},
	},
	onRequestBody: {
		{serveApprovals, forApprovals},
		{parse, forLargeBody},
		{authenticate, ownChoice},
		{dispatch, unlessToolCall}, // only what a source must answer goes further
		{readCall, never},
		{authenticateByArgument, forKeyArgument},
		{findTool, forServer},
		{requireCaller, never},
		{admit, ownChoice},
		{limitRate, ownChoice},
		{reauthenticate, forWrite}, // after limitRate, which keeps a caller from flooding identify
		{authorize, never},
		{offerSession, forNewSession},
		{validate, unlessQuickRead},
		{findItem, unlessToolCall},
		{searchTools, forSearch},
		{fetchToken, forToken},
		{claim, forWrite},
		{detectRetry, forWrite},
		{approve, (*call).needsApproval}, // after those, so that a replay needs no approval
		{reserve, forWriteOrQuota},       // after those, so that no cap or quota refuses a replay, or is used by asking
		{forward, forRelay},
	},
	// These cannot stop halfway, so the exchange asks before it starts them.
	onResponse: {{interpret, nil}},
	onOutput:   {{hideFields, nil}, {shorten, nil}, {render, nil}},
	onEnd:      {{settle, nil}, {settleApproval, nil}},
	onClose:    {{report, nil}},
}

// run passes a call through the stages of an event, until one replies.
func run(ctx context.Context, e event, c *call) *mcpcore.Reply {
	first := c.resumeAt
	c.resumeAt = 0
	for i, stage := range stages[e][first:] {
		reply := wouldWait
		if !c.noWait || stage.mayWait == nil || !stage.mayWait(c) {
			reply = stage.run(ctx, c)
		}
		switch reply {
		case nil:
			continue
		case delivered:
			return run(ctx, onOutput, c)
		case wouldWait:
			c.resumeAt = first + i
		}
		return reply
	}
	return nil
}
