package main

import (
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	extprocv3 "github.com/envoyproxy/go-control-plane/envoy/service/ext_proc/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/catalog/catalogfile"
	"mcpgate/envoy"
	"mcpgate/extproc"
	"mcpgate/gate/relay"
	"mcpgate/internal/server"
	"mcpgate/mcpcore"
)

var kenwea = sync.OnceValue(func() *catalogfile.File {
	c, err := catalogfile.Builtin("kenwea")
	if err != nil {
		panic(err)
	}
	return c
})

// A minimalProcessor is the variant "floor", the least that an ext_proc service
// can do: it rewrites the request and wraps the response. It has mcpgate's transport and
// ballast, and renders replies as mcpgate does, so that the two differ only by the checks.
type minimalProcessor struct {
	extprocv3.UnimplementedExternalProcessorServer
	definitions []jsontext.Value
	cluster     string
}

func serveMinimal(l net.Listener, upstream string) error {
	base, err := url.Parse(upstream)
	if err != nil {
		return err
	}
	p, transport := &minimalProcessor{cluster: envoy.ClusterName(base, nil)}, extproc.NewTransport()
	for _, tool := range kenwea().Tools {
		p.definitions = append(p.definitions, tool.Definition(false, true))
	}
	extprocv3.RegisterExternalProcessorServer(transport, p)
	defer runtime.KeepAlive(make([]byte, server.BallastBytes))
	return transport.Serve(l)
}

func (p *minimalProcessor) Process(stream extprocv3.ExternalProcessor_ProcessServer) error {
	replier := mcpcore.Replier{Version: mcpcore.V20251125}
	var answer []byte
	for done := false; !done; {
		m, err := stream.Recv()
		if err != nil {
			return err
		}
		var reply extprocv3.ProcessingResponse
		switch body := m.GetRequestBody().GetBody(); {
		case m.GetRequestHeaders() != nil:
			reply.Response = &extprocv3.ProcessingResponse_RequestHeaders{RequestHeaders: &extprocv3.HeadersResponse{}}
		case m.GetResponseHeaders() != nil:
			continue
		case m.GetResponseBody() != nil:
			answer = append(answer, m.GetResponseBody().GetBody()...)
			if !m.GetResponseBody().GetEndOfStream() {
				continue
			}
			reply.Response, done = immediate(replier.Result(mcpcore.Select(answer, []string{"data"}))), true
		default:
			replier.ID = mcpcore.Select(body, []string{"id"}).Clone()
			if params := mcpcore.Select(body, []string{"params"}); mcpcore.SelectText(body, []string{"method"}) == mcpcore.MethodCallTool {
				reply.Response = &extprocv3.ProcessingResponse_RequestBody{RequestBody: p.translate(params)}
				break
			}
			reply.Response, done = immediate(replier.List(mcpcore.ToolList, mcpcore.Page{Items: p.definitions})), true
		}
		if err := stream.Send(&reply); err != nil {
			return err
		}
	}
	return nil
}

func (p *minimalProcessor) translate(params jsontext.Value) (request *extprocv3.BodyResponse) {
	arguments := mcpcore.Select(params, []string{"arguments"})
	if mcpcore.SelectText(params, []string{"name"}) != search {
		request = rewrite(arguments, relay.ClusterHeader, p.cluster, ":path", "/agent/purchases")
	} else {
		request = rewrite(nil, relay.ClusterHeader, p.cluster, ":method", "GET", ":path", "/products?q="+url.QueryEscape(mcpcore.SelectText(arguments, []string{"q"})))
	}
	request.Response.ClearRouteCache = true
	return request
}

func immediate(reply mcpcore.Reply) *extprocv3.ProcessingResponse_ImmediateResponse {
	return &extprocv3.ProcessingResponse_ImmediateResponse{ImmediateResponse: &extprocv3.ImmediateResponse{
		Status: &typev3.HttpStatus{Code: http.StatusOK}, Headers: set("content-type", "application/json"), Body: reply.Body,
	}}
}

func rewrite(body []byte, headers ...string) *extprocv3.BodyResponse {
	return &extprocv3.BodyResponse{Response: &extprocv3.CommonResponse{
		HeaderMutation: set(append(headers, "content-length", strconv.Itoa(len(body)))...),
		BodyMutation:   &extprocv3.BodyMutation{Mutation: &extprocv3.BodyMutation_Body{Body: body}},
	}}
}

func set(pairs ...string) *extprocv3.HeaderMutation {
	var m extprocv3.HeaderMutation
	for ; len(pairs) > 0; pairs = pairs[2:] {
		m.SetHeaders = append(m.SetHeaders, &corev3.HeaderValueOption{Header: &corev3.HeaderValue{Key: pairs[0], RawValue: []byte(pairs[1])}})
	}
	return &m
}
