package mcpcore

import (
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A MirroredArgument is one that its schema marks with x-mcp-header. Modern
// clients repeat its value in the header Mcp-Param-<Header>.
type MirroredArgument struct {
	Header string
	// Path is the member names from the arguments down to the value.
	Path []string
}

// Check refuses a call whose header and argument disagree. A proxy in front
// may have routed or authorized on the header alone.
func (a MirroredArgument) Check(h Headers, arguments jsontext.Value) *Error {
	header, sent := h.Lookup(HeaderParamPrefix + strings.ToLower(a.Header))
	value := Select(arguments, a.Path)
	if !sent && absent(value) {
		return nil
	}
	if sent && mirrors(header, value) {
		return nil
	}
	return HeaderMismatch.Errorf("the Mcp-Param-%s header must repeat the argument %s", a.Header, strings.Join(a.Path, "."))
}

// HeaderFor returns the header that mirrors the argument. Its value is empty for
// an argument that is absent, null, an array or an object, which are not mirrored.
func (a MirroredArgument) HeaderFor(arguments jsontext.Value) Header {
	header := Header{Name: HeaderParamPrefix + strings.ToLower(a.Header)}
	switch value := Select(arguments, a.Path); value.Kind() {
	case 't', 'f':
		header.Value = string(value)
	case '0':
		header.Value, _ = PlainNumber(string(value))
	case '"':
		header.Value = EncodeMirror(SelectText(value, nil))
	}
	return header
}

// EncodeMirror returns text as Mcp-Name and Mcp-Param-* carry it. Text with a
// comma is encoded too, since HTTP may read it as joining two headers.
func EncodeMirror(text string) string {
	unsafe := func(r rune) bool { return r < ' ' || r > '~' || r == ',' }
	if text == "" || text != strings.TrimSpace(text) || strings.HasPrefix(text, "=?base64?") || strings.ContainsFunc(text, unsafe) {
		return "=?base64?" + base64.StdEncoding.EncodeToString([]byte(text)) + "?="
	}
	return text
}

// mirrors reports whether a header holds the same value. Numbers may be spelled differently.
func mirrors(header string, value jsontext.Value) bool {
	header, ok := decodeMirror(header)
	if !ok || absent(value) {
		return false
	}
	if s, isText := text(value); isText {
		return header == s
	}
	if mirrored := jsontext.Value(header); value.Kind() == '0' && mirrored.Kind() == '0' && mirrored.IsValid() {
		got, _ := PlainNumber(header)
		want, _ := PlainNumber(string(value))
		return got == want
	}
	return header == string(value)
}

// decodeMirror decodes the base64 form, which carries text that is not valid in a header.
func decodeMirror(header string) (string, bool) {
	encoded, opened := strings.CutPrefix(header, "=?base64?")
	encoded, closed := strings.CutSuffix(encoded, "?=")
	if !opened || !closed {
		return header, true
	}
	decoded, err := base64.StdEncoding.Strict().DecodeString(encoded)
	return string(decoded), err == nil
}
