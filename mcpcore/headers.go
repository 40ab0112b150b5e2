package mcpcore

import (
	"mime"
	"strings"
)

// The protocol's headers, in lower case as HTTP/2 and Envoy write them.
const (
	HeaderVersion = "mcp-protocol-version"
	HeaderSession = "mcp-session-id"
	HeaderMethod  = "mcp-method"
	HeaderName    = "mcp-name"
	// HeaderParamPrefix starts the header of a [MirroredArgument].
	HeaderParamPrefix = "mcp-param-"
)

// A Header is one HTTP header. Its name is in lower case.
type Header struct{ Name, Value string }

// Headers keeps the headers of a message in order, repeats included.
type Headers []Header

// Add appends a header, unless its value is empty.
func (h *Headers) Add(name, value string) {
	if value != "" {
		*h = append(*h, Header{name, value})
	}
}

// Lookup returns a header's value without surrounding whitespace. A header sent
// twice with the same value counts once. Different values are joined by commas,
// so that a check sees all of them.
func (h Headers) Lookup(name string) (value string, found bool) {
	for _, header := range h {
		if header.Name != name {
			continue
		}
		switch next := strings.Trim(header.Value, " \t"); {
		case !found:
			value, found = next, true
		case next != value:
			value += ", " + next
		}
	}
	return value, found
}

// Get is [Headers.Lookup] for callers that treat an absent header as empty.
func (h Headers) Get(name string) string {
	value, _ := h.Lookup(name)
	return value
}

// Single is [Headers.Get] for a header that takes one value. It reduces
// "a, a" to "a", because fetch joins the two copies when both an SDK and its
// user set the header.
func (h Headers) Single(name string) string {
	value := h.Get(name)
	first, rest, joined := strings.Cut(value, ",")
	if !joined {
		return value
	}
	first = strings.TrimSpace(first)
	for other := range strings.SplitSeq(rest, ",") {
		if strings.TrimSpace(other) != first {
			return value
		}
	}
	return first
}

// AcceptsEventStream reports whether Accept names text/event-stream. Every
// standard client's does.
func (h Headers) AcceptsEventStream() bool {
	return strings.Contains(strings.ToLower(h.Get("accept")), "text/event-stream")
}

// CheckContent refuses a body that is not declared as plain JSON.
func (h Headers) CheckContent() *Error {
	if declared := h.Single("content-type"); declared != "application/json" {
		if mediaType, _, _ := mime.ParseMediaType(declared); mediaType != "application/json" {
			return UnsupportedMediaType.Errorf("Content-Type is %s; send the header Content-Type: application/json", Quote(declared))
		}
	}
	if encoding := h.Get("content-encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return UnsupportedMediaType.Errorf("Content-Encoding is %s; send the body uncompressed", Quote(encoding))
	}
	return nil
}
