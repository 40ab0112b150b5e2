package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/testkit/fake"
)

// serveSDK is what a team would write instead: a stateless server on the
// official SDK, whose tools call identify and then the upstream.
func serveSDK(l net.Listener, upstream string) error {
	api := platform{upstream, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	server := mcp.NewServer(&mcp.Implementation{Name: "kenwea", Version: "1"}, nil)
	for _, listed := range kenwea().Tools {
		var tool mcp.Tool
		if err := json.Unmarshal(listed.Definition(false, true), &tool); err != nil {
			return err
		}
		server.AddTool(&tool, api.callTool)
	}
	return http.Serve(l, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}))
}

type platform struct {
	url    string
	client *http.Client
}

func (p platform) callTool(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	key := r.Extra.Header.Get("Authorization")
	if _, err := p.send(ctx, http.MethodGet, fake.IdentifyPath, key, nil); err != nil {
		return nil, err
	}
	method, target, body := http.MethodPost, "/agent/purchases", r.Params.Arguments
	if r.Params.Name == search {
		var arguments struct{ Q string }
		if err := json.Unmarshal(body, &arguments); err != nil {
			return nil, err
		}
		method, target, body = http.MethodGet, "/products?q="+url.QueryEscape(arguments.Q), nil
	}
	data, err := p.send(ctx, method, target, key, body)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(data)}}, StructuredContent: data}, err
}

func (p platform) send(ctx context.Context, method, target, key string, body []byte) (json.RawMessage, error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url+target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", key)
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", target, response.Status)
	}
	var envelope struct{ Data json.RawMessage }
	err = json.Unmarshal(text, &envelope)
	return envelope.Data, err
}
