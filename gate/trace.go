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

// spans are a call's part of a trace. Either may be nil.
type spans struct{ request, upstream trace.Span }

var w3c propagation.TraceContext

// startSpan continues the caller's trace. The one in _meta wins, since it is
// the agent's: a header may be that of any proxy on the way. Where nothing is
// traced here, the caller's trace still reaches the upstream.
func (c *call) startSpan(ctx context.Context) {
	parent := parseTraceContext(c.message.TraceContext())
	if !parent.IsValid() {
		parent = parseTraceContext(c.request.Headers.Single("traceparent"), c.request.Headers.Get("tracestate"))
	}
	ctx = trace.ContextWithSpanContext(ctx, parent)
	if c.gate.options.Tracer == nil {
		c.spans.request = trace.SpanFromContext(ctx)
		return
	}
	_, c.spans.request = c.gate.options.Tracer.Start(ctx, c.record.method, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.arrived))
}

func parseTraceContext(parent, state string) trace.SpanContext {
	if parent == "" {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(w3c.Extract(context.Background(), propagation.MapCarrier{"traceparent": parent, "tracestate": state}))
}

// startUpstreamSpan names the route as the catalog does: the URL would show arguments.
func (c *call) startUpstreamSpan(ctx context.Context) {
	if c.spans.request.IsRecording() {
		route, _, _ := strings.Cut(cmp.Or(c.tool.Route, c.record.method), "?")
		_, c.spans.upstream = c.gate.options.Tracer.Start(trace.ContextWithSpan(ctx, c.spans.request), route, trace.WithSpanKind(trace.SpanKindClient))
	}
}

// traceHeaders tie a request that goes to another service to this call.
func (c *call) traceHeaders() mcpcore.Headers {
	headers := mcpcore.Headers{{Name: "x-correlation-id", Value: c.correlationID()}}
	if span := cmp.Or(c.spans.upstream, c.spans.request); span.SpanContext().IsValid() {
		carrier := propagation.MapCarrier{}
		w3c.Inject(trace.ContextWithSpan(context.Background(), span), carrier)
		headers.Add("traceparent", carrier["traceparent"])
		headers.Add("tracestate", carrier["tracestate"])
	}
	return headers
}

// correlationID is the client's own, if it is fit for a header and a log line.
func (c *call) correlationID() string {
	id := c.request.Headers.Single("x-correlation-id")
	if id == "" || len(id) > 128 || strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }) {
		return c.replier.RequestID
	}
	return id
}

func (c *call) traceID() string {
	if c.spans.request == nil || !c.spans.request.SpanContext().IsValid() {
		return ""
	}
	return c.spans.request.SpanContext().TraceID().String()
}

// endSpans uses the names of OpenTelemetry's conventions for MCP and HTTP.
func (c *call) endSpans() {
	r, span := &c.record, c.spans.request
	if span == nil || !span.IsRecording() {
		return
	}
	if upstream := c.spans.upstream; upstream != nil {
		status := c.upstreamStatus()
		if status != 0 {
			upstream.SetAttributes(attribute.Int("http.response.status_code", status))
		}
		if status/100 != 2 {
			upstream.SetStatus(codes.Error, "")
		}
		upstream.End(trace.WithTimestamp(r.returned))
	}
	span.SetAttributes(
		attribute.String("mcp.method.name", r.method), attribute.String("mcp.protocol.version", string(c.replier.Version)),
		attribute.String("mcpgate.endpoint", c.endpoint.Name), attribute.String("mcpgate.request_id", c.replier.RequestID),
		attribute.String("mcpgate.outcome", string(r.outcome)),
	)
	span.SetName(strings.TrimSpace(r.method + " " + r.tool))
	if tool := c.toolName(); tool != "" {
		span.SetAttributes(attribute.String("gen_ai.operation.name", "execute_tool"), attribute.String("gen_ai.tool.name", tool))
	}
	if r.outcome != outcomeOK && r.outcome != outcomeReplayed && r.outcome != outcomeInputRequired {
		span.SetAttributes(attribute.String("error.type", cmp.Or(r.reason, string(r.outcome))))
		span.SetStatus(codes.Error, "")
	}
	span.End(trace.WithTimestamp(r.ended))
}
