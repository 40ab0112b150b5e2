package extproc

import (
	"net/http"
	"slices"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"mcpgate/gate"
	"mcpgate/mcpcore"
)

// continueResponse lets the response's headers wait for its body.
var continueResponse = &extprocv3.ProcessingResponse{
	Response: &extprocv3.ProcessingResponse_ResponseHeaders{ResponseHeaders: &extprocv3.HeadersResponse{}},
}

// immediate answers the client, and ends the request.
func immediate(reply *mcpcore.Reply) *extprocv3.ProcessingResponse {
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ImmediateResponse{
		ImmediateResponse: &extprocv3.ImmediateResponse{
			Status:  &typev3.HttpStatus{Code: typev3.StatusCode(reply.Status)},
			Headers: mutation(reply.Headers, nil),
			Body:    reply.Body,
		},
	}}
}

// stripRequest removes the client's headers before the body is even read, so
// that no way through Envoy takes them upstream. The id is for the API, and for Envoy's own errors.
func stripRequest(headers mcpcore.Headers, id string) *extprocv3.ProcessingResponse {
	set := mcpcore.Headers{{Name: "x-request-id", Value: id}}
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestHeaders{
		RequestHeaders: &extprocv3.HeadersResponse{Response: &extprocv3.CommonResponse{HeaderMutation: mutation(set, headers)}},
	}}
}

func dropTrailers(trailers *extprocv3.HttpTrailers) *extprocv3.ProcessingResponse {
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestTrailers{
		RequestTrailers: &extprocv3.TrailersResponse{HeaderMutation: mutation(nil, readHeaders(trailers.GetTrailers()))},
	}}
}

// replaceRequest turns the client's request into the upstream's.
func replaceRequest(f *gate.Forward) *extprocv3.ProcessingResponse {
	f.Headers.Add(":method", f.Method)
	f.Headers.Add(":path", f.Target)
	f.Headers.Add("x-envoy-upstream-rq-timeout-ms", strconv.FormatInt(f.Timeout.Milliseconds(), 10))
	body := replace(f.Headers, mcpcore.Headers{{Name: ":method", Value: http.MethodPost}}, f.Body)
	// With this status Envoy changes :method even where no mutation rule can be
	// set, as under Envoy Gateway. Without it, a GET would go out as a POST.
	body.Response.Status = extprocv3.CommonResponse_CONTINUE_AND_REPLACE
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_RequestBody{RequestBody: body}}
}

// replaceResponse turns the upstream's response into the client's.
func replaceResponse(reply *mcpcore.Reply, upstream mcpcore.Headers) *extprocv3.ProcessingResponse {
	reply.Headers.Add(":status", strconv.Itoa(reply.Status))
	return &extprocv3.ProcessingResponse{Response: &extprocv3.ProcessingResponse_ResponseBody{
		ResponseBody: replace(reply.Headers, upstream, reply.Body),
	}}
}

func replace(want, have mcpcore.Headers, body []byte) *extprocv3.BodyResponse {
	// Envoy fails a request whose length is stale, and chunks one that has none.
	want.Add("content-length", strconv.Itoa(len(body)))
	return &extprocv3.BodyResponse{Response: &extprocv3.CommonResponse{
		HeaderMutation: mutation(want, have),
		BodyMutation:   &extprocv3.BodyMutation{Mutation: &extprocv3.BodyMutation_Body{Body: body}},
	}}
}

// mutation turns the headers that a message has into those that it should. It
// says no more than it must: Envoy spends microseconds on each line.
func mutation(want, have mcpcore.Headers) *extprocv3.HeaderMutation {
	m := &extprocv3.HeaderMutation{SetHeaders: make([]*corev3.HeaderValueOption, 0, len(want)), RemoveHeaders: make([]string, 0, len(have))}
	options := make([]struct {
		corev3.HeaderValueOption
		value corev3.HeaderValue
	}, len(want))
	for i, header := range want {
		if !hasOnly(have, header) {
			o := &options[i]
			o.Header, o.value.Key, o.value.RawValue = &o.value, header.Name, []byte(header.Value)
			m.SetHeaders = append(m.SetHeaders, &o.HeaderValueOption)
		}
	}
	for _, header := range have {
		_, overwritten := want.Lookup(header.Name)
		if !overwritten && header.Name[0] != ':' && header.Name != "host" { // Envoy lets neither go
			m.RemoveHeaders = append(m.RemoveHeaders, header.Name)
		}
	}
	return m
}

func hasOnly(headers mcpcore.Headers, wanted mcpcore.Header) bool {
	return slices.Contains(headers, wanted) &&
		!slices.ContainsFunc(headers, func(h mcpcore.Header) bool { return h.Name == wanted.Name && h != wanted })
}
