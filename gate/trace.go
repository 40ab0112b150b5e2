package gate

import (
	"cmp"
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"mcpgate/mcpcore"
)

// spans are an exchange's place in a trace. Either may be nil.
type spans struct{ request, upstream trace.Span }

var w3c propagation.TraceContext

// startSpan continues the caller's trace. The one in _meta wins, since it is
// the agent's: a header may be that of any proxy on the way. Where nothing is
// traced here, the caller's trace still reaches the upstream.
func (x *Exchange) startSpan(m *mcpcore.Message) {
	parent := continued(m.TraceContext())
	if !parent.IsValid() {
		parent = continued(x.request.Headers.Single("traceparent"), x.request.Headers.Get("tracestate"))
	}
	ctx := trace.ContextWithSpanContext(context.Background(), parent)
	if x.gate.Tracer == nil {
		x.spans.request = trace.SpanFromContext(ctx)
		return
	}
	_, x.spans.request = x.gate.Tracer.Start(ctx, x.report.method, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(x.arrived))
}

func continued(parent, state string) trace.SpanContext {
	if parent == "" {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(w3c.Extract(context.Background(), propagation.MapCarrier{"traceparent": parent, "tracestate": state}))
}

// startUpstreamSpan names the route as the catalog does: the URL would show arguments.
func (c *call) startUpstreamSpan() {
	if c.spans.request.IsRecording() {
		route, _, _ := strings.Cut(c.tool.Route, "?")
		_, c.spans.upstream = c.gate.Tracer.Start(trace.ContextWithSpan(context.Background(), c.spans.request), route, trace.WithSpanKind(trace.SpanKindClient))
	}
}

// addTrace makes the innermost span the parent of a request.
func (x *Exchange) addTrace(headers *mcpcore.Headers) {
	if span := cmp.Or(x.spans.upstream, x.spans.request); span != nil && span.SpanContext().IsValid() {
		carrier := propagation.MapCarrier{}
		w3c.Inject(trace.ContextWithSpan(context.Background(), span), carrier)
		headers.Add("traceparent", carrier["traceparent"])
		headers.Add("tracestate", carrier["tracestate"])
	}
}

func (x *Exchange) traceID() string {
	if x.spans.request == nil || !x.spans.request.SpanContext().IsValid() {
		return ""
	}
	return x.spans.request.SpanContext().TraceID().String()
}

// endSpans uses the names of OpenTelemetry's conventions for MCP and HTTP.
func (x *Exchange) endSpans() {
	r, span := &x.report, x.spans.request
	if span == nil || !span.IsRecording() {
		return
	}
	if upstream := x.spans.upstream; upstream != nil {
		status := x.upstreamStatus()
		if status != 0 {
			upstream.SetAttributes(attribute.Int("http.response.status_code", status))
		}
		if status/100 != 2 {
			upstream.SetStatus(codes.Error, "")
		}
		upstream.End(trace.WithTimestamp(r.returned))
	}
	span.SetAttributes(
		attribute.String("mcp.method.name", r.method), attribute.String("mcp.protocol.version", string(x.replier.Version)),
		attribute.String("mcpgate.endpoint", x.endpoint.Name), attribute.String("mcpgate.request_id", x.replier.RequestID),
		attribute.String("mcpgate.outcome", string(r.outcome)),
	)
	if tool := x.toolName(); tool != "" {
		span.SetName(r.method + " " + tool)
		span.SetAttributes(attribute.String("gen_ai.operation.name", "execute_tool"), attribute.String("gen_ai.tool.name", tool))
	}
	if r.outcome != outcomeOK && r.outcome != outcomeReplayed {
		span.SetAttributes(attribute.String("error.type", cmp.Or(r.reason, string(r.outcome))))
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(r.ended))
}
