package mcpcore

import (
	"bytes"
	"iter"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Select follows path through the nested objects of a valid JSON value, and
// returns the part of v that it leads to, or nil. Nothing is decoded or copied.
func Select(v jsontext.Value, path []string) jsontext.Value {
	if len(path) == 0 {
		return v
	}
	for name, value := range Members(v) {
		if string(name) == path[0] {
			return Select(value, path[1:])
		}
	}
	return nil
}

// SelectText is [Select] for a string or a number, which it returns as text.
// Anything else is "".
func SelectText(v jsontext.Value, path []string) string {
	found := Select(v, path)
	if found.Kind() == '0' {
		return string(found)
	}
	s, _ := text(found)
	return s
}

// Lenient reads JSON as most parsers do: a key may repeat, and text may be bad UTF-8.
var Lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

var lenient = json.JoinOptions(Lenient...)

// Members yields the members of an object, up to the first syntax error.
// The values are slices of v. Anything but an object has no members.
func Members(v jsontext.Value) iter.Seq2[[]byte, jsontext.Value] {
	return func(yield func([]byte, jsontext.Value) bool) {
		r := newReader(v, lenient)
		defer r.release()
		if token, _ := r.ReadToken(); token.Kind() != '{' {
			return
		}
		for r.PeekKind() == '"' {
			quoted, value := r.next(v), r.next(v)
			if quoted == nil || value == nil {
				return
			}
			name := quoted[1 : len(quoted)-1]
			if bytes.IndexByte(name, '\\') >= 0 {
				name, _ = jsontext.AppendUnquote(nil, quoted)
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

// Items is [Members] for an array.
func Items(v jsontext.Value) iter.Seq[jsontext.Value] {
	return func(yield func(jsontext.Value) bool) {
		r := newReader(v, lenient)
		defer r.release()
		if token, _ := r.ReadToken(); token.Kind() != '[' {
			return
		}
		for r.PeekKind() != ']' {
			if item := r.next(v); item == nil || !yield(item) {
				return
			}
		}
	}
}

// A reader is a decoder over bytes that are already in memory. Every request
// needs several, so they are pooled.
type reader struct {
	jsontext.Decoder
	input bytes.Buffer
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func newReader(input []byte, options ...jsontext.Options) *reader {
	r := readers.Get().(*reader)
	r.input = *bytes.NewBuffer(input)
	r.Reset(&r.input, options...)
	return r
}

func (r *reader) release() {
	r.input = bytes.Buffer{}
	r.Reset(&r.input)
	readers.Put(r)
}

// next returns the next value as a slice of the input, or nil on a syntax error.
func (r *reader) next(input jsontext.Value) jsontext.Value {
	value, err := r.ReadValue()
	if err != nil {
		return nil
	}
	end := int(r.InputOffset())
	return input[end-len(value) : end : end]
}

// text returns the string in v, if v is one.
func text(v jsontext.Value) (string, bool) {
	if v.Kind() != '"' {
		return "", false
	}
	unquoted, _ := jsontext.AppendUnquote(nil, v) // bad UTF-8 is replaced
	return string(unquoted), true
}

// object returns v if it is an object, and an empty one if v is absent.
func object(v jsontext.Value) (jsontext.Value, bool) {
	if absent(v) {
		return jsontext.Value("{}"), true
	}
	return v, v.Kind() == '{'
}

// absent treats null as missing, since many serializers write null for an unset field.
func absent(v jsontext.Value) bool { return len(v) == 0 || v.Kind() == 'n' }
