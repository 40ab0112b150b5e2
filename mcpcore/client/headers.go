package client

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

const metaVersion = "io.modelcontextprotocol/protocolVersion"

// A Session is what initialize agreed on. The modern era has only a Version.
type Session struct {
	Version mcpcore.Version
	ID      string
}

// SessionOf reads the answer to an initialize.
func SessionOf(r *Response) Session {
	return Session{mcpcore.Version(Text(r.Body, "result", "protocolVersion")), r.Header.Get(mcpcore.HeaderSession)}
}

// Declared returns the version in a message's _meta, if that is of the era without a handshake.
func Declared(message jsontext.Value) (_ mcpcore.Version, modern bool) {
	version := mcpcore.Version(Text(message, "params", "_meta", metaVersion))
	return version, version >= mcpcore.V20260728
}

// Headers returns the headers that the protocol wants beside a message. For a
// tools/call, mirrored is what the tool's schema marks.
func (s Session) Headers(message jsontext.Value, mirrored []mcpcore.MirroredArgument) (h mcpcore.Headers) {
	version, modern := Declared(message)
	if !modern {
		h.Add(mcpcore.HeaderVersion, string(s.Version))
		h.Add(mcpcore.HeaderSession, s.ID)
		return h
	}
	method, params := Text(message, "method"), Member(message, "params")
	h.Add(mcpcore.HeaderVersion, string(version))
	h.Add(mcpcore.HeaderMethod, method)
	switch method {
	case mcpcore.MethodCallTool, "prompts/get":
		h.Add(mcpcore.HeaderName, mirror(Member(params, "name")))
	case "resources/read":
		h.Add(mcpcore.HeaderName, mirror(Member(params, "uri")))
	}
	for _, argument := range mirrored {
		h.Add("mcp-param-"+strings.ToLower(argument.Header), mirror(Member(Member(params, "arguments"), argument.Path...)))
	}
	return h
}

// mirror spells a value for a header, or returns "" for one that gets none.
func mirror(value jsontext.Value) string {
	switch value.Kind() {
	case 't', 'f':
		return string(value)
	case '0':
		plain, _ := mcpcore.PlainNumber(string(value))
		return plain
	case '"':
		// A comma is wrapped too, since HTTP may read it as joining two headers.
		text, unsafe := Text(value), func(r rune) bool { return r < ' ' || r > '~' || r == ',' }
		if text == "" || text != strings.TrimSpace(text) || strings.HasPrefix(text, "=?base64?") || strings.ContainsFunc(text, unsafe) {
			return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
		}
		return text
	}
	return ""
}

// Mirrored returns the arguments that an input schema marks with x-mcp-header.
func Mirrored(schema jsontext.Value) (found []mcpcore.MirroredArgument) {
	var properties map[string]jsontext.Value
	if json.Unmarshal(Member(schema, "properties"), &properties) != nil {
		return nil
	}
	for name, property := range properties {
		if header := Text(property, "x-mcp-header"); header != "" {
			found = append(found, mcpcore.MirroredArgument{Header: header, Path: []string{name}})
		}
		for _, nested := range Mirrored(property) {
			found = append(found, mcpcore.MirroredArgument{Header: nested.Header, Path: slices.Insert(nested.Path, 0, name)})
		}
	}
	return found
}
