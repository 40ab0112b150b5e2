package client

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// A Session is what initialize agreed on. With the modern version, ID is empty.
type Session struct {
	Version mcpcore.Version
	ID      string
}

// SessionOf reads the response to an initialize.
func SessionOf(r *Response) Session {
	return Session{mcpcore.Version(Text(r.Body, "result", "protocolVersion")), r.Header.Get(mcpcore.HeaderSession)}
}

// DeclaredVersion returns the version in a message's _meta, and whether that is
// 2026-07-28 or later.
func DeclaredVersion(message jsontext.Value) (_ mcpcore.Version, modern bool) {
	version := mcpcore.Version(Text(message, "params", "_meta", mcpcore.MetaVersion))
	return version, version >= mcpcore.V20260728
}

// Headers returns the headers that the protocol requires for a message. For a
// tools/call, mirrored is the tool's [MirroredArguments].
func (s Session) Headers(message jsontext.Value, mirrored []mcpcore.MirroredArgument) (h mcpcore.Headers) {
	version, modern := DeclaredVersion(message)
	if !modern {
		h.Add(mcpcore.HeaderVersion, string(s.Version))
		h.Add(mcpcore.HeaderSession, s.ID)
		return h
	}
	method, params := Text(message, "method"), Member(message, "params")
	h.Add(mcpcore.HeaderVersion, string(version))
	h.Add(mcpcore.HeaderMethod, method)
	switch method {
	case mcpcore.MethodCallTool, mcpcore.MethodGetPrompt:
		h.Add(mcpcore.HeaderName, mcpcore.EncodeMirror(Text(params, "name")))
	case mcpcore.MethodReadResource:
		h.Add(mcpcore.HeaderName, mcpcore.EncodeMirror(Text(params, "uri")))
	}
	for _, argument := range mirrored {
		header := argument.HeaderFor(Member(params, "arguments"))
		h.Add(header.Name, header.Value)
	}
	return h
}

// MirroredArguments returns the arguments that an input schema marks with x-mcp-header.
func MirroredArguments(schema jsontext.Value) (found []mcpcore.MirroredArgument) {
	var properties map[string]jsontext.Value
	if json.Unmarshal(Member(schema, "properties"), &properties) != nil {
		return nil
	}
	for name, property := range properties {
		if header := Text(property, "x-mcp-header"); header != "" {
			found = append(found, mcpcore.MirroredArgument{Header: header, Path: []string{name}})
		}
		for _, nested := range MirroredArguments(property) {
			found = append(found, mcpcore.MirroredArgument{Header: nested.Header, Path: slices.Insert(nested.Path, 0, name)})
		}
	}
	return found
}
