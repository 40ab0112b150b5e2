// Package toolserver serves the comparisons of package review as MCP tools over
// stdio. docs/reviewing.md is their contract.
package toolserver

import (
	"context"
	_ "embed"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcpgate/internal/yamlfile"
	"mcpgate/mcpcore"
)

//go:embed tools.yaml
var definitions []byte

// Serve answers each line of in on out, until in ends.
func Serve(ctx context.Context, in io.Reader, out io.Writer, version string) error {
	server := mcp.NewServer(&mcp.Implementation{Name: "mcpgate-review", Version: version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
	server.AddReceivingMiddleware(refuseListening)
	defined := yamlfile.Parse("tools.yaml", definitions).Root
	for _, t := range tools {
		n := defined.Get(t.name)
		input := n.Get("input").JSON()
		server.AddTool(&mcp.Tool{
			Name: t.name, Title: n.Get("title").Text(), Description: n.Get("description").Text(), InputSchema: jsonv1.RawMessage(input),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)},
		}, t.handler(yamlfile.NewFormat(input), mcpcore.Server{Name: "mcpgate", Version: version}))
	}
	return server.Run(ctx, newLines(in, out))
}

// refuseListening turns away the one call that would never be answered. The
// tools never change, so there is nothing to hear.
func refuseListening(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if method == "subscriptions/listen" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "this server sends no notifications"}
		}
		return next(ctx, method, request)
	}
}

// A report is a tool's result. Nothing in it grows with the input but the
// facts, so the limit on arguments keeps it far below 4 MiB.
type report struct {
	Facts       jsontext.Value `json:"facts"`
	Decision    any            `json:"decision"`
	Bindings    mcpcore.Server `json:"bindings"`
	FactsDigest string         `json:"facts_sha256,omitzero"`
	InputDigest string         `json:"input_sha256,omitzero"`
}

// handler takes the arguments raw. The SDK's own decoding would forgive a
// repeated key, and mend bad text.
func (t tool) handler(input yamlfile.Format, bindings mcpcore.Server) mcp.ToolHandler {
	return func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		r := report{Facts: jsontext.Value(call.Params.Arguments), Bindings: bindings}
		err := t.check(r.Facts, input)
		if err == nil {
			err = t.decide(&r)
		}
		if err != nil {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: err.Error() + ". Correct the arguments and call again."}}}, nil
		}
		text, err := json.Marshal(r)
		return &mcp.CallToolResult{StructuredContent: jsonv1.RawMessage(text), Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}, err
	}
}

func (t tool) check(arguments jsontext.Value, input yamlfile.Format) error {
	if len(arguments) > t.maxBytes {
		return fmt.Errorf("the arguments are %d bytes of JSON, and the limit is %d", len(arguments), t.maxBytes)
	}
	if arguments.Kind() != '{' {
		return errors.New("the arguments must be an object")
	}
	var strict jsontext.Value
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](json.Unmarshal(arguments, &strict)); ok {
		return fmt.Errorf("the arguments are malformed at %s: %w", mcpcore.Quote(string(syntax.JSONPointer)), syntax.Err)
	}
	f := yamlfile.Parse("arguments", arguments)
	if f.Validate(input); f.Err() != nil {
		return errors.New(f.Mistakes()[0].Message)
	}
	return nil
}
