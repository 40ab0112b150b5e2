package gate

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"mcpgate/catalog"
	"mcpgate/gate/identity"
	"mcpgate/mcpcore"
)

// ErrWouldWait is how an [Exchange] declines a [NoWait] context. The adapter must then call the same method
// with the same arguments and an ordinary context, and the call goes on from the stage that it had reached.
var ErrWouldWait = errors.New("the exchange would have to wait")

// NoWait marks a client's context for a thread that has other connections to serve. Under it an
// [Exchange] does no I/O, waits for no slot, and parses no large body. That is enough for most reads.
func NoWait(client context.Context) context.Context { return noWaitContext{client} }

type noWaitContext struct{ context.Context }

// wouldWait stands for the reply of a stage that found, before it had changed anything, that it must wait.
var wouldWait = new(mcpcore.Reply)

// The rest of this file is the second column of [stages]: when a stage may wait, or take long.

func never(*call) bool { return false }

// ownChoice is for a stage that can only tell by trying. It looks at [call.noWait], and returns [wouldWait].
func ownChoice(*call) bool { return false }

func forMetadata(c *call) bool { return strings.HasPrefix(c.request.Target, identity.MetadataPrefix) }

func unlessSmallPost(c *call) bool {
	length, _ := strconv.Atoi(c.request.Headers.Get("content-length"))
	return c.request.Method != http.MethodPost || length > smallBodyBytes
}

func forApprovals(c *call) bool { return c.pathKind == approvalsPath }

func forLargeBody(c *call) bool { return len(c.body) > smallBodyBytes }

func unlessToolCall(c *call) bool { return !c.callsTool() }

func forKeyArgument(c *call) bool { return c.argumentKey != nil }

func forServer(c *call) bool { return len(c.serversFor(c.calledAs)) > 0 }

func forWrite(c *call) bool { return c.tool.Write || c.tool.Idempotency != catalog.IdempotencyNone }

func unlessQuickRead(c *call) bool { return forWrite(c) || !c.tool.IsQuick(len(c.arguments)) }

func forNewSession(c *call) bool { return c.direct && c.wantsSession() }

func forSearch(c *call) bool { return c.mount == c.endpoint.searchMount }

func forToken(c *call) bool { return c.mount.Tokens != nil }

func forWriteOrQuota(c *call) bool { return c.tool.Write || len(c.tool.Quotas) > 0 }

func forRelay(c *call) bool { return c.upstream != nil && c.needsRelay(c.upstream) }

// endMayWait covers, for a call that was forwarded, the stages from [interpret] to [settleApproval], which run in one go.
func (c *call) endMayWait() bool {
	return c.claim != nil || c.keyless != nil || c.approval != nil || c.mount.isServer() || forToken(c) || !c.tool.IsQuick(0)
}

// answerMayWait reports whether the next part of an answer needs memory to be reserved, or is long work.
func (c *call) answerMayWait(part []byte, last bool) bool {
	total := c.answer.Len() + len(part)
	if last || c.answer.events != nil {
		return total > smallBodyBytes || c.response.Compressed() || c.endMayWait()
	}
	return total > mcpcore.MaxAnswerBytes || total > unreservedBytes && !c.answerSlot.held()
}
