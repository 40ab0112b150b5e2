package mcpcore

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

// Modern reports whether v is of the era without a handshake or sessions.
func (v Version) Modern() bool { return v == V20260728 }

func (v Version) legacy() bool { return v == V20251125 || v == V20250618 || v == V20250326 }

// Negotiate decides which version a message is answered in, and checks what
// that version demands of it. The version is one that is served even when
// there is an error, so that the error can be rendered for the right era.
func Negotiate(m *Message, h Headers) (Version, *Error) {
	header := Version(h.Single(HeaderVersion))
	inMeta, _ := text(m.params.meta.version)
	declared := Version(inMeta)

	switch {
	case !absent(m.params.meta.version) && !declared.legacy(), header.Modern() && m.Method != MethodInitialize:
		return V20260728, m.checkModern(h, header, declared)
	case m.Method == MethodInitialize:
		// The header is ignored here: clients send whatever their config pins.
		if asked, _ := text(m.params.protocolVersion); Version(asked).legacy() {
			return Version(asked), nil
		}
		return V20251125, nil // clients that handshake abort when offered a modern version
	case header == "":
		return V20250326, nil
	case header.legacy():
		return header, nil
	}
	return V20251125, unsupported(header)
}

func (m *Message) checkModern(h Headers, header, declared Version) *Error {
	switch {
	case m.Method == "":
		return InvalidRequest.Errorf("method is missing; a client sends no responses in %s", V20260728)
	case m.ID == nil:
		return nil // the rules below are for requests
	case declared == "":
		return MissingMeta.Errorf("params._meta[%q] must be a version string", metaVersion)
	case header != declared:
		return HeaderMismatch.Errorf("the MCP-Protocol-Version header is %s but _meta says %s", Quote(string(header)), Quote(string(declared)))
	case !declared.Modern():
		return unsupported(declared)
	case m.params.meta.capabilities.Kind() != '{':
		return MissingMeta.Errorf("params._meta[%q] must be an object; {} will do", metaCapabilities)
	case h.Single(HeaderMethod) != m.Method:
		return HeaderMismatch.Errorf("the Mcp-Method header is %s but the method is %s", Quote(h.Get(HeaderMethod)), Quote(m.Method))
	}
	if name, ok := text(m.params.name); ok && m.Method == MethodCallTool {
		if mirrored, ok := decodeMirror(h.Single(HeaderName)); !ok || mirrored != name {
			return HeaderMismatch.Errorf("the Mcp-Name header is %s but params.name is %s", Quote(h.Get(HeaderName)), Quote(name))
		}
	}
	return nil
}

func unsupported(requested Version) *Error {
	err := UnsupportedVersion.Errorf("protocol version %s is not supported; use one of %v", Quote(string(requested)), Versions)
	err.requested = requested
	return err
}
