package mcpcore

import (
	"github.com/go-json-experiment/json/jsontext"
)

// A Version is a revision of the protocol. Versions are dates, so they compare
// as strings.
type Version string

// The versions that are served.
const (
	V20250326 Version = "2025-03-26"
	V20250618 Version = "2025-06-18"
	V20251125 Version = "2025-11-25"
	V20260728 Version = "2026-07-28"
)

// Versions lists the served versions, newest first.
var Versions = []Version{V20260728, V20251125, V20250618, V20250326}

// Modern reports whether v is the version that has no handshake and no sessions.
func (v Version) Modern() bool { return v == V20260728 }

func (v Version) legacy() bool { return v == V20251125 || v == V20250618 || v == V20250326 }

// Negotiate decides the version of the reply to an HTTP request, and checks that
// the request has what that version requires. It returns a supported version
// even on an error, so that the error can be rendered in it.
func Negotiate(m *Message, h Headers) (Version, *Error) {
	header := Version(h.Single(HeaderVersion))
	switch {
	case m.claimsModern(), header.Modern() && m.Method != MethodInitialize:
		return V20260728, m.checkModern(h, header)
	case m.Method == MethodInitialize:
		// The header is ignored here: clients send whatever their config pins.
		if requested := versionIn(m.params.protocolVersion); requested.legacy() {
			return requested, nil
		}
		return V20251125, nil // A client that sends initialize aborts if it is offered a modern version.
	case header == "":
		return V20250326, nil
	case header.legacy():
		return header, nil
	}
	return V20251125, unsupported(header)
}

// NegotiateStdio is [Negotiate] for stdio, which has no headers. A legacy message
// other than initialize names no version, and gets the newest legacy one.
func NegotiateStdio(m *Message) (Version, *Error) {
	if m.claimsModern() {
		return V20260728, m.checkModernMeta()
	}
	// 2024-11-05 is not served over HTTP only because its transport is different.
	requested := versionIn(m.params.protocolVersion)
	if m.Method == MethodInitialize && (requested.legacy() || requested == "2024-11-05") {
		return requested, nil
	}
	return V20251125, nil
}

func versionIn(value jsontext.Value) Version {
	version, _ := text(value)
	return Version(version)
}

// claimsModern reports whether params._meta has a version other than a legacy one.
func (m *Message) claimsModern() bool {
	return !absent(m.params.meta.version) && !versionIn(m.params.meta.version).legacy()
}

// checkModern checks that a modern request's headers agree with its body.
func (m *Message) checkModern(h Headers, header Version) *Error {
	declared := versionIn(m.params.meta.version)
	switch {
	case m.Method == "":
		return InvalidRequest.Errorf("method is missing; a client sends no responses in %s", V20260728)
	case m.ID == nil:
		return nil // The remaining rules do not apply to notifications.
	case declared != "" && header != declared:
		return HeaderMismatch.Errorf("the MCP-Protocol-Version header is %s but _meta says %s", Quote(string(header)), Quote(string(declared)))
	}
	if err := m.checkModernMeta(); err != nil {
		return err
	}
	if h.Single(HeaderMethod) != m.Method {
		return HeaderMismatch.Errorf("the Mcp-Method header is %s but the method is %s", Quote(h.Get(HeaderMethod)), Quote(m.Method))
	}
	if field, value := m.named(); value.Kind() == '"' {
		name, _ := text(value)
		if mirrored, ok := decodeMirror(h.Single(HeaderName)); !ok || mirrored != name {
			return HeaderMismatch.Errorf("the Mcp-Name header is %s but params.%s is %s", Quote(h.Get(HeaderName)), field, Quote(name))
		}
	}
	return nil
}

// named returns the member of params that the Mcp-Name header mirrors, if the method has one.
func (m *Message) named() (field string, value jsontext.Value) {
	switch m.Method {
	case MethodCallTool, MethodGetPrompt:
		return "name", m.params.name
	case MethodReadResource:
		return "uri", m.params.uri
	}
	return "", nil
}

func (m *Message) checkModernMeta() *Error {
	switch declared := versionIn(m.params.meta.version); {
	case declared == "":
		return MissingMeta.Errorf("params._meta[%q] must be a version string", MetaVersion)
	case !declared.Modern():
		return unsupported(declared)
	case m.params.meta.capabilities.Kind() != '{':
		return MissingMeta.Errorf("params._meta[%q] must be an object; {} will do", MetaCapabilities)
	}
	return nil
}

func unsupported(requested Version) *Error {
	err := UnsupportedVersion.Errorf("protocol version %s is not supported; use one of %v", Quote(string(requested)), Versions)
	err.requested = requested
	return err
}
