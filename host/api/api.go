// Package api defines the host's own tools, such as host.tool.publish. Each part of
// the host lists its own, and both the MCP server and the mcphost module call them.
package api

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"mcpgate/host/plan"
	"mcpgate/mcpcore"
)

// A Caller is whoever a tool acts for.
type Caller struct {
	// Tenant is the namespace, such as t_4kq8w2xz. It is empty only for a tool that is [Tool.Keyless], or the operator's.
	Tenant string
	Plan   *plan.Plan
	// Key is the label of the key that was sent. It is empty if the gateway vouches for the caller.
	Key string
	// KeyID tells that key from every other that has had its label. It is empty in the call that makes a tenant.
	KeyID string
	// Grant limits what that key may do. It is nil for the tenant's own key.
	Grant *Grant
	// Admin is set for the operator, who has no tenant.
	Admin bool
	// Kind labels the call's metrics. It is set by the published tool that the client called.
	Kind string

	Address   netip.Addr
	RequestID string
	// Session is the client's session id, if it has one. It never authenticates.
	Session string
	// Invite is the code in the URL that the client connected to, if that is an invite's. It has not been checked.
	Invite string
	// Synthetic is the label that the client asks for, should it make a tenant.
	Synthetic string
}

// A Tool is one of the host's own.
type Tool struct {
	Name, Description string
	// Scope is what a key needs to call it.
	Scope Scope
	// InModule is set if tenants' code can call it too, through the mcphost module. A test rolls back
	// its writes, so it must change nothing outside the database.
	InModule bool
	// Alias is set if the tool also has mcphost's old name, whose last dot is an underscore.
	Alias bool
	// Write is set if the tool changes something, and Destructive if that can lose something.
	Write, Destructive bool
	// Keyless is set if a call without a key makes no tenant.
	Keyless bool
	// ForNewcomers is set if the tool gives a new tenant's key, which a client that always sends one could not use.
	ForNewcomers bool
	// SecretResult is set if the result holds a credential.
	SecretResult bool

	// [Define] sets these.
	Input *jsonschema.Schema
	// Bind checks the arguments, and returns the call that they make. It has no effect.
	Bind func(arguments jsontext.Value) (Bound, error)
}

// A Bound is a tool with its checked arguments.
type Bound func(context.Context, *Caller) (jsontext.Value, error)

// Call checks the arguments, and runs the tool.
func (t *Tool) Call(ctx context.Context, caller *Caller, arguments jsontext.Value) (jsontext.Value, error) {
	run, err := t.Bind(arguments)
	if err != nil {
		return nil, err
	}
	return run(ctx, caller)
}

// Names returns every name that the tool answers to. Only the first is listed.
func (t *Tool) Names() []string {
	names := []string{t.Name, strings.ReplaceAll(t.Name, ".", "_")}
	if t.Alias {
		last := strings.LastIndexByte(t.Name, '.')
		names = append(names, t.Name[:last]+"_"+t.Name[last+1:])
	}
	return slices.Compact(names)
}

// Define completes a tool with its handler. The fields of the struct Args give the schema:
//
//	Limit int `json:"limit,omitzero" jsonschema:"How many lines" schema:"minimum: 1, maximum: 1000, default: 20"`
//
// A field with omitzero is optional, and a null for it counts as absent. The jsonschema tag
// describes it, and the schema tag adds any keywords, in YAML. A default is filled in.
// A [jsontext.Value] takes any JSON, and an [Object] any object; both arrive as they were written.
//
// The result must be an object.
func Define[Args, Result any](tool Tool, handle func(context.Context, *Caller, Args) (Result, error)) *Tool {
	tool.Input = schemaOf(reflect.TypeFor[Args]())
	reader := newArgumentReader(tool.Input)
	tool.Bind = func(arguments jsontext.Value) (Bound, error) {
		var args Args
		if err := reader.read(arguments, &args); err != nil {
			return nil, err
		}
		return func(ctx context.Context, caller *Caller) (jsontext.Value, error) {
			result, err := handle(ctx, caller, args)
			if err != nil {
				return nil, err
			}
			return json.Marshal(result, resultOptions)
		}, nil
	}
	return &tool
}

var resultOptions = json.JoinOptions(json.JoinOptions(mcpcore.Lenient...), json.Deterministic(true))
