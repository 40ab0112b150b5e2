package catalog

import (
	"bytes"
	jsonv1 "encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// Arguments are held as the schema validator wants them: objects, []any,
// strings, bools, nil, and numbers that are still the text that was sent.
type (
	object = map[string]any
	number = jsonv1.Number
)

func decodeObject(raw jsontext.Value) (object, bool) {
	value, err := decode(jsontext.NewDecoder(bytes.NewBuffer(raw)))
	members, ok := value.(object)
	return members, ok && err == nil
}

func decode(in *jsontext.Decoder) (any, error) {
	token, err := in.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case '0':
		return number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		items := []any{}
		for in.PeekKind() != ']' {
			item, err := decode(in)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err = in.ReadToken()
		return items, err
	case '{':
		members := object{}
		for in.PeekKind() != '}' {
			if token, err = in.ReadToken(); err != nil {
				return nil, err
			}
			name := token.String()
			if members[name], err = decode(in); err != nil {
				return nil, err
			}
		}
		_, err = in.ReadToken()
		return members, err
	default:
		return nil, nil
	}
}

// encode writes a value with its keys sorted and its numbers as they are.
func encode(value any) []byte { return appendValue(nil, value, number.String) }

// canonical writes equal values as equal bytes. RFC 8785 would not do: it
// rounds numbers to 64-bit floats, so two different ids could become one.
func canonical(value any) []byte { return appendValue(nil, value, plain) }

func plain(n number) string {
	if text, ok := mcpcore.PlainNumber(string(n)); ok {
		return text
	}
	return string(n)
}

func appendValue(out []byte, value any, spell func(number) string) []byte {
	switch value := value.(type) {
	case string:
		out, _ = jsontext.AppendQuote(out, value) // writes U+FFFD for invalid UTF-8
		return out
	case number:
		return append(out, spell(value)...)
	case bool:
		return strconv.AppendBool(out, value)
	case []any:
		out = append(out, '[')
		for i, item := range value {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendValue(out, item, spell)
		}
		return append(out, ']')
	case object:
		out = append(out, '{')
		for i, name := range slices.Sorted(maps.Keys(value)) {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendValue(out, name, spell), ':')
			out = appendValue(out, value[name], spell)
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}
