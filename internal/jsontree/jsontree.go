// Package jsontree decodes and encodes JSON of unknown shape without rounding
// its numbers.
//
// A tree is made of [Object], []any, string, [Number], bool and nil, which is
// also the form that the JSON Schema validator takes.
package jsontree

import (
	"bytes"
	jsonv1 "encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

type (
	// An Object is a JSON object.
	Object = map[string]any
	// A Number is the text of a JSON number.
	Number = jsonv1.Number
)

// Decode reads one JSON value, and keeps its numbers as they were written.
// Duplicate member names and invalid UTF-8 are errors.
func Decode(raw jsontext.Value) (any, error) { return decode(raw, Number.String) }

// DecodeCanonical is [Decode] with every number in its [Plain] form, so that
// equal JSON values are deeply equal in Go.
func DecodeCanonical(raw jsontext.Value) (any, error) { return decode(raw, Plain) }

func decode(raw jsontext.Value, formatNumber func(Number) string) (any, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(raw))
	value, err := readValue(in, formatNumber)
	switch {
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	case err != nil:
		return nil, err
	case len(bytes.Trim(raw[in.InputOffset():], " \t\r\n")) > 0:
		return nil, errors.New("there is text after the JSON value")
	}
	return value, nil
}

func readValue(in *jsontext.Decoder, formatNumber func(Number) string) (any, error) {
	token, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return Number(formatNumber(Number(token.String()))), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		items := []any{}
		for in.PeekKind() != ']' {
			item, err := readValue(in, formatNumber)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err = in.ReadToken()
		return items, err
	case '{':
		members := Object{}
		for in.PeekKind() != '}' {
			key, err := in.ReadToken()
			if err != nil {
				return nil, err
			}
			name := key.String()
			members[name], err = readValue(in, formatNumber)
			if err != nil {
				return nil, err
			}
		}
		_, err = in.ReadToken()
		return members, err
	default:
		return nil, nil
	}
}

// Encode writes a tree with its member names sorted and its numbers unchanged.
// A value of a type that is not part of a tree is written as null.
func Encode(value any) jsontext.Value { return appendValue(nil, value, Number.String) }

// Canonical is [Encode] with every number in its [Plain] form, so that equal
// values get equal bytes. Stored fingerprints depend on these bytes.
//
// It is not RFC 8785, which rounds numbers to 64-bit floats and would give two
// different large ids the same form.
func Canonical(value any) jsontext.Value { return appendValue(nil, value, Plain) }

// MarshalNumbers is the option that [json.Marshal] needs for a Go value with a
// tree inside it. Without it, a [Number] is written as a string.
func MarshalNumbers() json.Options {
	return json.WithMarshalers(json.MarshalFunc(func(n Number) ([]byte, error) { return []byte(n), nil }))
}

// Plain writes a number without an exponent or redundant zeros: 1.50e1 is 15.
// A number that is too long to write out is returned as it is.
func Plain(n Number) string {
	if text, ok := mcpcore.PlainNumber(string(n)); ok {
		return text
	}
	return string(n)
}

func appendValue(out []byte, value any, formatNumber func(Number) string) []byte {
	switch value := value.(type) {
	case string:
		out, _ = jsontext.AppendQuote(out, value) // writes U+FFFD for invalid UTF-8
		return out
	case Number:
		return append(out, formatNumber(value)...)
	case bool:
		return strconv.AppendBool(out, value)
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, item, formatNumber)
		}
		return append(out, ']')
	case Object:
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendValue(out, name, formatNumber), ':')
			out = appendValue(out, value[name], formatNumber)
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}

// Child returns an object's member by its name, or an array's item by its
// index in decimal.
func Child(value any, step string) (child any, ok bool) {
	switch value := value.(type) {
	case Object:
		child, ok = value[step]
	case []any:
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(value) {
			return value[i], true
		}
	}
	return child, ok
}

// A Member is a name and its undecoded value.
type Member struct {
	Name  string
	Value jsontext.Value
}

// Members splits a valid JSON object, for callers that need the order which an
// [Object] loses. It returns nil for any other value.
func Members(raw jsontext.Value) []Member {
	in := jsontext.NewDecoder(bytes.NewBuffer(raw))
	if start, _ := in.ReadToken(); start.Kind() != '{' {
		return nil
	}
	var members []Member
	for in.PeekKind() == '"' {
		key, _ := in.ReadToken()
		name := key.String()
		value, _ := in.ReadValue()
		members = append(members, Member{name, value.Clone()})
	}
	return members
}
