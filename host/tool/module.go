package tool

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

// serveModule does one operation of the mcphost module for a call's code, as its [call.actor].
func (s *Service) serveModule(ctx context.Context, c *call, operation string, arguments jsontext.Value) (jsontext.Value, error) {
	if err := checkBounds(arguments); err != nil {
		return nil, err
	}
	switch operation {
	case "call":
		return s.callChild(ctx, c, arguments)
	case "progress":
		return c.reportProgress(arguments)
	}
	tool := s.Parts.Find("host." + operation)
	if tool == nil || !tool.InModule {
		return nil, fault.InvalidParams.Errorf("mcphost has no function %s; host.quickstart lists them", mcpcore.Quote(operation))
	}
	if err := c.needScope(tool.Scope); err != nil {
		return nil, err
	}
	if c.operations.Add(1) > maxStateOperations {
		return nil, fault.StateQuotaExceeded.Errorf("a call may make %d operations on state and tables; append many rows at once, or keep more under one key", maxStateOperations).
			With("limit", struct {
				Name  string `json:"name"`
				Value int    `json:"value"`
			}{"state_operations_per_call", maxStateOperations})
	}
	if c.draft != nil {
		return c.draft.Call(ctx, tool, c.owner, arguments)
	}
	return tool.Call(ctx, c.owner, arguments)
}

// callChild runs another of the owner's tools. The context ends with the parent's time.
func (s *Service) callChild(ctx context.Context, parent *call, arguments jsontext.Value) (jsontext.Value, error) {
	var args struct {
		Name    string         `json:"name"`
		Args    jsontext.Value `json:"args"`
		Seconds float64        `json:"timeout_s"`
	}
	switch err := json.Unmarshal(arguments, &args); {
	case err != nil || args.Seconds < 0:
		return nil, fault.ArgsInvalid.Errorf("mcphost.call takes a tool's name, an object of arguments, and optionally a positive number of seconds")
	case parent.tool.name != "" && ownName(parent.owner, args.Name) == parent.tool.name:
		return nil, fault.ComposeSelfCall.Errorf("%s called itself; use a loop, or a function of its own", parent.tool.name)
	case parent.depth == maxDepth:
		return nil, fault.ComposeDepthExceeded.Errorf("calls between tools nest at most %d deep; call this one from higher up", maxDepth).With("limit", maxDepth)
	case parent.children.Add(1) > maxChildren:
		return nil, fault.ComposeChildrenExceeded.Errorf("one call leads to at most %d calls of other tools; pass more to each", maxChildren).With("limit", maxChildren)
	}
	if err := parent.needTool(args.Name); err != nil {
		return nil, err
	}
	v, err := s.find(ctx, parent.actor(), args.Name, 0)
	if err != nil {
		return nil, err
	}
	child := parent.newCall(v)
	child.parent, child.depth = parent, parent.depth+1
	if args.Seconds > 0 && args.Seconds < child.timeout.Seconds() {
		child.timeout = max(time.Millisecond, time.Duration(args.Seconds*float64(time.Second)))
	}
	if args.Args.Kind() == 'n' {
		args.Args = nil
	}
	return s.run(ctx, child, args.Args)
}
