package gate

import (
	"context"
	"log/slog"
	"time"

	"mcpgate/mcpcore"
)

// An outcome is how a request ended. docs/monitoring.md explains each.
type outcome string

const (
	outcomeOK        outcome = "ok"
	outcomeReplayed  outcome = "replayed"
	outcomeRefused   outcome = "refused"
	outcomeRejected  outcome = "rejected"
	outcomeFailed    outcome = "failed"
	outcomeUnknown   outcome = "unknown"
	outcomeAbandoned outcome = "abandoned"
)

// A report is what operators learn of an exchange. It holds no text that a
// caller chose, so that none can grow the metrics or put a secret in a log.
type report struct {
	method  string
	outcome outcome
	// reason names the error, unless that is the upstream's own.
	reason string
	// sent and returned bound the time upstream.
	sent, returned, ended time.Time
}

// reportedMethod is the method's name if it is one that is served.
func reportedMethod(m *mcpcore.Message) string {
	switch m.Method {
	case mcpcore.MethodCallTool, mcpcore.MethodListTools, mcpcore.MethodInitialize, mcpcore.MethodPing, mcpcore.MethodDiscover:
		return m.Method
	}
	return methodOther
}

const methodOther = "other"

func (x *Exchange) reportFailure(err *mcpcore.Error) {
	r := &x.report
	switch r.reason = err.Name; {
	case r.sent.IsZero():
		r.outcome = outcomeRefused
	case err.Kind == mcpcore.OutcomeUnknown:
		r.outcome = outcomeUnknown
	case x.call.rejected():
		r.outcome, r.reason = outcomeRejected, ""
	default:
		r.outcome = outcomeFailed
	}
}

// publish sends the report to the metrics, the audit log and the trace.
func (x *Exchange) publish() {
	r := &x.report
	if r.ended.IsZero() {
		r.outcome, r.ended = outcomeAbandoned, time.Now()
	}
	if r.returned.IsZero() && !r.sent.IsZero() {
		r.returned = r.ended
	}
	if x.endpoint != nil {
		x.count()
		if r.method == mcpcore.MethodCallTool {
			x.audit()
		}
	}
	x.endSpans()
}

func (x *Exchange) audit() {
	r := &x.report
	var actor map[string]string
	if x.caller != nil {
		actor = x.caller.Actor
	}
	line := append(make([]slog.Attr, 0, 13),
		slog.String("requestId", x.replier.RequestID),
		slog.String("endpoint", x.endpoint.Name),
		slog.String("actor", actor["id"]),
		slog.String("address", x.request.Address.Unmap().String()),
		slog.String("tool", x.toolName()),
		slog.String("outcome", string(r.outcome)),
		slog.Int("upstreamStatus", x.upstreamStatus()),
		slog.Float64("durationMs", milliseconds(r.ended.Sub(x.arrived))),
		slog.Float64("upstreamMs", milliseconds(r.returned.Sub(r.sent))),
	)
	for _, optional := range [...][2]string{{"actorType", actor["type"]}, {"error", r.reason}, {"traceId", x.traceID()}} {
		if optional[1] != "" {
			line = append(line, slog.String(optional[0], optional[1]))
		}
	}
	x.gate.Log.LogAttrs(context.Background(), slog.LevelInfo, "audit", line...)
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// toolName is the listed name, and "" until the request is known to name a tool.
func (x *Exchange) toolName() string {
	if x.call == nil {
		return ""
	}
	return x.call.tool.Name
}

// upstreamStatus is 0 unless the upstream itself answered.
func (x *Exchange) upstreamStatus() int {
	if x.call == nil || x.call.response == nil || x.call.response.Delivery != Answered {
		return 0
	}
	return x.call.response.Status
}
