package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"mcpgate/e2e/rig"
	"mcpgate/internal/testkit/fake"
)

const (
	headerTrace = "00-11111111111111111111111111111111-aaaaaaaaaaaaaaaa-01"
	metaTrace   = "00-22222222222222222222222222222222-bbbbbbbbbbbbbbbb-01"
)

func searchWithMeta(t *testing.T, c rig.Client, traceparent string) {
	t.Helper()
	c.Key(fake.AgentKey).RPC(t, "tools/call", fmt.Sprintf(
		`{"name":"kenwea.marketplace.search","arguments":{"q":"private"},"_meta":{"traceparent":%q,"tracestate":"a=1"}}`, traceparent)).OK(t)
}

func TestATraceCrossesAGatewayThatExportsNone(t *testing.T) {
	t.Parallel()
	up := fake.NewUpstream(t)
	client := rig.Run(t, "--api-url", up.URL).Client()
	for _, c := range []struct{ header, meta, want string }{
		{headerTrace, metaTrace, metaTrace + " a=1"},
		{headerTrace, "nonsense\r\nX: y", headerTrace + " "},
		{"nonsense", "", " "},
	} {
		searchWithMeta(t, client.With("traceparent", c.header), c.meta)
		if h := up.One(t).Header; h.Get("traceparent")+" "+h.Get("tracestate") != c.want {
			t.Errorf("%+v: the upstream got %v", c, h)
		}
	}
}

func TestTracesAreExported(t *testing.T) {
	t.Parallel()
	up, collector := fake.NewUpstream(t), fake.NewUpstream(t)
	collector.Respond(t, fake.Body(200, "application/x-protobuf", ""))
	gw := rig.Run(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "--api-url", up.URL)
	searchWithMeta(t, gw.Client(), metaTrace)
	gw.Signal(syscall.SIGTERM) // which must flush the spans
	gw.Wait(t)

	export := collector.One(t)
	var request collectorv1.ExportTraceServiceRequest
	if err := proto.Unmarshal([]byte(export.Body), &request); err != nil || export.URI != "/v1/traces" {
		t.Fatalf("%s: %v", export.URI, err)
	}
	spans := map[string]*tracev1.Span{}
	for _, span := range request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
		spans[span.GetName()] = span
	}
	call, upstream := spans["tools/call kenwea.marketplace.search"], spans["GET /products"]
	traceparent := func(s *tracev1.Span, id []byte) string { return fmt.Sprintf("00-%x-%x-01", s.GetTraceId(), id) }
	for what, pair := range map[string][2]string{
		"the call's parent":     {traceparent(call, call.GetParentSpanId()), metaTrace},
		"the request's parent":  {traceparent(upstream, upstream.GetParentSpanId()), traceparent(call, call.GetSpanId())},
		"what identify got":     {up.TakeIdentifies()[0].Header.Get("traceparent"), traceparent(call, call.GetSpanId())},
		"what the upstream got": {up.One(t).Header.Get("traceparent"), traceparent(upstream, upstream.GetSpanId())},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s is %s, want %s; spans: %v", what, pair[0], pair[1], spans)
		}
	}
	if strings.Contains(export.Body, "private") || strings.Contains(export.Body, fake.AgentKey) {
		t.Error("an argument or a key is in the trace")
	}
	if !strings.Contains(gw.Log(), `"traceId":"22222222222222222222222222222222"`) {
		t.Error("the audit line does not name the trace")
	}
}
