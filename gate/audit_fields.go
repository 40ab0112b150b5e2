package gate

import (
	"log/slog"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/printable"
	"mcpgate/mcpcore"
)

// maxAuditedBytes limits each attribute and argument in an audit line.
const maxAuditedBytes = 256

// recordArguments keeps for the audit line the arguments that the tool's overrides choose.
func (c *call) recordArguments(arguments jsontext.Value) {
	c.record.arguments = nil
	for _, name := range c.tool.AuditedArguments {
		if value := mcpcore.Select(arguments, []string{name}); value != nil {
			c.record.arguments = append(c.record.arguments, slog.Any(name, auditedValue(value)))
		}
	}
}

func (c *call) auditedAttributes() (attributes []slog.Attr) {
	for _, name := range c.endpoint.AuditedAttributes {
		if value := c.caller.Actor[name]; value != "" {
			attributes = append(attributes, slog.Any(name, auditedValue(mcpcore.String(value))))
		}
	}
	return attributes
}

// auditedValue copies a value with its type and its digits, and escapes what a terminal would
// obey or hide. A long one becomes the start of its text, since the start of an object is not JSON.
func auditedValue(value jsontext.Value) jsontext.Value {
	text := mcpcore.SelectText(value, nil)
	if value.Kind() != '"' {
		value = value.Clone()
		_ = value.Compact() // it has been parsed
		text = string(value)
	}
	if len(text) > maxAuditedBytes {
		value = mcpcore.String(printable.Cut(text, maxAuditedBytes))
	} else if value.Kind() == '"' {
		value = mcpcore.String(text)
	}
	return jsontext.Value(printable.Escape(string(value)))
}
