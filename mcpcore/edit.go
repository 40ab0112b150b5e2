package mcpcore

import (
	"github.com/go-json-experiment/json/jsontext"
)

// An Object builds a JSON object from members that are valid JSON already, and
// copies them as they are. The zero value is empty.
type Object struct{ text []byte }

// Add appends a member, unless its value is empty.
func (o *Object) Add(name string, value []byte) {
	if len(value) == 0 {
		return
	}
	separator := byte(',')
	if o.text == nil {
		o.text, separator = make([]byte, 0, len(value)+256), '{'
	}
	o.text, _ = jsontext.AppendQuote(append(o.text, separator), name)
	o.text = append(append(o.text, ':'), value...)
}

// IsEmpty reports whether the object has no member.
func (o *Object) IsEmpty() bool { return o.text == nil }

// JSON ends the object, and returns it.
func (o *Object) JSON() jsontext.Value {
	if o.IsEmpty() {
		return jsontext.Value("{}")
	}
	return append(o.text, '}')
}

// String returns text as a JSON string. Bad UTF-8 is replaced.
func String(text string) jsontext.Value {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}

// Array returns a JSON array of valid values.
func Array(items []jsontext.Value) jsontext.Value { return appendArray(nil, items) }

func appendArray(out []byte, items []jsontext.Value) []byte {
	out = append(out, '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// Replace returns a copy of an object in which one member has another value. A nil
// value removes the member. If there is no such member, nothing is added.
func Replace(object jsontext.Value, name string, value jsontext.Value) jsontext.Value {
	var out Object
	for other, old := range Members(object) {
		if string(other) == name {
			old = value
		}
		out.Add(string(other), old)
	}
	return out.JSON()
}
