package redact

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/internal/bom"
	"mcpgate/mcpcore"
)

// Values are not decoded, which could take forty times their size. Each level is read
// again from its text instead, so these limits bound the time that one answer takes.
const (
	maxReadBytes = 24 * mcpcore.MaxAnswerBytes
	maxDepth     = 256
	// maxQuoting is how often JSON may be nested in a string. Each time doubles its escapes.
	maxQuoting = 4
)

func isContainer(value jsontext.Value) bool { return value.Kind() == '{' || value.Kind() == '[' }

// brackets returns the empty value of a container's kind.
func brackets(container jsontext.Value) string {
	if container.Kind() == '{' {
		return "{}"
	}
	return "[]"
}

// children yields the members of an object, or the items of an array with no names.
func children(container jsontext.Value) iter.Seq2[[]byte, jsontext.Value] {
	if container.Kind() == '{' {
		return mcpcore.Members(container)
	}
	return func(yield func([]byte, jsontext.Value) bool) {
		for item := range mcpcore.Items(container) {
			if !yield(nil, item) {
				return
			}
		}
	}
}

// appendLabel writes what goes before a child: a comma unless it is the first, and a member's name.
func appendLabel(out []byte, first, inObject bool, name []byte) []byte {
	if !first {
		out = append(out, ',')
	}
	if inObject {
		out = append(appendQuoted(out, name, 1), ':')
	}
	return out
}

// appendQuoted writes text as a string, that as a string again, and so on. Bad UTF-8 is replaced.
func appendQuoted(out, text []byte, times int) []byte {
	if times == 0 {
		return append(out, text...)
	}
	for range times - 1 {
		text, _ = jsontext.AppendQuote(nil, text)
	}
	out, _ = jsontext.AppendQuote(out, text)
	return out
}

func unquote(value jsontext.Value) []byte {
	text, _ := jsontext.AppendUnquote(nil, value) // bad UTF-8 is replaced
	return text
}

// embedded returns the object or array that a string holds as JSON, and how often it was
// quoted. It returns nil for any other value. It looks no further once that is over maxQuoting.
func embedded(value jsontext.Value) (container jsontext.Value, quoted int) {
	for mayHoldJSON(value) {
		if quoted++; quoted > maxQuoting {
			return nil, quoted
		}
		value = bytes.TrimSpace(bom.Trim(bytes.TrimSpace(unquote(value))))
		if !value.IsValid(mcpcore.Lenient...) {
			break
		}
		if isContainer(value) {
			return value, quoted
		}
	}
	return nil, 0
}

// mayHoldJSON rules out most strings by their first byte.
func mayHoldJSON(value jsontext.Value) bool {
	const possibleStarts = "{[\\ \xef" // the last is that of a byte order mark
	return value.Kind() == '"' && bytes.IndexByte([]byte(possibleStarts), value[1]) >= 0
}

func member(object jsontext.Value, path ...string) jsontext.Value {
	return mcpcore.Select(object, path)
}

// with returns an object in which the member at a path has another value, or
// with a nil value is gone. Unlike [mcpcore.Replace], it drops repeats of the name.
func with(object jsontext.Value, path []string, value jsontext.Value) jsontext.Value {
	if len(path) == 0 {
		return value
	}
	var out mcpcore.Object
	found := false
	for name, old := range mcpcore.Members(object) {
		switch {
		case string(name) != path[0]:
			out.Add(string(name), old)
		case !found:
			found = true
			out.Add(path[0], with(old, path[1:], value))
		}
	}
	if !found {
		out.Add(path[0], with(nil, path[1:], value))
	}
	return out.JSON()
}
