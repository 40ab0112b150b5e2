package extproc

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"mcpgate/catalog"
	"mcpgate/gate"
)

// These tests cover what our own Envoy configuration never sends, and another might.

type script struct {
	grpc.ServerStream
	messages []*extprocv3.ProcessingRequest
	last     *extprocv3.ProcessingResponse
}

func (*script) Context() context.Context { return context.Background() }

func (s *script) Send(reply *extprocv3.ProcessingResponse) error {
	s.last = reply
	return nil
}

func (s *script) Recv() (m *extprocv3.ProcessingRequest, _ error) {
	if len(s.messages) == 0 {
		return nil, io.EOF
	}
	m, s.messages = s.messages[0], s.messages[1:]
	return m, nil
}

func headers(pairs ...string) *extprocv3.HttpHeaders {
	m := &corev3.HeaderMap{}
	for i := 0; i < len(pairs); i += 2 {
		m.Headers = append(m.Headers, &corev3.HeaderValue{Key: pairs[i], RawValue: []byte(pairs[i+1])})
	}
	return &extprocv3.HttpHeaders{Headers: m}
}

func post(mode filterv3.ProcessingMode_BodySendMode, source string, extra ...string) *extprocv3.ProcessingRequest {
	return &extprocv3.ProcessingRequest{
		Request:        &extprocv3.ProcessingRequest_RequestHeaders{RequestHeaders: headers(append(extra, ":method", "POST", ":path", "/mcp", "content-type", "application/json")...)},
		ProtocolConfig: &extprocv3.ProtocolConfiguration{RequestBodyMode: mode, ResponseBodyMode: mode},
		Attributes: map[string]*structpb.Struct{
			"envoy.filters.http.ext_proc": {Fields: map[string]*structpb.Value{"source.address": structpb.NewStringValue(source)}},
		},
	}
}

func response(status string) *extprocv3.ProcessingRequest {
	return &extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: headers(":status", status)}}
}

func process(tools *catalog.Catalog, messages ...*extprocv3.ProcessingRequest) (*script, error) {
	g := gate.New(gate.Options{Version: "test", Log: slog.New(slog.DiscardHandler)})
	g.Serve(&gate.Endpoint{Path: "/mcp", Catalog: tools})
	s := &script{messages: messages}
	return s, (&service{gate: g, log: slog.New(slog.DiscardHandler)}).Process(s)
}

func TestStreamsThatMustNotPass(t *testing.T) {
	const buffered, client = filterv3.ProcessingMode_BUFFERED, "192.0.2.1:5"
	body := &extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestBody{RequestBody: &extprocv3.HttpBody{}}}
	for name, tc := range map[string]struct {
		messages []*extprocv3.ProcessingRequest
		want     string
	}{
		"streamed bodies":       {[]*extprocv3.ProcessingRequest{post(filterv3.ProcessingMode_STREAMED, client)}, "BUFFERED"},
		"no client address":     {[]*extprocv3.ProcessingRequest{post(buffered, "")}, "source.address"},
		"skipped headers":       {[]*extprocv3.ProcessingRequest{body}, "must send headers"},
		"a retry header":        {[]*extprocv3.ProcessingRequest{post(buffered, client, "x-envoy-retry-on", "5xx")}, "x-envoy-retry-on"},
		"an unapproved success": {[]*extprocv3.ProcessingRequest{post(buffered, client), response("200")}, "before it was read"},
		"an early 413":          {[]*extprocv3.ProcessingRequest{response("413")}, "1 MiB"},
	} {
		s, err := process(&catalog.Catalog{}, tc.messages...)
		if got := string(s.last.GetImmediateResponse().GetBody()); err != nil || !strings.Contains(got, tc.want) {
			t.Errorf("%s: replied %q, %v", name, got, err)
		}
	}

	// Envoy forwards the request unchecked if the stream ends without an error.
	if _, err := process(&catalog.Catalog{}, post(buffered, client)); err == nil {
		t.Error("a stream that closed before the verdict ended with OK")
	}
	if _, err := process(nil, post(buffered, client)); err == nil {
		t.Error("a stream that panicked ended with OK")
	}
}

func TestDelivery(t *testing.T) {
	const reset = "upstream_reset_before_response_started"
	for details, want := range map[string]gate.Delivery{
		"via_upstream":        gate.Answered,
		"no_healthy_upstream": gate.NotSent,
		reset + "{overflow}":  gate.NotSent,
		reset + "{remote_connection_failure|delayed_connect_error:_Connection_refused}": gate.NotSent,
		reset + "{connection_termination}":                                              gate.Broken,
		reset + "{protocol_error|overflow}":                                             gate.Broken,
		"response_timeout":                                                              gate.TimedOut,
		"something new":                                                                 gate.Broken,
	} {
		if got := delivery(details); got != want {
			t.Errorf("delivery(%q) = %v, want %v", details, got, want)
		}
	}
}
