package mcpcore

import (
	"github.com/go-json-experiment/json/jsontext"
)

const (
	metaVersion      = "io.modelcontextprotocol/protocolVersion"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
)

// params holds the members that the protocol reads from any method's params.
// They stay raw until the method is known: when a tool's name is the method,
// "name" or "cursor" is just one of its arguments.
type params struct {
	name, arguments, cursor, protocolVersion jsontext.Value

	meta struct{ version, capabilities, idempotencyKey, traceparent, tracestate jsontext.Value }
	// slip is a member that was probably meant to be "arguments".
	slip string
}

func (p *params) read(raw jsontext.Value) *Error {
	var meta jsontext.Value
	for name, value := range members(raw) {
		switch string(name) {
		case "name":
			p.name = value
		case "arguments":
			p.arguments = value
		case "cursor":
			p.cursor = value
		case "protocolVersion":
			p.protocolVersion = value
		case "_meta":
			meta = value
		case "Arguments", "argument", "args", "input", "parameters", "params":
			p.slip = string(name)
		}
	}
	if !absent(meta) && meta.Kind() != '{' {
		return InvalidRequest.Errorf("params._meta must be an object")
	}
	for name, value := range members(meta) {
		switch string(name) {
		case metaVersion:
			p.meta.version = value
		case metaCapabilities:
			p.meta.capabilities = value
		case "idempotencyKey":
			p.meta.idempotencyKey = value
		case "traceparent":
			p.meta.traceparent = value
		case "tracestate":
			p.meta.tracestate = value
		}
	}
	return nil
}

// ToolCall returns the tool and the arguments, always an object, of a tools/call.
func (m *Message) ToolCall() (name string, arguments jsontext.Value, _ *Error) {
	p := &m.params
	if name, _ = text(p.name); name == "" {
		return "", nil, InvalidToolCall.Errorf("params.name must be the name of a tool")
	}
	if absent(p.arguments) && p.slip != "" { // ignoring it would run the tool with no arguments
		return "", nil, InvalidToolCall.Errorf("a tool's arguments belong in params.arguments, not params.%s", p.slip)
	}
	arguments, ok := object(p.arguments)
	if !ok {
		return "", nil, InvalidToolCall.Errorf("params.arguments must be an object, not a string, a number or an array")
	}
	return name, arguments, nil
}

// Cursor returns the cursor of a tools/list, or "" for the first page.
func (m *Message) Cursor() (string, *Error) {
	cursor, ok := text(m.params.cursor)
	if !ok && !absent(m.params.cursor) {
		return "", InvalidParams.Errorf("params.cursor must be a string")
	}
	return cursor, nil
}

// IdempotencyKey returns the key in params._meta, or "" if there is none.
func (m *Message) IdempotencyKey() (string, *Error) {
	key, ok := text(m.params.meta.idempotencyKey)
	if !ok && !absent(m.params.meta.idempotencyKey) {
		return "", ValidationFailed.Errorf("_meta.idempotencyKey must be a string")
	}
	return key, nil
}

// TraceContext returns the W3C trace context in params._meta, unchecked.
func (m *Message) TraceContext() (parent, state string) {
	parent, _ = text(m.params.meta.traceparent)
	state, _ = text(m.params.meta.tracestate)
	return parent, state
}
