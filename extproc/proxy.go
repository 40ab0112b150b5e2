package extproc

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"mcpgate/envoy"
	"mcpgate/gate/upstream"
	"mcpgate/mcpcore"
)

// proxy implements [gate.Proxy]. Each method sends Envoy at most one message.
type proxy struct {
	stream extprocv3.ExternalProcessor_ProcessServer
	// streamsResponse is set if the filter's response body mode is FULL_DUPLEX_STREAMED.
	streamsResponse bool
	// choosesCluster is set if Envoy routes by a header. Only our own configuration does, and says so.
	choosesCluster bool
}

func (p *proxy) ReadRequestBody(strip, set mcpcore.Headers) error {
	return p.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestHeaders{
		RequestHeaders: &extprocv3.HeadersResponse{Response: &extprocv3.CommonResponse{HeaderMutation: mutation(strip, set)}},
	}})
}

func (p *proxy) Forward(r *upstream.Request, id jsontext.Value) error {
	set := envoy.ForwardHeaders(r, p.choosesCluster)
	body := replacement(mcpcore.Headers{{Name: ":method", Value: http.MethodPost}}, set, r.Body)
	body.Response.ClearRouteCache = p.choosesCluster // any other Envoy would match its routes against the new path
	// With this status Envoy changes :method even where no mutation rule can be
	// set, as under Envoy Gateway. Without it, a GET would go out as a POST.
	body.Response.Status = extprocv3.CommonResponse_CONTINUE_AND_REPLACE
	return p.stream.Send(&extprocv3.ProcessingResponse{
		Response:        &extprocv3.ProcessingResponse_RequestBody{RequestBody: body},
		DynamicMetadata: idMetadata(id),
	})
}

// idMetadata puts the JSON-RPC id where the local replies of our Envoy configuration find it.
func idMetadata(id jsontext.Value) *structpb.Struct {
	if !envoy.FitsMetadata(id) {
		return nil
	}
	fields := &structpb.Struct{Fields: map[string]*structpb.Value{envoy.MetadataID: structpb.NewStringValue(string(id))}}
	return &structpb.Struct{Fields: map[string]*structpb.Value{envoy.MetadataNamespace: structpb.NewStructValue(fields)}}
}

func (p *proxy) StripTrailers(strip mcpcore.Headers) error {
	return p.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestTrailers{
		RequestTrailers: &extprocv3.TrailersResponse{HeaderMutation: mutation(strip, nil)},
	}})
}

func (p *proxy) ReadResponseBody() error {
	if p.streamsResponse {
		return nil // Envoy sends the body unasked, and holds back the headers for as long as they get no reply
	}
	return p.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ResponseHeaders{
		ResponseHeaders: &extprocv3.HeadersResponse{},
	}})
}

// AllowTime has no effect unless the filter sets max_message_timeout.
func (p *proxy) AllowTime(d time.Duration) error {
	return p.stream.Send(&extprocv3.ProcessingResponse{OverrideMessageTimeout: durationpb.New(d)})
}

func (p *proxy) ReplaceResponse(strip mcpcore.Headers, reply *mcpcore.Reply) error {
	if p.streamsResponse {
		return p.Reply(reply)
	}
	set := reply.Headers
	set.Add(":status", strconv.Itoa(reply.Status))
	return p.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ResponseBody{
		ResponseBody: replacement(strip, set, reply.Body),
	}})
}

// Reply sends an immediate response, which Envoy accepts at any time. It then
// resets any upstream request, and closes the stream.
func (p *proxy) Reply(reply *mcpcore.Reply) error {
	return p.stream.Send(&extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extprocv3.ImmediateResponse{
			Status:  &typev3.HttpStatus{Code: typev3.StatusCode(reply.Status)},
			Headers: mutation(nil, reply.Headers),
			Body:    reply.Body,
		},
	}})
}

// replacement replaces a whole message, once Envoy has read its body.
func replacement(have, want mcpcore.Headers, body []byte) *extprocv3.BodyResponse {
	// Envoy fails a request whose length is stale, and chunks one that has none.
	want.Add("content-length", strconv.Itoa(len(body)))
	return &extprocv3.BodyResponse{Response: &extprocv3.CommonResponse{
		HeaderMutation: mutation(have, want),
		BodyMutation:   &extprocv3.BodyMutation{Mutation: &extprocv3.BodyMutation_Body{Body: body}},
	}}
}

// mutation turns the headers that a message has into those that it should have.
// It lists only the differences, because each line costs Envoy microseconds.
func mutation(have, want mcpcore.Headers) *extprocv3.HeaderMutation {
	m := &extprocv3.HeaderMutation{
		SetHeaders:    make([]*corev3.HeaderValueOption, 0, len(want)),
		RemoveHeaders: make([]string, 0, len(have)),
	}
	for _, header := range want {
		if !hasOnly(have, header) {
			m.SetHeaders = append(m.SetHeaders, &corev3.HeaderValueOption{
				Header: &corev3.HeaderValue{Key: header.Name, RawValue: []byte(header.Value)},
			})
		}
	}
	for _, header := range have {
		_, overwritten := want.Lookup(header.Name)
		removable := header.Name[0] != ':' && header.Name != "host" // Envoy refuses to remove these
		if removable && !overwritten {
			m.RemoveHeaders = append(m.RemoveHeaders, header.Name)
		}
	}
	return m
}

// hasOnly reports whether a header is present, with no other value.
func hasOnly(headers mcpcore.Headers, wanted mcpcore.Header) bool {
	return slices.Contains(headers, wanted) &&
		!slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return h.Name == wanted.Name && h != wanted })
}
