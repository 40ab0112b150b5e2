// Package review compares two versions of a grant, an alias, a tool's definition
// or a schema, so that a change can be assessed before it is rolled out.
// docs/reviewing.md describes the results.
//
// It works only on the data that it is given: it does no I/O and authorises
// nothing. Text is never trimmed, case-folded or normalised.
package review

import (
	"maps"
	"slices"

	"mcpgate/internal/jsontree"
)

// InvalidInput is the result for malformed input.
const InvalidInput = "INVALID_INPUT"

// none is the index that means "not found".
const none = -1

// jsonText writes a value from [jsontree.DecodeCanonical]. Equal values get equal text.
func jsonText(value any) string { return string(jsontree.Encode(value)) }

// Keys lists the keys that either map has, sorted.
func Keys[M ~map[string]V, V any](a, b M) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// A nameIndex finds names in a list, and notices a duplicate.
type nameIndex struct {
	index map[string]int
	// first and second are the indexes of the first name that appears twice.
	first, second int
}

func newNameIndex[T any](rows []T, name func(T) string) nameIndex {
	r := nameIndex{make(map[string]int, len(rows)), none, none}
	for i, row := range rows {
		if earlier, taken := r.index[name(row)]; !taken {
			r.index[name(row)] = i
		} else if !r.ambiguous() {
			r.first, r.second = earlier, i
		}
	}
	return r
}

func (r nameIndex) ambiguous() bool { return r.first != none }

func (r nameIndex) find(name string) int {
	if i, found := r.index[name]; found {
		return i
	}
	return none
}
