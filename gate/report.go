package gate

import (
	"context"
	"log/slog"
	"time"

	"mcpgate/gate/source"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// report sends the call's record to the metrics, the audit log and the trace.
func report(ctx context.Context, c *call) *mcpcore.Reply {
	r := &c.record
	if r.returned.IsZero() && !r.sent.IsZero() {
		r.returned = r.ended
	}
	if c.endpoint != nil {
		c.countRequest()
		if c.callsTool() || r.method == mcpcore.MethodGetPrompt || r.method == mcpcore.MethodReadResource {
			audit(ctx, c)
		}
	}
	c.endSpans()
	return nil
}

// A record is what operators learn of a call. But for the chosen arguments, it holds no
// text that a client chose, so that no client can grow the metrics or put a secret in a log.
type record struct {
	method string
	// tool labels the metrics. It is the tool's name, unless a caller may have chosen that.
	tool    string
	outcome outcome
	// withheldTool names a tool that was not found, because it is not pinned.
	withheldTool string
	arguments    []slog.Attr
	// reason names the error, unless the error is the upstream's own.
	reason string
	// cause says what lay behind a failure, in more detail than a client gets.
	cause string
	// sent and returned bound the time upstream.
	sent, returned, ended time.Time
}

// An outcome is how a request ended. docs/monitoring.md explains each.
type outcome string

const (
	outcomeOK            outcome = "ok"
	outcomeReplayed      outcome = "replayed"
	outcomeInputRequired outcome = "input_required"
	outcomeRefused       outcome = "refused"
	outcomeRejected      outcome = "rejected"
	outcomeFailed        outcome = "failed"
	outcomeUnknown       outcome = "unknown"
	outcomeAbandoned     outcome = "abandoned"
)

// reasonOwnCredential is the reason of a call that failed because the upstream
// no longer accepts the gateway's credential.
const reasonOwnCredential = "upstream_credential_rejected"

// reasonToolError is the reason of a call whose MCP server ran it, and set isError.
const reasonToolError = "tool_error"

// methodOther stands for any method that is not served.
const methodOther = "other"

func (c *call) recordMethod() {
	switch method := c.message.Method; method {
	case mcpcore.MethodCallTool, mcpcore.MethodListTools, mcpcore.MethodInitialize, mcpcore.MethodPing, mcpcore.MethodDiscover:
		c.record.method = method
	}
	if _, isList := mcpcore.ListKindOf(c.message.Method); c.replier.BeyondTools && (isList || readsItem(c.message.Method)) {
		c.record.method = c.message.Method
	}
	if c.direct {
		c.record.method = mcpcore.MethodCallTool
	}
}

// recordServerResult records how a call ended, if an MCP server gave it a result.
func (c *call) recordServerResult(result *source.Result) {
	switch r := &c.record; {
	case result.Form == source.MCPInputRequest:
		r.outcome = outcomeInputRequired
	case result.Outcome == source.Refused:
		r.outcome = outcomeRejected
	case result.Form == source.MCPToolError:
		r.outcome, r.reason = outcomeFailed, reasonToolError
	}
}

func (c *call) recordError(err *mcpcore.Error) {
	r := &c.record
	r.reason = err.Name
	if err.Cause != nil {
		r.cause = err.Cause.Error()
	}
	switch {
	case c.result == nil:
		r.outcome = outcomeRefused
	case err.Kind == mcpcore.OutcomeUnknown:
		r.outcome = outcomeUnknown
	case c.result.OwnCredentialRejected:
		r.outcome, r.reason = outcomeFailed, reasonOwnCredential
	case c.delivery == upstream.Answered && c.result.Outcome == source.Refused:
		r.outcome, r.reason = outcomeRejected, ""
	default:
		r.outcome = outcomeFailed
	}
}

// recordNoReply records a call whose client was not there for the reply.
func (c *call) recordNoReply() {
	switch r := &c.record; {
	case c.result != nil && r.outcome != outcomeOK: // the relay saw it fail, which matters more
	case c.result == nil && c.response.BodyErr != nil:
		// The proxy ends the request in the same way if the upstream's connection breaks.
		r.outcome, r.reason = outcomeFailed, mcpcore.UpstreamUnavailable.Name
		r.cause = "the answer broke off, or the client gave up waiting for the rest of it"
	default:
		r.outcome = outcomeAbandoned
	}
}

func audit(ctx context.Context, c *call) {
	r := &c.record
	line := append(make([]slog.Attr, 0, 20),
		slog.String("requestId", c.replier.RequestID),
		slog.String("endpoint", c.endpoint.Name),
		slog.String("actor", c.caller.Actor["id"]),
		slog.String("address", c.request.Address.Unmap().String()),
		slog.String("tool", c.toolName()),
		slog.String("outcome", string(r.outcome)),
		slog.Int("upstreamStatus", c.upstreamStatus()),
		slog.Float64("durationMs", milliseconds(r.ended.Sub(c.arrived))),
		slog.Float64("upstreamMs", milliseconds(r.returned.Sub(r.sent))),
	)
	addIfSet := func(key, value string) {
		if value != "" {
			line = append(line, slog.String(key, value))
		}
	}
	if c.mount != nil && c.mount != c.endpoint.searchMount {
		addIfSet("source", c.mount.Name)
		if signed := c.mount.Lock.record(); signed != nil {
			addIfSet("package", signed.Package)
			addIfSet("record", signed.Record)
		}
	}
	if !c.callsTool() {
		addIfSet("method", r.method)
	}
	addIfSet("actorType", c.caller.Actor["type"])
	reference, approver := c.approvalAttributes()
	addIfSet("approval", reference)
	addIfSet("approver", approver)
	addIfSet("error", r.reason)
	addIfSet("cause", r.cause)
	addIfSet("traceId", c.traceID())
	addIfSet("configVersion", c.endpoint.ConfigVersion)
	line = append(line, slog.GroupAttrs("attributes", c.auditedAttributes()...), slog.GroupAttrs("arguments", r.arguments...)) // slog omits an empty group
	// The logger's own methods would walk the stack, to find a source line that is never printed.
	if log := c.gate.options.Log.Handler(); log.Enabled(ctx, slog.LevelInfo) {
		entry := slog.NewRecord(r.ended, slog.LevelInfo, "audit", 0)
		entry.AddAttrs(line...)
		_ = log.Handle(ctx, entry) // the log counts what it loses
	}
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// toolName is the listed name, or "" if no tool was found.
func (c *call) toolName() string {
	if c.tool == nil || !c.callsTool() {
		return c.record.withheldTool
	}
	return c.tool.Name
}

// upstreamStatus is 0 unless the upstream itself answered.
func (c *call) upstreamStatus() int {
	if c.delivery != upstream.Answered {
		return 0
	}
	return c.response.Status
}
