package extproc

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_proc/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/structpb"

	"mcpgate/gate"
	"mcpgate/gate/gatetest"
	"mcpgate/gate/upstream"
	"mcpgate/internal/testkit/redistest"
	"mcpgate/mcpcore"
)

// A scriptedStream gives Process its messages in order, and keeps the replies.
// The end-to-end tests use a real Envoy.
type scriptedStream struct {
	grpc.ServerStream
	messages []*extprocv3.ProcessingRequest
	replies  []*extprocv3.ProcessingResponse
}

func (*scriptedStream) Context() context.Context { return context.Background() }

func (s *scriptedStream) Send(reply *extprocv3.ProcessingResponse) error {
	s.replies = append(s.replies, reply)
	return nil
}

func (s *scriptedStream) Recv() (*extprocv3.ProcessingRequest, error) {
	if len(s.replies) == len(s.messages) {
		return nil, io.EOF
	}
	return s.messages[len(s.replies)], nil
}

func process(g *gate.Gate, messages ...*extprocv3.ProcessingRequest) ([]*extprocv3.ProcessingResponse, error) {
	stream := &scriptedStream{messages: messages}
	err := (&service{gate: g}).Process(stream)
	return stream.replies, err
}

func headerMap(headers mcpcore.Headers) *corev3.HeaderMap {
	m := &corev3.HeaderMap{}
	for _, h := range headers {
		m.Headers = append(m.Headers, &corev3.HeaderValue{Key: h.Name, RawValue: []byte(h.Value)})
	}
	return m
}

func attributes(name, value string) map[string]*structpb.Struct {
	return map[string]*structpb.Struct{
		"envoy.filters.http.ext_proc": {Fields: map[string]*structpb.Value{name: structpb.NewStringValue(value)}},
	}
}

func requestHeaders(r gate.Request) *extprocv3.ProcessingRequest {
	const buffered = filterv3.ProcessingMode_BUFFERED
	headers := append(mcpcore.Headers{{Name: ":method", Value: r.Method}, {Name: ":path", Value: r.Target}}, r.Headers...)
	return &extprocv3.ProcessingRequest{
		Request:        &extprocv3.ProcessingRequest_RequestHeaders{RequestHeaders: &extprocv3.HttpHeaders{Headers: headerMap(headers)}},
		ProtocolConfig: &extprocv3.ProtocolConfiguration{RequestBodyMode: buffered, ResponseBodyMode: buffered},
		Attributes:     attributes("source.address", r.Address.String()+":1234"),
	}
}

func responseHeaders(r gate.Response) *extprocv3.ProcessingRequest {
	headers := append(mcpcore.Headers{{Name: ":status", Value: strconv.Itoa(r.Status)}}, r.Headers...)
	return &extprocv3.ProcessingRequest{
		Request:    &extprocv3.ProcessingRequest_ResponseHeaders{ResponseHeaders: &extprocv3.HttpHeaders{Headers: headerMap(headers), EndOfStream: r.NoBody}},
		Attributes: attributes("response.code_details", r.Details),
	}
}

// mutate changes headers as Envoy does: first the removals, then the overwrites.
func mutate(headers mcpcore.Headers, m *extprocv3.HeaderMutation) mcpcore.Headers {
	headers = slices.DeleteFunc(headers, func(h mcpcore.Header) bool { return slices.Contains(m.GetRemoveHeaders(), h.Name) })
	for _, option := range m.GetSetHeaders() {
		headers = slices.DeleteFunc(headers, func(h mcpcore.Header) bool { return h.Name == option.GetHeader().GetKey() })
		headers = append(headers, mcpcore.Header{Name: option.GetHeader().GetKey(), Value: string(option.GetHeader().GetRawValue())})
	}
	return headers
}

// adapt is the [gatetest.Adapter] of this package.
func adapt(t *testing.T, g *gate.Gate, s gatetest.Script) (forwarded *upstream.Request, reply *mcpcore.Reply) {
	request, response := requestHeaders(s.Request), responseHeaders(s.Response)
	replies, err := process(g,
		request,
		&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_RequestBody{RequestBody: &extprocv3.HttpBody{Body: s.RequestBody}}},
		response,
		&extprocv3.ProcessingRequest{Request: &extprocv3.ProcessingRequest_ResponseBody{ResponseBody: &extprocv3.HttpBody{Body: s.ResponseBody}}},
	)
	if err != nil {
		t.Fatal(err)
	}
	headers := readRequest(request).Headers
	for _, r := range replies {
		switch {
		case r.GetRequestHeaders() != nil:
			headers = mutate(headers, r.GetRequestHeaders().GetResponse().GetHeaderMutation())
		case r.GetRequestBody() != nil:
			change := r.GetRequestBody().GetResponse()
			headers = mutate(headers, change.GetHeaderMutation())
			forwarded = &upstream.Request{Method: headers.Get(":method"), Target: headers.Get(":path"), Headers: gatetest.EndToEnd(headers), Body: change.GetBodyMutation().GetBody()}
		case r.GetResponseBody() != nil:
			change := r.GetResponseBody().GetResponse()
			headers = mutate(readResponse(response).Headers, change.GetHeaderMutation())
			status, _ := strconv.Atoi(headers.Get(":status"))
			reply = &mcpcore.Reply{Status: status, Headers: gatetest.EndToEnd(headers), Body: change.GetBodyMutation().GetBody()}
		case r.GetImmediateResponse() != nil:
			immediate := r.GetImmediateResponse()
			reply = &mcpcore.Reply{Status: int(immediate.GetStatus().GetCode()), Headers: mutate(nil, immediate.GetHeaders()), Body: immediate.GetBody()}
		}
	}
	return forwarded, reply
}

func TestTranscripts(t *testing.T) { gatetest.Transcripts(t, adapt, "") }

func TestAFilterThatIsConfiguredOtherwiseIsRefused(t *testing.T) {
	g := gatetest.NewGate(t, redistest.Start(t), gatetest.HighLimits())
	for name, change := range map[string]func(*extprocv3.ProcessingRequest){
		"a streamed request": func(m *extprocv3.ProcessingRequest) {
			m.ProtocolConfig.RequestBodyMode = filterv3.ProcessingMode_STREAMED
		},
		"a streamed response": func(m *extprocv3.ProcessingRequest) {
			m.ProtocolConfig.ResponseBodyMode = filterv3.ProcessingMode_STREAMED
		},
		"no client address":  func(m *extprocv3.ProcessingRequest) { m.Attributes = nil },
		"an unknown message": func(m *extprocv3.ProcessingRequest) { m.Request = nil },
	} {
		message := requestHeaders(gatetest.NewRequest("POST", "/mcp"))
		change(message)
		replies, err := process(g, message)
		if got := string(replies[0].GetImmediateResponse().GetBody()); err != nil || !strings.Contains(got, "BUFFERED") {
			t.Errorf("%s: replied %q, %v", name, got, err)
		}
	}
}

// Envoy forwards the request unchecked if the stream ends without an error.
func TestAStreamWithoutAReplyEndsInAnError(t *testing.T) {
	g := gatetest.NewGate(t, redistest.Start(t), gatetest.HighLimits())
	if _, err := process(g, requestHeaders(gatetest.NewRequest("POST", "/mcp"))); err == nil {
		t.Error("a stream that closed before the reply ended with OK")
	}
	g.Serve(&gate.Endpoint{Path: "/mcp", Sessions: true}) // it has no store, so ending a session panics
	session := mcpcore.Header{Name: mcpcore.HeaderSession, Value: "s"}
	if _, err := process(g, requestHeaders(gatetest.NewRequest("DELETE", "/mcp", session))); err == nil {
		t.Error("a stream that panicked ended with OK")
	}
}
