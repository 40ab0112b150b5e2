// Package review says what a change does before it is rolled out: to a grant,
// to where a name leads, to a tool's definition, or to what a schema accepts.
// docs/reviewing.md is the contract.
//
// It judges the facts that it is given. It does no I/O and authorises nothing.
// Text is never trimmed, case-folded or normalised.
package review

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mcpgate/mcpcore"
)

// InvalidInput is the decision about a value outside a comparison's domain.
const InvalidInput = "INVALID_INPUT"

// none is the index of something that is not there.
const none = -1

// An Object is a JSON object of any shape, as [Decode] gives it.
type Object = map[string]any

// A Number is in its plainest form: 1.0 is 1, and no digit is rounded away.
type Number string

// MarshalJSON writes the digits.
func (n Number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// Decode reads JSON so that equal values are deeply equal in Go.
func Decode(raw jsontext.Value) (value any, err error) {
	err = json.Unmarshal(raw, &value, exactNumbers)
	return value, err
}

var exactNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(in *jsontext.Decoder, value *any) error {
	if in.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	number, err := in.ReadValue()
	plain, _ := mcpcore.PlainNumber(string(number))
	*value = Number(cmp.Or(plain, string(number)))
	return err
}))

// Encode writes a decoded value. Equal values get equal text.
func Encode(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true)) // whatever was decoded can be encoded
	return string(text)
}

// Keys lists the keys that either map has, sorted.
func Keys[M ~map[string]V, V any](a, b M) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// A roster finds names in a list.
type roster struct {
	index map[string]int
	// first and second are the indexes of the first name to come twice.
	first, second int
}

func newRoster[T any](rows []T, name func(T) string) roster {
	r := roster{make(map[string]int, len(rows)), none, none}
	for i, row := range rows {
		if earlier, taken := r.index[name(row)]; !taken {
			r.index[name(row)] = i
		} else if !r.ambiguous() {
			r.first, r.second = earlier, i
		}
	}
	return r
}

func (r roster) ambiguous() bool { return r.first != none }

func (r roster) find(name string) int {
	if i, found := r.index[name]; found {
		return i
	}
	return none
}
